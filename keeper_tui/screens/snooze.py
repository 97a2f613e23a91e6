"""The dialog that asks how long the policy should leave a session alone."""

from typing import ClassVar

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import ModalScreen
from textual.widgets import OptionList

from keeper_tui.widgets.spans import content, safe_line

_SPANS = {"1 hour": 3_600, "4 hours": 14_400, "1 day": 86_400, "1 week": 604_800}


class Choices(OptionList):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("j", "cursor_down", show=False),
        Binding("k", "cursor_up", show=False),
    ]


class SnoozeScreen(ModalScreen[float]):
    """Gives the seconds: 0 ends a snooze, and None changes nothing."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss", show=False)]

    def __init__(self, session_title: str, *, snoozed: bool) -> None:
        super().__init__()
        self._session_title = session_title
        self._spans = {"Wake it now": 0, **_SPANS} if snoozed else _SPANS

    def compose(self) -> ComposeResult:
        choices = Choices(*self._spans, classes="dialog")
        choices.border_title = content(f"Snooze: {safe_line(self._session_title)}")
        choices.border_subtitle = "Enter chooses · Esc cancels"
        yield choices

    @on(OptionList.OptionSelected)
    def _choose(self, event: OptionList.OptionSelected) -> None:
        self.dismiss(list(self._spans.values())[event.option_index])
