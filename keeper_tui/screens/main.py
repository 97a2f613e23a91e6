"""The main screen: the header, three tabs, and the loop that brings them the monitor's news."""

import asyncio
from collections.abc import Mapping
from typing import ClassVar, get_args

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import Screen
from textual.widgets import ContentSwitcher, Footer

from keeper_core.keeper import Assessment
from keeper_core.policy.decision import Level
from keeper_tui.screens.cost import CostTab
from keeper_tui.screens.history import HistoryTab
from keeper_tui.screens.sessions import SessionsTab
from keeper_tui.services import Services
from keeper_tui.widgets.banner import Banner
from keeper_tui.widgets.header import Header
from keeper_tui.widgets.spans import sentence
from keeper_tui.widgets.toasts import toast

_FRAME_SECONDS = 1 / 30
_LEVELS = get_args(Level)
_MOST_TOASTS_AT_ONCE = 3


class Crossings:
    """Which sessions have just grown past a threshold."""

    def __init__(self) -> None:
        self._levels: dict[str, int] = {}

    def among(self, changed: set[str], sessions: Mapping[str, Assessment]) -> list[tuple[str, str]]:
        """A title and a text for each toast. What a session was when first seen is no news."""
        crossed = []
        for key in changed:
            before = self._levels.pop(key, None)
            if one := sessions.get(key):
                level = self._levels[key] = _LEVELS.index(one.decision.level)
                if before is not None and level > before:
                    crossed.append(one)
        crossed.sort(key=lambda one: one.key)
        if len(crossed) > _MOST_TOASTS_AT_ONCE:
            names = ", ".join(one.title for one in crossed[:_MOST_TOASTS_AT_ONCE])
            return [(f"{len(crossed):,} sessions crossed a threshold", f"{names} and others.")]
        return [(one.title, sentence(one.decision.reason)) for one in crossed]


class MainScreen(Screen[None]):
    AUTO_FOCUS = ""
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("1", "show_tab('sessions')", "Sessions", show=False, tooltip="Every session, live"),
        Binding("2", "show_tab('history')", "History", show=False, tooltip="Rollovers, notes and archives"),
        Binding("3", "show_tab('cost')", "Cost", show=False, tooltip="What rolling over saves"),
        Binding("r", "refresh", "Refresh", show=False, tooltip="List the sessions again, or reconnect now"),
    ]

    def __init__(self, services: Services, select: str | None) -> None:
        super().__init__()
        self._services, self._monitor = services, services.monitor
        self._changes = services.monitor.changes()
        self._crossings = Crossings()
        self._header, self._banner = Header(services), Banner(id="condition")
        self.sessions, self.history = SessionsTab(services, select), HistoryTab(services)
        self.cost = CostTab(services)

    def compose(self) -> ComposeResult:
        yield self._header
        yield self._banner
        yield ContentSwitcher(self.sessions, self.history, self.cost, initial="sessions")
        yield Footer(compact=True)

    def on_mount(self) -> None:
        self._header.mark_tab("sessions")
        self._update(set(self._monitor.sessions))
        self.run_worker(self._follow())
        self.set_interval(1, self._tick)

    async def _follow(self) -> None:
        while True:
            self._update(await self._changes.next())
            await asyncio.sleep(_FRAME_SECONDS)  # a storm of events is drawn once a frame

    def _update(self, changed: set[str]) -> None:
        sessions = self._monitor.sessions
        self._header.show_link()
        self._header.count(changed)
        self._banner.say(*self._condition())
        self.sessions.update(changed)
        self.history.update(changed)
        for title, text in self._crossings.among(changed, sessions):
            toast(self.app, title, text, "warning")

    def _tick(self) -> None:
        self._header.show_link()
        self._services.spending.look_at_clock()
        self.sessions.table.repaint()

    def _condition(self) -> tuple[str, str, str]:
        """The most pressing thing that is wrong with the dashboard's view of the world."""
        monitor = self._monitor
        if monitor.sessions and monitor.link == "down":
            return "This data is old.", f"{monitor.error} r retries now.", "error"
        if monitor.sessions and monitor.link == "slow":
            return "This data is old.", "The Gateway is slow to list its sessions.", "warning"
        if monitor.config_error:
            return "The old config stays in use.", str(monitor.config_error), "warning"
        if missing := sorted(monitor.missing):
            more = f" and {len(missing) - 3} more" if len(missing) > 3 else ""
            return "Listed in the config, but not on the Gateway:", ", ".join(missing[:3]) + more, "warning"
        return "", "", "information"

    @on(SessionsTab.Ready)
    def _focus_sessions(self) -> None:
        if self.query_one(ContentSwitcher).current == "sessions":
            self.sessions.enter()

    async def action_show_tab(self, tab: str) -> None:
        self.query_one(ContentSwitcher).current = tab
        self._header.mark_tab(tab)
        if tab == "cost":
            await self.cost.enter(self.sessions.selected)
        else:
            (self.sessions if tab == "sessions" else self.history).enter()

    def action_refresh(self) -> None:
        self._monitor.refresh()
        self.history.reload()
