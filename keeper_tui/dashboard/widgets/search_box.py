"""A one-line search box under a table, shown only while it is in use."""

from typing import ClassVar

from textual.binding import Binding, BindingType
from textual.widgets import Input

from keeper_tui.dashboard.widgets.table import Table


class SearchBox(Input):
    DEFAULT_CSS = """
    SearchBox, SearchBox.-textual-compact {
        display: none;
        padding: 0 1;
        background: $primary 15%;
    }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "leave", "Keep"),
        Binding("escape", "close", "Clear"),
        Binding("down", "move(1)", show=False),
        Binding("up", "move(-1)", show=False),
    ]

    def __init__(self, table: Table, placeholder: str) -> None:
        super().__init__(placeholder=placeholder, compact=True, select_on_focus=False)
        self._table = table
        self.cursor_blink = False

    def open(self) -> None:
        self.display = True
        self.screen.set_focus(self)  # at once, or the next key would be taken as a command

    def action_leave(self) -> None:
        self.screen.set_focus(self._table)
        self.display = bool(self.value)

    def action_close(self) -> None:
        self.value = ""
        self.action_leave()

    def action_move(self, rows: int) -> None:
        self._table.action_move(rows)
