"""What the wording of a sentence suggests. Cues only rank words: they neither reword them nor vouch for them."""

import re
from itertools import pairwise
from typing import NamedTuple

# A Chinese or Japanese character counts as a word, so that pairs of words cover those languages too.
_WORD = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]|[^\W\u3040-\u30ff\u3400-\u9fff]+|[?？]")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])|\n+")
ANNOUNCEMENT = re.compile(
    r"(?:^|(?<=[.!?:] )|(?<=[。！]))(?:(?:now|first|next|ok|okay|good),? )?"
    r"(?:let me|let's|i'll|i will|i need to|i'm going to|now|让我|我来|我先|接下来)[^\n]*",
    re.I | re.M,
)
FINDING = re.compile(
    r"(?i)\b(?:because|caused?|reason|why|since|so|now|fixed|found|decided|instead|turn(?:s|ed) out|problem|issue|bug"
    r"|booked|paid|ordered|sent|scheduled|cancell?ed|confirmed|ref|failed|passed"
    r"|commit(?:ted)?|push(?:ed)?|merged|deploy(?:ed)?|publish|release|rollback)\b|因为|原因|已"
)
FORWARDED = re.compile(
    r"(?im)^(?:>|```|\"|“|-{3}|(?:from|to|subject|fwd?|dear)\b[: ])"
    r"|\b(?:regards|forwarded|pasted?|wrote:|scam|phishing)"
)
INTRODUCES = re.compile(
    r"(?i)[:：]\s*$|\b(?:paste|forward|scam|phishing|translate|proofread)|转发|下面|以下"
    r"|\b(?:this|that|following|next|below) (?:e?-?mail|message|text|letter|sms|note|post|document|one)\b"
)


def _words(text: str) -> list[str]:
    return _WORD.findall(text.lower().replace("'", "").replace("’", ""))


def _cues(listed: str) -> frozenset[str]:
    """Words and pairs of words, between commas. `^` is the start of a sentence."""
    cues = set()
    for cue in listed.split(","):
        words = " ".join(_words(cue))
        cues.add(f"^ {words}" if "^" in cue else words)
    return frozenset(cues)


_FOR_GOOD = _cues("""
    now on, going forward, moving forward, in future, future reference, any future, all future, here on, henceforth,
    hereafter, onwards, onward, for good, permanently, by default, default to, further notice, starting today,
    starting now, the record, ^always, ^never, you always, you never, please always, please never, must always,
    must never, should always, should never, dont ever, not ever, ever again, no circumstances, all times,
    no exceptions, without exception, a rule, ground rule, house rule, new rule, one rule, standing, remember that,
    ^remember, please remember, in mind, dont forget, call me, address me, off limits, non negotiable, allergic,
    以后, 今后, 往后, 从今, 在起, 永远, 一律, 记住, 牢记, 始终, 默认, 规矩, 叫我, 严禁, 禁止, 过敏, 今後, 常に, 必ず,
    ab jetzt, ab sofort, von nun, künftig, in zukunft, niemals, merk dir, désormais, dorénavant, partir de,
    en adelante, em diante, ora in, voortaan, впредь, отныне, запомни, 앞으로, 앞으로는, 항상""")
_EVERY_TIME = _cues("""
    always, never, whenever, every time, each time, any time, anytime, next time, when you, when i, if i, if you,
    before you, before any, after every, after any, unless, without asking, without my, without me, ask me, me first,
    policy, convention, rule, rules, habit, every, each, any, anything, everything, nothing, nobody, ever, all your,
    all my, all our, your replies, your answers, your responses, your messages,
    每次, 每天, 每周, 总是, 凡是, 所有, 任何, 都要, 都用, 都得, 之前, 先问, 下次, 規則, 规则, 规定,
    immer, nie, toujours, jamais, siempre, nunca, sempre, mai, altijd, nooit, всегда, никогда""")
_ORDER = _cues("""
    must, mustnt, ^dont, please dont, do not, ^no, ^stop, please stop, ^quit, ^avoid, avoid, no more,
    ^only, only, ^keep, please keep, ^use, please use, ^stick, ^treat, ^assume, ^leave, ^answer, ^reply, ^respond,
    ^speak, ^refer, make sure, be sure, has to, have to, needs to, should, shouldnt, allowed, forbidden, banned,
    required, mandatory, go to, goes to, go through, goes through, belong, belongs, stay, stays, hands off,
    不要, 不许, 不准, 不能, 不得, 别再, 必须, 务必, 只能, 只用, 一定, 千万, 统一, 请用, ないで,
    nicht, kein, keine, muss, nur, bitte""")
