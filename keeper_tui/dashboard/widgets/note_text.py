"""A note on screen: word for word, or set out as the conversation that it quotes."""

import re

from textual.content import Content

from keeper_core.base.text import printable
from keeper_core.note.quotes import LABEL, Heading
from keeper_tui.dashboard.widgets.spans import BOLD, CALM, GOOD, MUTED, PLAIN, content

_HEADING = "|".join(re.escape(heading.value) for heading in Heading)
_LABELS = rf"^\[(?={LABEL})(?P<place>\d+:\d+ )?(?P<who>[^\]\n]*)\] |^\[(?P<day>[\d-]{{10}})\]$"
_STRUCTURE = re.compile(rf"^(?P<heading>{_HEADING})\n(?P<lead>.*)|{_LABELS}", re.M)
_SPEAKERS = {"you": ("agent", GOOD), "ran": ("ran", MUTED)}


def note_text(note: str) -> Content:
    """The exact text, with its own structure picked out."""
    text = Content(printable(note).expandtabs(4))
    text = text.highlight_regex(re.compile(_LABELS, re.M), style=MUTED)
    return text.highlight_regex(re.compile(f"^(?:{_HEADING})$", re.M), style=f"bold {CALM}")


def as_conversation(note: str) -> Content:
    """Who said what, without the keeper's directions to the agent. Those are much the same in every note."""
    text = printable(note).expandtabs(4)
    if not (first := _STRUCTURE.search(text)):
        return note_text(note)
    spans, position, style = [], first.start(), PLAIN
    for found in _STRUCTURE.finditer(text):
        spans.append((text[position : found.start()], style))
        position, style = found.end(), PLAIN
        if heading := found["heading"]:
            lead = f"  {found['lead']}" if heading == Heading.EXCHANGE.value else ""
            spans += [(heading.removeprefix("## "), f"bold {CALM}"), (lead, MUTED)]
        elif found["day"]:
            spans.append((found["day"], MUTED))
        else:
            role, comma, aside = found["who"].partition(",")
            name, colour = _SPEAKERS.get(role, (role, BOLD))
            style = MUTED if role == "ran" else PLAIN
            spans += [(f"{name}{comma}{aside} ", colour), (found["place"] or "", MUTED)]
    return content(*spans, (text[position:], style))
