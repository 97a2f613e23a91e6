"""One session's details on a screen of their own, kept current."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import Screen
from textual.widgets import Footer

from keeper_core.policy.assessment import Assessment
from keeper_tui.dashboard.fleet import Fleet
from keeper_tui.dashboard.sessions.actions import SessionActions
from keeper_tui.dashboard.sessions.details import Details
from keeper_tui.dashboard.widgets.banner import Banner
from keeper_tui.dashboard.widgets.pager import Pager


class OneSession(SessionActions):
    def __init__(self, fleet: Fleet, assessment: Assessment) -> None:
        super().__init__(fleet)
        self._key, self.services = assessment.key, fleet.of(assessment)
        self._banner, self._details = Banner(), Details(fleet)

    @property
    def selected(self) -> Assessment | None:
        return self.services.monitor.sessions.get(self._key)

    def compose(self) -> ComposeResult:
        yield self._banner
        yield Pager(self._details)

    def on_mount(self) -> None:
        self.run_worker(self._follow())

    async def _follow(self) -> None:
        monitor = self.services.monitor
        changes = monitor.changes()
        while True:
            self._details.describe(self.selected)
            if self.selected is None:
                self._banner.say("This session is gone from the Gateway.", "Esc goes back.", "warning")
            elif monitor.link != "live":
                self._banner.say("This data is old.", str(monitor.error or "The Gateway is slow."), "error")
            else:
                self._banner.say()
            await changes.next()


class DetailsScreen(Screen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss", "Back")]

    def __init__(self, fleet: Fleet, assessment: Assessment) -> None:
        super().__init__()
        self._session = OneSession(fleet, assessment)

    def compose(self) -> ComposeResult:
        yield self._session
        yield Footer(compact=True)
