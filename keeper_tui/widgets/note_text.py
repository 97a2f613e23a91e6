"""A note word for word, with only its own structure picked out."""

from textual.content import Content

from keeper_core.base.text import printable
from keeper_core.note.quoting import QUOTE_END, QUOTE_START
from keeper_tui.widgets.spans import CALM, MUTED, PLAIN, content


def content_first(note: str) -> Content:
    """The header is much the same in every note, so a preview shows it last."""
    header, heading, rest = note.partition("\n\n## ")
    if not heading:
        return note_text(note)
    label = content(("\n\nSent before all of the above:\n", f"bold {CALM}"))
    return note_text(f"## {rest}") + label + note_text(header)


def note_text(note: str) -> Content:
    spans, quoting = [], False
    for text in printable(note).expandtabs(4).splitlines(keepends=True):
        if text.startswith((QUOTE_START, QUOTE_END)):
            quoting = text.startswith(QUOTE_START)
            spans.append((text, MUTED))
        else:
            spans.append((text, f"bold {CALM}" if text.startswith("## ") and not quoting else PLAIN))
    return content(*spans)