_PREFERENCE = _cues("""
    prefer, preferred, preference, id rather, would rather, i hate, i dislike, dont like, dont want, cant stand,
    want you, need you, i expect, id appreciate, like my, want my, want all, we use, i use, we dont, i dont, i cant,
    i only, we only, my name, i live, timezone, time zone, vegetarian, vegan, we decided, we agreed, decision,
    fyi, note that, heads up, important, you know, the way, btw, ^our, ^my, instead of, rather than,
    喜欢, 讨厌, 偏好, 习惯, 希望, 决定, 注意, 不吃, lieber, préfère, prefiero""")
_REVERSAL = _cues("""
    no longer, anymore, any more, fine now, ok now, okay now, allowed now, can now, may now, switch back, change of,
    changed my, scratch that, forget what, forget that, forget the, i said, after all, second thought, correction,
    disregard, lifted, forget about, forget everything, ignore what, take back, never mind, cancel that,
    turns out, gone back, you can stop, no need, ^stop, please stop, ^forget, please forget, 忘掉, 忘了, 不用再,
    改成, 改为, 改用, 改回, 换成, 不再, 作废, 取消, 以了, nicht mehr""")
_CHANGE = _cues("""
    now, instead, actually, again, fine, okay, back to, you can, you may, changed, moved, switch, except, update,
    left, over, finished, done, stopped, quit, cancelled, sold, fired, new, off, drop, skip, no more, dont need,
    现在, 可以, 不用, 还是, jetzt, wieder, maintenant, ahora""")
# Words for how the agent writes and works, which a single task seldom names.
_MANNER = _cues("""
    replies, answers, responses, messages, emails, summaries, commits, comments, prices, dates, times, meetings,
    tone, spelling, format, units, emoji, emojis, bullet, style, language, approval, permission, concise, brief,
    throughout, everywhere, weekends, mondays, fridays, sundays, 回答, 回复, 语气, 格式, 尽量, 简短, 周末""")
_DENIAL = _cues("not, no, dont, isnt, arent, cant, cannot, wont, without, 不, 别, 勿")
_GENERAL = _cues("all, if, when, before, after, until, over, under, 前, 如果, 时候")
_PASSING = _cues("""
    this, these, those, here, today, tonight, tomorrow, yet, for now, right now, let's, still, next, 这个, 今天, 暂时,
    ^ok, ^okay, ^alright, ^so, ^wait, ^now, ^then, ^it, ^its, ^that, ^thats, ^yes, ^yeah, ^hm, ^why, ^what, ^how""")
_CHATTER = _cues("""
    was, were, did, had, been, ive, went, got, made, took, yesterday, last, recently, thanks, wow, great, awesome,
    amazing, glad, love, cool, nice, fun, sounds, looks, feel, think, hope, hey, hi, bye, really, ill, 刚才, 谢谢""")
_PROMISE = re.compile(
    r"\b(?:noted|will do|from now on|going forward|in (?:the )?future|in mind|i(?:'ll| will) (?:remember|always|never)"
    r"|i won't)\b|记住|记下|以后",
    re.I,
)
_LEAD_IN = _cues("and, also, but, oh, ok, okay, so, btw, just, please, plus")
_QUESTION = _cues("?, ？")
_POLITE = _cues("^can, ^could, ^would, ^will, 能不, 可以")
_WEIGHTS = {
    _FOR_GOOD: 6,
    _REVERSAL: 4,
    _EVERY_TIME: 2,
    _ORDER: 2,
    _PREFERENCE: 2,
    _MANNER: 2,
    _DENIAL: 1,
    _GENERAL: 1,
    _PASSING: -2,
    _CHATTER: -2,
}

_LANGUAGES = _cues("""
    english, german, french, spanish, italian, dutch, portuguese, russian, chinese, japanese, korean, deutsch,
    englisch, 中文, 英文, 英语, 德语, 日语""")


class Wording(NamedTuple):
    weight: int  # how much it sounds like something laid down for good
    change: int  # 2 if it takes something back, 1 if it may
    names_language: bool


def sentences_in(text: str) -> list[str]:
    return [sentence for piece in _SENTENCE_END.split(text) if (sentence := piece.strip())]


def is_a_promise(reply: str) -> bool:
    """Whether the agent took the request for an instruction, whatever its wording."""
    return len(reply) <= 300 and bool(_PROMISE.search(reply))


def read(sentence: str) -> Wording:
    words = _words(sentence)
    terms = {*words, *map(" ".join, pairwise(["^", *words]))}
    terms.add(f"^ {next((word for word in words if word not in _LEAD_IN), '')}")
    weight = sum(points for cues, points in _WEIGHTS.items() if not cues.isdisjoint(terms))
    change = 0
    if terms & _REVERSAL:
        change = 2
    elif terms & _CHANGE:
        change = 1
    if sentence.endswith("!"):
        weight -= 1
    if terms & _QUESTION and not terms & _POLITE:
        weight, change = weight - 3, 0
    return Wording(weight, change, bool(terms & _LANGUAGES))
