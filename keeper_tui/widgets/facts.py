"""Labelled facts in two columns, where a long value wraps under itself."""

from collections.abc import Iterable

from rich.table import Table
from rich.text import Text
from textual.widget import Widget

from keeper_tui.widgets.spans import MUTED, Line, resolved

Fact = tuple[str, Line]


class Facts(Widget):
    DEFAULT_CSS = "Facts { height: auto; }"

    def __init__(self, facts: Iterable[Fact] = (), *, id: str | None = None) -> None:  # noqa: A002 - Textual's name
        super().__init__(id=id)
        self._facts = list(facts)

    def show(self, facts: Iterable[Fact]) -> None:
        if (facts := list(facts)) != self._facts:
            self._facts = facts
            self.refresh(layout=self.styles.is_auto_height)

    def render(self) -> Table:
        base = self.visual_style
        grid = Table.grid(padding=(0, 2), expand=True)
        grid.add_column(no_wrap=True, style=resolved(base, MUTED))
        grid.add_column(ratio=1, overflow="fold")
        for label, value in self._facts:
            grid.add_row(
                Text(label), Text.assemble(*((text, resolved(base, style)) for text, style in value))
            )
        return grid
