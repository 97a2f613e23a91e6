"""A screen that lists messages, searches them, and shows the selected one in full."""

from typing import ClassVar, Generic, TypeVar

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.screen import Screen
from textual.widgets import Footer, Static

from keeper_tui.dashboard.widgets.banner import Banner
from keeper_tui.dashboard.widgets.pager import Pager
from keeper_tui.dashboard.widgets.search_box import SearchBox
from keeper_tui.dashboard.widgets.table import Table

TableType = TypeVar("TableType", bound=Table)


class MessageBrowser(Screen[None], Generic[TableType]):
    """Subclasses fill `table`, whose keys are positions, on `SearchBox.Changed`, and give `message_at`."""

    AUTO_FOCUS = "Table"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "back", "Back"),
        Binding("slash", "search", "Search", tooltip="Find messages that hold a text"),
        Binding("tab", "app.focus_next", "Other pane"),
    ]

    def __init__(self, table: TableType, search_hint: str) -> None:
        super().__init__()
        self.table = table.add_class("panel")
        self.banner = Banner()
        self.search = SearchBox(table, search_hint)
        self._text = Static()
        self._pager = Pager(self._text, classes="panel")

    def compose(self) -> ComposeResult:
        yield from (self.banner, self.table, self.search, self._pager, Footer(compact=True))

    def message_at(self, position: int) -> tuple[Content, Content]:
        """A message's heading and its text."""
        raise NotImplementedError

    @on(Table.Moved)
    def _show_message(self) -> None:
        self._pager.visible = self.table.selected is not None
        if self.table.selected is not None:
            heading, text = self.message_at(int(self.table.selected))
            self._pager.border_title = heading
            self._text.update(text)
            self._pager.scroll_home(animate=False)

    def action_search(self) -> None:
        self.search.open()

    def action_back(self) -> None:
        if self.search.value:
            self.search.action_close()
        else:
            self.dismiss()
