"""Text and questions as search terms. A term is one token to SQLite, so nothing in a question is syntax."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from functools import lru_cache

_MOST_TERMS = 40
_LONGEST_WORD = 80  # anything longer is encoded data
_LETTER_WEIGHT = 0.4  # of one Chinese character, beside a pair of them
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003ffff"
_WORD = re.compile(rf"[{_UNSPACED}]+|[^\W{_UNSPACED}]+")
_IS_UNSPACED = re.compile(f"[{_UNSPACED}]").match
_ACCENTS = re.compile("[\u0300-\u036f]")
_JOINT = re.compile(r"_+|(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_PUNCTUATION = {code: " " for code in range(128) if not re.match(r"\w", chr(code))}
_ENCODED = re.compile(r"[A-Za-z0-9+/=]{72,}")
_HASH = re.compile(r"(?=.*\d)[0-9a-f]{7,}")
_ENDING = re.compile(r"(?<=[a-z]{3})(?:ations?|ing|ies|ied|ed|es|ly|[sey])$")
_SUFFIXES = """able ably alism ality alization ally ance ancy ant ately ational ations ative ator ed ement ence
    ency ently er fulness ible ical ication icity ingly ions ism ities ively iveness izations izer izing ment ness
    ously ousness""".split()  # noqa: SIM905 - those that SQLite's stemmer takes off

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH = "|".join(f"{name[:3]}(?:{name[3:]})?" for name in _MONTHS)
_DATES = [
    re.compile(pattern, re.I | re.A)
    for pattern in (
        r"\b(?P<year>20\d\d)(?:-(?P<month>\d\d)(?:-(?P<day>\d\d))?)?\b",
        r"(?P<month>\d\d?) ?月(?: ?(?P<day>\d\d?) ?[日号])?",
        rf"\b(?P<day>\d\d?)(?:st|nd|rd|th)? (?:of )?(?P<month>{_MONTH})\b",
        rf"\b(?!may (?:i|we|be|not|have)\b)(?P<month>{_MONTH})(?: (?P<day>\d\d?)(?:st|nd|rd|th)?)?\b",
    )
]

_FILLERS = frozenset(
    """a about after again all also am an and any are as at be been before being but by can could d did do does
    doing for from had has have he her hers him his how i if in into is it its ll m many me might much my of on or
    our re s she should so some t than that the their them then there these they this those to us ve was we were
    what when where which while who whom whose why will with would you your
    什么 怎么 哪个 哪里 多少 为什 我们 你们 他们 这个 那个 时候 一下 一个""".split()  # noqa: SIM905
)
# A question says "did we buy" where the answer said "bought", and no stemmer joins those.
_IRREGULAR = """begin/began/begun break/broke/broken bring/brought build/built buy/bought catch/caught
    child/children choose/chose/chosen come/came draw/drew/drawn drive/drove/driven eat/ate/eaten fall/fell/fallen
    feel/felt find/found fly/flew/flown forget/forgot/forgotten freeze/froze/frozen get/got/gotten give/gave/given
    go/went/gone grow/grew/grown hear/heard hide/hid/hidden hold/held keep/kept know/knew/known leave/left
    lose/lost make/made mean/meant meet/met pay/paid run/ran say/said see/saw/seen sell/sold send/sent
    speak/spoke/spoken spend/spent take/took/taken teach/taught tell/told think/thought throw/threw/thrown
    win/won write/wrote/written"""
_FORMS_OF = {word: group.split("/") for group in _IRREGULAR.split() for word in group.split("/")}
_FILLER_LETTERS = frozenset("的了吗呢吧啊是在有和我你他她它们这那哪什么怎个一不为")


@dataclass(frozen=True)
class Term:
    word: str
    weight: float = 1
    is_start: bool = False  # any word that begins so will do

    @property
    def query(self) -> str:
        if self.is_start:
            return f'"{self.word}"*'
        return "({})".format(" OR ".join(f'"{word}"' for word in _FORMS_OF.get(self.word, [self.word])))


def index_terms(text: str, day: date | None) -> str:
    """What a passage is found by, with spaces between."""
    words = set(_words(_ENCODED.sub(_unless_encoded, text)))
    return " ".join([*map(_forms, words), *(_date_terms(day.year, day.month, day.day) if day else ())])


def question_terms(question: str, *, is_typing: bool = False) -> list[Term]:
    """The words that say what is sought. While the user `is_typing`, the last one may be unfinished."""
    words = _words(question)
    terms = [term for word in words for term in _sought(word)]
    telling = [term for term in terms if not _is_filler(term.word)] or terms
    if is_typing and telling and question[-1].isalnum() and len(words[-1].casefold()) > 2:
        begun = words[-1].casefold().replace("_", "")
        telling.append(Term(begun, 0.5, is_start=True))
        telling += _stems_of(begun)
    dates = [Term(word) for word in _dates_in(question)]
    return list(dict.fromkeys([*dates, *telling]))[:_MOST_TERMS]


def _stems_of(begun: str) -> Iterator[Term]:
    """What an unfinished word may be indexed under: `reconciliat` has been typed past `reconcili`."""
    for cut in range(3, len(begun) + 1):
        stem, rest = begun[:cut], begun[cut:]
        if any(ending.startswith((rest, rest.removeprefix(stem[-1]))) for ending in _SUFFIXES):
            # A last y may be an i there.
            yield Term(stem.removesuffix("y"), 0.25, is_start=stem.endswith("y"))


def pattern_for(terms: list[Term]) -> re.Pattern[str] | None:
    """Roughly where the terms stand in a text, for showing a match. SQLite does not tell its stems."""
    words = (word for term in terms for word in _FORMS_OF.get(term.word, [term.word]))
    stems = sorted({_ENDING.sub("", word) for word in words}, key=len, reverse=True)
    word_start = r"(?:(?<![a-z])|(?-i:(?=[A-Z])))"
    either = (
        re.escape(stem) if _IS_UNSPACED(stem) else rf"{word_start}{re.escape(stem)}(?-i:[a-z]*)"
        for stem in stems
    )
    return re.compile("|".join(either), re.I) if stems else None


def _words(text: str) -> list[str]:
    if text.isascii():
        return text.translate(_PUNCTUATION).split()
    return _WORD.findall(unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text))))


def _unless_encoded(run: re.Match[str]) -> str:
    """Base64 would fill the index with words that occur once. A long path has more slashes."""
    return run[0] if run[0].count("/") * 16 > len(run[0]) else " "


@lru_cache(maxsize=2**15)
def _forms(word: str) -> str:
    """An identifier whole and in parts; Chinese as each character with the one after it."""
    if _IS_UNSPACED(word):
        return " ".join(word[place : place + 2] for place in range(len(word)))
    if len(word) > _LONGEST_WORD:
        return ""
    parts = [part.casefold() for part in _JOINT.split(word) if part]
    return " ".join([*parts, "".join(parts)] if len(parts) > 1 else parts)


def _sought(word: str) -> Iterator[Term]:
    for form in _forms(word).split():
        if not _IS_UNSPACED(form):
            yield Term(form, is_start=bool(_HASH.fullmatch(form)))
            continue
        if len(form) == 2:
            yield Term(form)
        yield Term(form[0], _LETTER_WEIGHT, is_start=True)


def _is_filler(word: str) -> bool:
    return word in _FILLERS or _FILLER_LETTERS.issuperset(word)


def _date_terms(year: int, month: int, day: int) -> Iterator[str]:
    """Make the search terms for a date.

    No word holds a `§`, so a message from May is told from one that says "may".
    """
    if year:
        yield f"§y{year}"
    if month:
        yield f"§m{month}"
    if month and day:
        yield f"§m{month}d{day}"


def _dates_in(question: str) -> Iterator[str]:
    for pattern in _DATES:
        for found in pattern.finditer(question):
            year, month, day = (_number(found.groupdict().get(name)) for name in ("year", "month", "day"))
            yield from _date_terms(year, month, day)


def _number(typed: str | None) -> int:
    if not typed or typed.isdigit():
        return int(typed or 0)
    return [name[:3] for name in _MONTHS].index(typed[:3].lower()) + 1
