"""An archived transcript as a table, one message to a line."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from keeper_core.base.text import local_time, with_ellipses
from keeper_core.transcript.messages import Message
from keeper_tui.dashboard.widgets.spans import CALM, GOOD, MUTED, PLAIN, Line, line, safe, safe_line
from keeper_tui.dashboard.widgets.table import Column, Table

ROLE_STYLES = {"user": f"bold {CALM}", "assistant": GOOD}
_LEAD_CHARS, _EXCERPT_CHARS = 20, 300
_MASKED_WITHIN = 4_000  # a credential is known by its start, so masking needs more than the excerpt


class MessageText(NamedTuple):
    seq: int
    role: str
    at: float
    text: str
    id: str = ""

    @classmethod
    def of(cls, message: Message) -> "MessageText":
        return cls(message.seq, message.role, message.at, "\n".join(message.strings()), message.id)


class MessageTable(Table):
    """A table of a transcript's messages. Its keys are positions in `messages`."""

    def __init__(self) -> None:
        super().__init__()
        self.messages: list[MessageText] = []
        self.pattern: re.Pattern[str] | None = None

    def matching(self, pattern: re.Pattern[str] | None) -> list[str]:
        return [
            str(place) for place, said in enumerate(self.messages) if not pattern or pattern.search(said.text)
        ]

    def columns_for(self, width: int) -> list[Column]:
        when = [Column("When", 17)] if width >= 100 else []
        return [Column("#", 5, right=True), *when, Column("From", 10), Column("Text", 0)]

    def cells(self, key: str, columns: Sequence[Column]) -> tuple[Line, ...]:
        said = self.messages[int(key)]
        cells = {
            "#": line((str(said.seq), MUTED)),
            "When": line((local_time(said.at), MUTED)),
            "From": line((safe_line(said.role), ROLE_STYLES.get(said.role, MUTED))),
            "Text": excerpt(said, self.pattern),
        }
        return tuple(cells[column.title] for column in columns)


@lru_cache(maxsize=256)
def excerpt(said: MessageText, pattern: re.Pattern[str] | None, lead_chars: int = _LEAD_CHARS) -> Line:
    """The message's first words, or those around the first match."""
    style = PLAIN if said.role in ROLE_STYLES else MUTED
    found = pattern and pattern.search(said.text)
    place = found.start() if found else 0
    text = " ".join(safe(said.text[max(0, place - _MASKED_WITHIN) : place + _MASKED_WITHIN]).split())
    if not (found := pattern and pattern.search(text)):
        return line((text[:_EXCERPT_CHARS], style))
    start = max(0, found.start() - lead_chars)
    if start > 0:  # begin with a whole word
        start = max(start, text.find(" ", start - 1, found.start()) + 1)
    lead = with_ellipses(text[start : found.start()], before=start > 0)
    return line((lead, style), (found[0], "bold reverse"), (text[found.end() :][:_EXCERPT_CHARS], style))
