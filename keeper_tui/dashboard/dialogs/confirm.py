"""The dialog that asks before a change."""

from typing import ClassVar

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.screen import ModalScreen
from textual.widgets import Button, Static

from keeper_tui.dashboard.widgets.facts import Fact, Facts
from keeper_tui.dashboard.widgets.spans import content, safe_line


class ConfirmScreen(ModalScreen[bool]):
    """Shows what a change would do, and asks. It gives True for a yes."""

    AUTO_FOCUS = "#cancel"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y", "dismiss(True)", show=False),
        Binding("escape,n", "dismiss(False)", show=False),
        Binding("left,right", "app.focus_next", show=False),
    ]

    def __init__(self, heading: str, facts: list[Fact], verb: str = "Apply") -> None:
        super().__init__()
        self._heading, self._facts, self._verb = heading, facts, verb

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as dialog:
            dialog.border_title = content(safe_line(self._heading))
            yield Facts(self._facts)
            with Horizontal():
                yield Static()
                yield Button("Cancel (Esc)", id="cancel", compact=True)
                yield Button(f"{self._verb} (y)", id="confirm", variant="primary", compact=True)

    @on(Button.Pressed)
    def _answer(self, event: Button.Pressed) -> None:
        self.dismiss(event.button.id == "confirm")
