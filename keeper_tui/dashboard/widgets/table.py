"""A table that draws only the rows on screen, and whose cursor stays with its key when rows move."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from rich.cells import cell_len, set_cell_size
from rich.segment import Segment
from rich.style import Style as RichStyle
from textual import events
from textual.binding import Binding, BindingType
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip

from keeper_tui.dashboard.widgets.spans import CALM, MUTED, PLAIN, Line, Span, resolved


class Column(NamedTuple):
    title: str
    width: int  # 0 takes what the others leave
    right: bool = False


class DrawnRow(NamedTuple):
    look: str  # "header", "cursor" or "row"
    cells: tuple[Line, ...]


class Table(ScrollView, can_focus=True):
    """Subclasses give `columns_for` and `cells`. The first line is the header, which does not scroll."""

    COMPONENT_CLASSES: ClassVar[set[str]] = {"table--header", "table--cursor", "table--row"}
    DEFAULT_CSS = """
    Table {
        overflow: hidden scroll;
        & > .table--header { text-style: bold; }
        & > .table--cursor { background: $primary 25%; }
        &:nocolor > .table--cursor, &:ansi > .table--cursor { background: transparent; text-style: reverse; }
    }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("down,j", "move(1)", show=False),
        Binding("up,k", "move(-1)", show=False),
        Binding("pagedown,ctrl+d", "page(1)", show=False),
        Binding("pageup,ctrl+u", "page(-1)", show=False),
        Binding("home,g", "jump(0)", show=False),
        Binding("end,G", "jump(-1)", show=False),
    ]

    class Moved(Message):
        """Another row is selected, or other rows are on screen."""

        def can_replace(self, message: Message) -> bool:
            return isinstance(message, Table.Moved)

    class Opened(Message):
        """A double click on the selected row."""

    @dataclass
    class HeaderClicked(Message):
        title: str

    def __init__(self) -> None:
        super().__init__()
        self.keys: Sequence[str] = ()
        self.selected: str | None = None
        self.when_empty = ""
        self._index = self._laid_out_for = 0
        self._columns: list[Column] = []
        self._drawn: dict[int, tuple[DrawnRow, Strip]] = {}
        self._styles: dict[tuple[str, str], RichStyle] = {}

    def columns_for(self, width: int) -> list[Column]:
        raise NotImplementedError

    def cells(self, key: str, columns: Sequence[Column]) -> tuple[Line, ...]:
        raise NotImplementedError

    def heading(self, column: Column) -> Line:
        return ((column.title, MUTED),)

    @property
    def on_screen(self) -> Sequence[str]:
        top = self.scroll_offset.y
        return self.keys[top : top + self._page]

    @property
    def _page(self) -> int:
        return max(1, self.size.height - 1)

    def show(self, keys: Sequence[str]) -> None:
        """List these rows. If the selected key has gone, the row that takes its place is selected."""
        was_in_view = 0 <= self._index - self.scroll_offset.y < self._page
        self.keys = keys
        if self.virtual_size.height != len(keys) + 1:
            self.virtual_size = Size(0, len(keys) + 1)
        index = keys.index(self.selected) if self.selected in keys else self._index
        self._place_cursor(index, reveal=was_in_view)

    def select(self, key: str) -> None:
        self._place_cursor(self.keys.index(key))

    def repaint(self) -> None:
        """Redraws the lines whose text has changed, and no others."""
        for y in range(self.size.height):
            if y not in self._drawn or self._drawn[y][0] != self._row_at(y):
                self.refresh(Region(0, y, self.size.width, 1))

    def _place_cursor(self, index: int, *, reveal: bool = True) -> None:
        self._index = max(0, min(index, len(self.keys) - 1))
        self.selected = self.keys[self._index] if self.keys else None
        if reveal:
            self._reveal()
        self.repaint()
        self.post_message(self.Moved())

    def _reveal(self) -> None:
        top = max(min(self.scroll_offset.y, self._index), self._index - self._page + 1)
        if top != self.scroll_offset.y:
            self.scroll_to(y=top, animate=False, immediate=True, force=True)

    # Drawing

    def on_resize(self) -> None:
        self.lay_out()

    def lay_out(self) -> None:
        width = self._laid_out_for = self.scrollable_content_region.width
        columns = self.columns_for(width)
        spare = max(1, width - sum(column.width + 1 for column in columns))
        self._columns = [column._replace(width=column.width or spare) for column in columns]
        self._drawn.clear()
        self._reveal()
        self.refresh()
        self.post_message(self.Moved())

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self._styles.clear()
        self._drawn.clear()

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        self.post_message(self.Moved())

    def render_lines(self, crop: Region) -> list[Strip]:
        # A table that was laid out while hidden gets no resize when it comes back at its old size.
        if self._laid_out_for != self.scrollable_content_region.width:
            self.lay_out()
        return super().render_lines(crop)

    def render_line(self, y: int) -> Strip:
        row = self._row_at(y)
        if y not in self._drawn or self._drawn[y][0] != row:
            self._drawn[y] = row, self._strip(row)
        return self._drawn[y][1]

    def _row_at(self, y: int) -> DrawnRow:
        index = self.scroll_offset.y + y - 1
        if y == 0:
            return DrawnRow("header", tuple(map(self.heading, self._columns)))
        if index < len(self.keys):
            look = "cursor" if index == self._index else "row"
            return DrawnRow(look, self.cells(self.keys[index], self._columns))
        return DrawnRow("row", (((self.when_empty, MUTED),),) if y == 2 and not self.keys else ())

    def _strip(self, row: DrawnRow) -> Strip:
        spans: list[Span] = [("▌", CALM) if row.look == "cursor" else (" ", PLAIN)]
        if len(row.cells) == len(self._columns):
            for column, cell in zip(self._columns, row.cells, strict=True):
                spans += [*_fitted(cell, column), (" ", PLAIN)]
        else:
            spans += [span for cell in row.cells for span in cell]
        segments = [Segment(text, self._style(row.look, style)) for text, style in spans if text]
        return Strip(segments).adjust_cell_length(self.size.width, self._style(row.look, PLAIN)).simplify()

    def _style(self, look: str, style: str) -> RichStyle:
        if (look, style) not in self._styles:
            base = self.get_visual_style(f"table--{look}")
            # Reversed, each colour would be a patch of background.
            self._styles[look, style] = resolved(base, PLAIN if base.reverse else style)
        return self._styles[look, style]

    # Keys and the mouse

    def action_move(self, rows: int) -> None:
        self._place_cursor(self._index + rows)

    def action_page(self, pages: int) -> None:
        self._place_cursor(self._index + pages * self._page)

    def action_jump(self, index: int) -> None:
        self._place_cursor(index % max(1, len(self.keys)))

    def on_click(self, event: events.Click) -> None:
        if (spot := event.get_content_offset(self)) is None:
            return
        if spot.y == 0:
            edge = 0
            for column in self._columns:
                edge = edge + column.width + 1
                if spot.x <= edge:
                    self.post_message(self.HeaderClicked(column.title))
                    break
        elif (index := self.scroll_offset.y + spot.y - 1) < len(self.keys):
            if event.chain > 1 and index == self._index:
                self.post_message(self.Opened())
            self._place_cursor(index)


def _fitted(cell: Line, column: Column) -> list[Span]:
    """Exactly as wide as the column, in terminal cells: Chinese and emoji take two."""
    room = column.width - sum(cell_len(text) for text, _ in cell)
    if room >= 0:
        padding = (" " * room, PLAIN)
        return [padding, *cell] if column.right else [*cell, padding]
    kept: list[Span] = []
    room = column.width - 1
    for text, style in cell:
        if cell_len(text) > room:
            return [*kept, (set_cell_size(text, room) + "…", style)]
        kept.append((text, style))
        room -= cell_len(text)
    return kept
