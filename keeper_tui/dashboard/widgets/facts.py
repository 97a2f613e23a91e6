"""Labelled facts in two columns, where a long value wraps under itself."""

from collections.abc import Iterable, Iterator
from functools import cache, partial

from rich.cells import cell_len
from rich.segment import Segment
from rich.text import Text
from textual.geometry import Size
from textual.strip import Strip
from textual.widget import Widget

from keeper_tui.dashboard.widgets.spans import MUTED, PLAIN, Line, resolved

Fact = tuple[str, Line]

_GAP = 2


class Facts(Widget):
    """Shows labelled facts. It wraps its own lines, as a Rich table takes several frames to do the same."""

    DEFAULT_CSS = "Facts { height: auto; }"

    def __init__(self, facts: Iterable[Fact] = (), *, id: str | None = None) -> None:  # noqa: A002 - Textual's name
        super().__init__(id=id)
        self._facts = list(facts)
        self._wrapped: dict[object, list[Strip]] = {}

    def show(self, facts: Iterable[Fact]) -> None:
        if (facts := list(facts)) != self._facts:
            self._facts = facts
            self._wrapped.clear()
            self.refresh(layout=self.styles.is_auto_height)

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self._lines(width))

    def render_line(self, y: int) -> Strip:
        lines = self._lines(self.size.width)
        return lines[y] if y < len(lines) else Strip.blank(self.size.width, self.visual_style.rich_style)

    def _lines(self, width: int) -> list[Strip]:
        if (look := (width, self.app.theme, self.visual_style)) not in self._wrapped:
            self._wrapped[look] = list(self._wrap(width))
        return self._wrapped[look]

    def _wrap(self, width: int) -> Iterator[Strip]:
        console, style = self.app.console, cache(partial(resolved, self.visual_style))
        indent = max((cell_len(label) for label, _ in self._facts), default=0) + _GAP
        for label, value in self._facts:
            text = Text.assemble(*((words, style(look)) for words, look in value))
            for number, part in enumerate(text.wrap(console, max(1, width - indent), overflow="fold")):
                lead = Segment(("" if number else label).ljust(indent), style(MUTED))
                strip = Strip([lead, *part.render(console)]).apply_style(style(PLAIN))
                yield strip.adjust_cell_length(width, style(PLAIN))
