"""How the note sets out what was said: each message under its place and speaker, and each day under its date."""

from collections.abc import Iterable

from keeper_core.note.conversation import Quote
from keeper_core.note.quotes import attribute, quotation
from keeper_core.transcript.messages import moment_of

DATE_SIZE = len("\n[2026-01-01]")


def label_of(said: Quote) -> str:
    who = ", ".join(filter(None, (attribute(said.speaker), attribute(said.aside))))
    return f"{said.place} {who}".strip()


def frame_size(said: Quote) -> int:
    """The characters that quoting it takes beside its words."""
    return len(quotation(label_of(said), ""))


def day_of(said: Quote) -> str:
    moment = moment_of(said.at)
    return f"{moment:%Y-%m-%d}" if moment else ""


def set_out(messages: Iterable[Quote]) -> str:
    lines, day = [], ""
    for said in messages:
        if day_of(said) not in (day, ""):
            day = day_of(said)
            lines.append(f"\n[{day}]")
        lines.append(quotation(label_of(said), said.text))
    return "".join(lines)
