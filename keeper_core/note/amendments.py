"""Changes to a finished note: the user's edits, and what happened after it was written."""

import re
from collections.abc import Iterable, Sequence

from keeper_core.base.errors import KeeperError
from keeper_core.note import parts
from keeper_core.note.conversation import AGENT, TOOL, Kind
from keeper_core.note.extraction import fold
from keeper_core.note.layout import Item, Section
from keeper_core.note.quotes import LABEL, QUOTATION, Heading, cut_before, open_fence
from keeper_core.note.thread import label_of
from keeper_core.transcript.envelopes import disarmed
from keeper_core.transcript.markers import NOTE_OPENING
from keeper_core.transcript.messages import Message

_MARKER = re.compile(r"keeper-handover-[0-9a-f]{16}")
_BEFORE_ENTRY = re.compile(rf"(?=\n\[(?:{LABEL}|[\d-]{{10}}\]$))", re.M)
_AGENTS_ENTRY = re.compile(rf"\n\[\S+ (?:{AGENT}|{TOOL})\b")
_CAUGHT_MESSAGES = 12
_OVERTAKEN = (
    "\n\nThis note arrives late: the messages before it in your context are NEWER than everything in it. "
    "Continue from those messages, and use this note as their background."
)
_END_CUT = "\n[… the rest of this note is cut for room …]"
_CLOSING_ROOM = 80  # for a code fence and a rescued marker


def check_edited(text: str, marker: str, budget: int) -> None:
    """Refuse an edit that the keeper could not recognise afterwards, or that would not arrive whole."""
    if not text.startswith(NOTE_OPENING):
        problem = f"must start with {NOTE_OPENING}. Put that back at the very top."
    elif marker not in text:
        problem = f"has lost its marker. Put {marker} back on the first line."
    elif _MARKER.findall(text) not in ([marker], []) or text.count(marker) > 1:
        problem = f"holds more than one marker. Keep only {marker}, once, on the first line."
    elif len(text) > budget:
        problem = (
            f"is {len(text):,} characters long, and its budget is {budget:,}. "
            f"Cut {len(text) - budget:,}, or raise budget_chars under [note]."
        )
    elif armed := [number for number, line in enumerate(text.split("\n"), 1) if disarmed(line) != line]:
        problem = (
            "holds one of OpenClaw's own delimiters, which hides text from the agent, or an image's path, which "
            f"uploads it. Reword line {armed[0]}, or put the path between < and >."
        )
    else:
        return
    raise KeeperError(f"The note {problem}", code="note")


def amend(
    text: str, *, caught: Sequence[Message] = (), generation: int = 0, overtaken: bool = False, budget: int
) -> str:
    """Put late news straight after the header, and make room for it."""
    news = _OVERTAKEN if overtaken else ""
    news += _caught(caught, generation, max(budget - len(text), budget // 2) - len(news))
    if not news:
        return text
    place = _end_of_header(text, budget - len(news) - len(_END_CUT) - _CLOSING_ROOM)
    return _within(text[:place] + news + text[place:], budget)


def leaves_a_request_open(messages: Iterable[Message]) -> bool:
    """Whether the last thing that a person said in these messages went without an answer."""
    conversation = fold(messages, 0)
    return bool(conversation.request) and not conversation.fate.is_settled


def with_pin(text: str, pin: str, budget: int) -> str:
    """A note that the user has edited, with one more pin."""
    added = parts.pinned([pin]).fitted(budget // 4)
    if (start := text.find(f"\n\n{Heading.PINNED.value}\n")) >= 0:
        place, added = _end_of_part(text, start), added[added.index("\n[pin] ") :]
    else:
        place = _end_of_header(text, len(text))
    return _within(text[:place] + added + text[place:], budget)


def with_brief(text: str, fresh: str, budget: int) -> str:
    """A note that the user has edited, with the brief from a note that was composed since."""
    start = fresh.find(f"\n\n{Heading.BRIEF.value}\n")
    if start < 0 or Heading.BRIEF.value in text:
        return text
    place = _end_of_header(text, len(text))
    return _within(text[:place] + fresh[start : _end_of_part(fresh, start)] + text[place:], budget)


def _end_of_part(text: str, start: int) -> int:
    following = (*(f"\n\n{heading.value}\n" for heading in Heading), parts.FOOTER)
    return min((place for name in following if (place := text.find(name, start + 1)) > 0), default=len(text))


def _within(text: str, budget: int) -> str:
    """Cut a note to its budget. The agent's oldest words go, as no request loses its frame by that; then the end."""
    start = text.find(f"\n\n{Heading.THREAD.value}\n")
    if start >= 0 and len(text) > budget:
        end, over = _end_of_part(text, start), len(text) - budget
        entries = _BEFORE_ENTRY.split(text[start:end])
        for index, entry in enumerate(entries):
            has_marker = _MARKER.search(entry)  # an edit may have moved it here
            if over > 0 and _AGENTS_ENTRY.match(entry) and not has_marker:
                over, entries[index] = over - len(entry), ""
        text = text[:start] + "".join(entries) + text[end:]
    return text if len(text) <= budget else _without_end(text, budget)


def _caught(messages: Sequence[Message], generation: int, room: int) -> str:
    conversation = fold(messages, generation)
    lead = "These messages are newer than all below."
    if conversation.request:
        lead += f" The true last request is here, and replaces the one below. {conversation.fate.sentence}"
    newest = conversation.said[-_CAUGHT_MESSAGES:]
    kept = [said for said in conversation.said if said.kind is Kind.REQUEST or said in newest]
    entries = [Item(said.text, label_of(said)) for said in kept[-max(1, room // 300) :]]
    return Section(Heading.CAUGHT, 1, lead, entries).fitted(room)


def _end_of_header(text: str, latest: int) -> int:
    """Before the first part; in a note that an edit has reshaped, as early as need be."""
    places = (text.find("\n\n## "), text.find(parts.FOOTER), len(text), text.find("\n"))
    return next((place for place in places if 0 < place <= latest), len(NOTE_OPENING))


def _without_end(text: str, budget: int) -> str:
    kept = text[: cut_before(text, budget - len(_END_CUT) - _CLOSING_ROOM)]
    last_words = QUOTATION.split(kept)[-1]
    fence = open_fence(last_words)
    kept += f"\n{fence}" if fence else ""
    marker = _MARKER.search(text)
    if marker and marker[0] not in kept:  # an edit moved it to the end
        kept = kept.replace(NOTE_OPENING, f"{NOTE_OPENING} {marker[0]}", 1)
    return kept + _END_CUT
