"""The parts that quote the conversation: its last exchange, and its thread."""

from collections.abc import Sequence
from datetime import datetime, timezone

from keeper_core.gateway.messages import Message
from keeper_core.gateway.speech import speaker_of, words_of
from keeper_core.note.conversation import Conversation, Kind, Said, ToolUse
from keeper_core.note.layout import Part, Passage
from keeper_core.note.quoting import Heading, attribute, bounded, harmless, phrase

_WHOLE_EXCHANGE = 12_000  # beyond this a message is a paste, and gets half as much
_PASTE, _PASTE_ROOM = 20_000, 800
_MOST, _EXCERPT = 4_000, 150
_FRESH_ANSWERS, _FRESH_MESSAGES = 3, 12
_YEAR_9999 = 253_370_764_800


def quotation(
    said: Said, role: str = "", *, most: int, dated: bool = True, least: int = 240, weight: int = 1
) -> Passage:
    moment = datetime.fromtimestamp(said.at, timezone.utc) if dated and 0 < said.at < _YEAR_9999 else None
    facts = (
        attribute(said.speaker),
        role,
        attribute(said.aside),
        moment.isoformat(" ")[:16] if moment else "",
    )
    text, source = harmless(bounded(said.text, most)), "; ".join(filter(None, facts))
    return Passage(text, source, least, most, said.place, weight, said.kind.value)


def exchange(conversation: Conversation, interrupted: Sequence[Message] = ()) -> Part:
    request, answer = conversation.request, conversation.answer
    roles = {conversation.latest: "your last words", conversation.question: "an earlier request"}
    is_answered = answer and request and answer.place > request.place
    roles[answer] = "last answer" if is_answered else "answer to the earlier request"
    roles[request] = "LAST REQUEST"
    passages = [
        quotation(
            said,
            roles[said],
            most=_WHOLE_EXCHANGE if len(said.text) <= _WHOLE_EXCHANGE else _WHOLE_EXCHANGE // 2,
            weight=8 if said in (request, answer) else 1,
        )
        for said in conversation.exchange
    ]
    if request and (steps := conversation.unfinished_steps):
        source = "your last tool calls for that request, oldest first"
        passages.append(Passage("\n".join(map(_step, steps)), source, place=2**39))
    for message in interrupted:
        if (words := words_of(message)) and (request is None or message.at > request.at):
            lost = Said(speaker_of(message), words, message.at, 2**40, kind=Kind.REQUEST)
            passages.append(quotation(lost, "interrupted before it reached you, NOT answered", most=_MOST))
    return Part(Heading.EXCHANGE, 0.25, conversation.fate.value if request else "No request yet.", passages)


def _step(step: ToolUse) -> str:
    return f"[{step.result}] {phrase(step.action, 200)}"


def thread(conversation: Conversation, room: int, limit: int | None = None) -> Part:
    """Every request before any excerpt of an answer. With a `limit`, only that many of the newest messages."""
    exchanged, last = {said.place for said in conversation.exchange}, conversation.request
    newest = [said for said in conversation.said[::-1][:limit] if said.place not in exchanged]
    by_kind = {kind: [said for said in newest if said.kind is kind] for kind in Kind}
    requests, answers = by_kind[Kind.REQUEST], by_kind[Kind.ANSWER]
    fresh = {said.place for said in newest[:_FRESH_MESSAGES]}
    by_importance = [*answers[:_FRESH_ANSWERS], *requests, *answers[_FRESH_ANSWERS:]]
    by_importance += [*by_kind[Kind.OTHER], *by_kind[Kind.WORK]]
    short = min(max(room // 2 // (len(requests) or 1), 240), 600)  # a request up to this long is never cut

    passages: list[Passage] = []
    for said in by_importance:
        if room < 0:  # masking takes time, so it stops where no note could have room
            break
        is_request = said.kind is Kind.REQUEST
        passage = quotation(
            said,
            "after the last request" if last and said.place > last.place else "",
            most=_PASTE_ROOM if is_request and len(said.text) > _PASTE else _MOST,
            dated=said.kind in (Kind.REQUEST, Kind.OTHER),
            least=short if is_request else _EXCERPT,
            weight=(1 if said.kind is Kind.WORK else 3) * (2 if is_request or said.place in fresh else 1),
        )
        passages.append(passage)
        room -= passage.size(passage.least)
    unlisted = [said.kind.value for said in by_importance[len(passages) :]]
    lead = "Oldest first, without tool calls. Your answers may be cut or left out."
    return Part(Heading.THREAD, 0.20, lead, passages, unlisted=unlisted)
