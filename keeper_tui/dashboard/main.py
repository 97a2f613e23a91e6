"""The main screen: the header, four tabs, and the loop that brings them the monitor's news."""

import asyncio
from typing import ClassVar, get_args

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import Screen
from textual.timer import Timer
from textual.widgets import ContentSwitcher, Footer

from keeper_core.bill.budget import Alert
from keeper_core.policy.decision import Level
from keeper_tui.dashboard.cost.tab import CostTab
from keeper_tui.dashboard.fleet import Fleet
from keeper_tui.dashboard.history.tab import HistoryTab
from keeper_tui.dashboard.services import Services
from keeper_tui.dashboard.sessions.order import is_failing
from keeper_tui.dashboard.sessions.tab import SessionsTab
from keeper_tui.dashboard.spend.tab import SpendTab
from keeper_tui.dashboard.widgets.banner import Banner
from keeper_tui.dashboard.widgets.header import Header
from keeper_tui.dashboard.widgets.spans import sentence
from keeper_tui.dashboard.widgets.toasts import toast

_FRAME_SECONDS, _SPEND_SECONDS = 1 / 30, 0.2
_LEVELS = get_args(Level)
_MOST_TOASTS_AT_ONCE = 3


class Crossings:
    """Which sessions have just grown past a threshold, or begun to fail."""

    def __init__(self) -> None:
        self._alarms: dict[str, tuple[int, bool]] = {}

    def among(self, changed: set[str], services: Services) -> list[tuple[str, str]]:
        """A title and a text for each toast. What a session was when first seen is no news."""
        crossed = []
        for key in sorted(changed):
            before = self._alarms.pop(key, None)
            if assessment := services.monitor.sessions.get(key):
                # A retry that is running has not mended it yet.
                fails = is_failing(assessment) or bool(before and before[1] and assessment.session.running)
                level, _ = self._alarms[key] = _LEVELS.index(assessment.decision.level), fails
                if before and (level > before[0] or fails > before[1]):
                    crossed.append(assessment)
        if len(crossed) > _MOST_TOASTS_AT_ONCE:
            names = ", ".join(assessment.title for assessment in crossed[:_MOST_TOASTS_AT_ONCE])
            return [(f"{len(crossed):,} sessions crossed a threshold or failed", f"{names} and others.")]
        return [
            (services.title_of(assessment.key), sentence(assessment.decision.reason))
            for assessment in crossed
        ]


class MainScreen(Screen[None]):
    AUTO_FOCUS = ""
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("1", "show_tab('sessions')", "Sessions", show=False, tooltip="Every session, live"),
        Binding("2", "show_tab('history')", "History", show=False, tooltip="Rollovers, notes and archives"),
        Binding("3", "show_tab('cost')", "Cost", show=False, tooltip="What rolling over saves"),
        Binding(
            "4", "show_tab('spend')", "Spend", show=False, tooltip="Where the money went, and the budgets"
        ),
        Binding("r", "refresh", "Refresh", show=False, tooltip="List the sessions again, or reconnect now"),
        Binding("w", "next_gateway", "Gateway", tooltip="Show the Gateways together, or one at a time"),
    ]

    def __init__(self, fleet: Fleet, select: str | None) -> None:
        super().__init__()
        self._fleet = fleet
        self._changes = {services: services.monitor.changes() for services in fleet.all}
        self._header, self._banner = Header(fleet), Banner(id="condition")
        self.sessions, self.history, self.cost = SessionsTab(fleet, select), HistoryTab(fleet), CostTab(fleet)
        self.spend = SpendTab(fleet)
        self._spend_shown: object = None
        self._spend_timer: Timer | None = None
        self._alerted: set[tuple[str, str, str]] = set()

    def compose(self) -> ComposeResult:
        yield self._header
        yield self._banner
        yield ContentSwitcher(self.sessions, self.history, self.cost, self.spend, initial="sessions")
        yield Footer(compact=True)

    def on_mount(self) -> None:
        self._header.mark_tab("sessions")
        for services in self._fleet.all:
            self.run_worker(self._follow(services))
        self.set_interval(1, self._tick)

    async def _follow(self, services: Services) -> None:
        crossings, changed = Crossings(), set(services.monitor.sessions)
        while True:
            self._update(self._fleet.take_in(services, changed))
            self.history.update(services, changed)
            for title, text in crossings.among(changed, services):
                toast(self.app, title, text, "warning")
            await asyncio.sleep(_FRAME_SECONDS if changed else 0)  # a storm is drawn once a frame
            changed = await self._changes[services].next()

    def _update(self, rows: set[str]) -> None:
        self._header.count(rows)
        self._header.show_link()
        conditions = (
            _condition(services, is_listing=bool(self._fleet.sessions)) for services in self._fleet.shown
        )
        self._banner.say(*next(filter(None, conditions), ()))
        self.sessions.update(rows)
        if self._spend_timer is None:
            self._spend_timer = self.set_timer(_SPEND_SECONDS, self._show_spend)

    def _show_spend(self) -> None:
        """Add the spend up again if it has changed, and tell of new alerts."""
        self._spend_timer, fleet = None, self._fleet
        state = [
            (services, services.spending.version, services.keeper.config.budget) for services in fleet.shown
        ]
        if state == self._spend_shown:
            return
        self._spend_shown = state
        self.sessions.show_spend()
        self.spend.add_up()
        for services in fleet.all:
            for alert in services.spending.alerts():
                self.tell(services, alert)

    def tell(self, services: Services, alert: Alert) -> None:
        if (name := (services.label, alert.name, alert.occasion)) not in self._alerted:
            self._alerted.add(name)
            title = f"{alert.event.replace('_', ' ').capitalize()} {services.label}".strip()
            toast(self.app, title, alert.for_owner, "warning")

    def _tick(self) -> None:
        self._header.show_link()
        self.sessions.tick()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "next_gateway" or self._fleet.is_several

    def action_next_gateway(self) -> None:
        self._update(self._fleet.show_next())
        self.history.reload()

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
            {"sessions": self.sessions.enter, "history": self.history.enter, "spend": self.spend.enter}[tab]()

    @on(SpendTab.Chosen)
    async def _go_to_session(self, event: SpendTab.Chosen) -> None:
        await self.action_show_tab("sessions")
        self.sessions.go_to(event.row)

    def action_refresh(self) -> None:
        for services in self._fleet.shown:
            services.monitor.refresh()
        self.history.reload()


def _condition(services: Services, *, is_listing: bool) -> tuple[str, str, str] | None:
    """The most pressing thing that is wrong with the dashboard's view of one Gateway."""
    monitor, label = services.monitor, services.label
    old = f"The data of {label} is old." if label else "This data is old."
    if is_listing and monitor.link == "down":
        return old if monitor.sessions else f"{label} is offline.", f"{monitor.error} r retries now.", "error"
    if monitor.sessions and monitor.link == "slow":
        return old, "The Gateway is slow to list its sessions.", "warning"
    if monitor.config_error:
        return "The old config stays in use.", str(monitor.config_error), "warning"
    if missing := sorted(monitor.missing):
        more = f" and {len(missing) - 3} more" if len(missing) > 3 else ""
        return (
            f"Listed in the config, but not on {label or 'the Gateway'}:",
            ", ".join(missing[:3]) + more,
            "warning",
        )
    return None
