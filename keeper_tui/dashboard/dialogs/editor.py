"""A dialog for editing a text, which stays open until the text is accepted or dropped."""

from collections.abc import Callable
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.screen import ModalScreen
from textual.widgets import TextArea

from keeper_core.base.errors import KeeperError
from keeper_core.base.text import printable
from keeper_tui.dashboard.widgets.banner import Banner


class EditorScreen(ModalScreen[None]):
    """Edits the note. `accept` takes the text, or raises KeeperError to say what is wrong with it."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+s", "save", show=False, priority=True),
        Binding("escape", "dismiss", show=False),
    ]

    def __init__(self, heading: str, hint: str, text: str, accept: Callable[[str], None]) -> None:
        super().__init__()
        self._heading, self._hint, self._accept = heading, hint, accept
        self._banner, self._area = Banner(), TextArea(printable(text), compact=True)
        self._area.cursor_blink = False

    def compose(self) -> ComposeResult:
        dialog = Vertical(self._banner, self._area, classes="dialog")
        dialog.border_title, dialog.border_subtitle = self._heading, "Ctrl+S saves · Esc discards"
        yield dialog

    def on_mount(self) -> None:
        self._banner.say(self._hint)

    def action_save(self) -> None:
        try:
            self._accept(self._area.text)
        except KeeperError as error:
            self._banner.say("Not saved.", str(error), "error")
        else:
            self.dismiss()
