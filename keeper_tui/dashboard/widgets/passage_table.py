"""Recall's results as a table, one passage to a line."""

import re
from collections.abc import Callable, Sequence

from keeper_core.base.text import local_time
from keeper_core.recall.passages import Passage
from keeper_tui.dashboard.widgets.message_table import ROLE_STYLES, MessageText, excerpt
from keeper_tui.dashboard.widgets.spans import MUTED, Line, line, safe_line
from keeper_tui.dashboard.widgets.table import Column, Table


class PassageTable(Table, can_focus=False):
    """A table of recall's results. Its keys are positions in `passages`."""

    def __init__(self, title_of: Callable[[str], str]) -> None:
        super().__init__()
        self._title_of = title_of
        self.passages: Sequence[Passage] = ()
        self.pattern: re.Pattern[str] | None = None
        self.names_sessions = False

    @property
    def passage(self) -> Passage | None:
        return None if self.selected is None else self.passages[int(self.selected)]

    def fill(self, passages: Sequence[Passage], pattern: re.Pattern[str] | None) -> None:
        self.show(())  # so that the best is the one selected
        self.passages, self.pattern = passages, pattern
        self.show([str(place) for place in range(len(passages))])
        self.on_resize()

    def columns_for(self, width: int) -> list[Column]:
        is_wide = width >= 100
        session = [Column("Session", 20 if is_wide else 12)] if self.names_sessions else []
        return [*session, Column("When", 16 if is_wide else 10), Column("From", 11), Column("Text", 0)]

    def cells(self, key: str, columns: Sequence[Column]) -> tuple[Line, ...]:
        passage = self.passages[int(key)]
        role = "" if passage.speaker == "tool call" else passage.role
        when = local_time(passage.at.timestamp()) if passage.at else ""
        cells = {
            "Session": line(safe_line(self._title_of(passage.key))),
            "When": line((when[: columns[-3].width], MUTED)),
            "From": line((safe_line(passage.speaker), ROLE_STYLES.get(role, MUTED))),
            "Text": excerpt(
                MessageText(passage.seq, role, 0, passage.text), self.pattern, columns[-1].width * 2 // 3
            ),
        }
        return tuple(cells[column.title] for column in columns)
