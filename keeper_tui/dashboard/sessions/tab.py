"""The Sessions tab: the table, with the selected session's details under it."""

from typing import ClassVar

from textual import events, on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.message import Message
from textual.timer import Timer

from keeper_core.policy.assessment import Assessment
from keeper_tui.dashboard.fleet import Fleet
from keeper_tui.dashboard.sessions.actions import SessionActions
from keeper_tui.dashboard.sessions.details import Details, Glance
from keeper_tui.dashboard.sessions.details_screen import DetailsScreen
from keeper_tui.dashboard.sessions.limits import LimitLines
from keeper_tui.dashboard.sessions.missed_savings import MissedSavings
from keeper_tui.dashboard.sessions.order import SORTS, SessionOrder, Sort
from keeper_tui.dashboard.sessions.table import MANAGED, SessionTable
from keeper_tui.dashboard.sessions.totals import SpendLine
from keeper_tui.dashboard.sessions.welcome import Welcome
from keeper_tui.dashboard.widgets.banner import Banner
from keeper_tui.dashboard.widgets.gauge import LEGEND
from keeper_tui.dashboard.widgets.header import StatusLine
from keeper_tui.dashboard.widgets.search_box import SearchBox
from keeper_tui.dashboard.widgets.spans import content
from keeper_tui.dashboard.widgets.table import Table
from keeper_tui.dashboard.widgets.toasts import toast

_SETTLE_SECONDS = 0.08  # the table answers a key first, and what costs requests follows
_ROOMY_WIDTH, _ROOMY_HEIGHT, _DETAILS_HEIGHT = 110, 32, 23
_FIRST_START = (
    "Nothing is managed yet, and nothing changes until you say so. Press i to set the keeper up, o to "
    "preview a rollover of the selected session, or ? for all keys."
)


class SessionsTab(SessionActions):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "details", "Details", tooltip="The session's chart, facts and last messages"),
        Binding("slash", "filter", "Filter", show=False, tooltip="By name, key, model or state"),
        Binding(
            "s",
            "sort",
            "Sort",
            show=False,
            tooltip="By urgency, size, last activity, name, agent, model or spend",
        ),
        Binding("b", "fold", "Background", show=False, tooltip="Hide or show cron jobs and subagents"),
        Binding("e", "save", "Save", show=False, tooltip="Take a saving that is being missed"),
        Binding("i", "init", "Set up", show=False, tooltip="Leave for `keeper-tui init`, and come back"),
        Binding("d", "demo", "Demo", tooltip="Leave for the demo"),
        Binding("escape", "clear", show=False),
    ]

    class Ready(Message):
        """The table has taken the welcome's place, or the other way round."""

    def __init__(self, fleet: Fleet, select: str | None) -> None:
        super().__init__(fleet, id="sessions")
        self._order = SessionOrder(fleet.sessions, fleet.recent)
        self.table = SessionTable(fleet, self._order)
        self._filter = SearchBox(self.table, "words from a name, key, model or state; is:due; is:managed")
        self._welcome, self._listing, self._hint = Welcome(), Vertical(), Banner()
        self._legend = StatusLine(id="legend")
        self._totals, self._missed, self._limits = SpendLine(fleet), MissedSavings(fleet), LimitLines(fleet)
        self._glance, self._details = Glance(fleet), Details(fleet)
        self._select_at_start = select
        self._started = self._offers_undo = False
        self._is_listing: bool | None = None
        self._is_first_start = not (fleet.first.keeper.read_only or fleet.first.keeper.config.path.exists())
        self._settling: Timer | None = None

    @property
    def selected(self) -> Assessment | None:
        return self.fleet.now(self.table.selected)

    def compose(self) -> ComposeResult:
        yield self._welcome
        with self._listing:
            yield from (self._hint, self.table, self._filter, self._totals, self._missed, self._limits)
            yield from (self._legend, self._glance, self._details)

    def enter(self) -> None:
        self.screen.set_focus(self.table if self._is_listing else self._welcome)

    def update(self, changed: set[str]) -> None:
        fleet, monitors = self.fleet, [services.monitor for services in self.fleet.shown]
        self._order.update(changed)
        self.table.measure(changed)
        self._show_rows()
        if not self._started and any(monitor.link == "live" for monitor in monitors):
            self._started = True
            self.table.action_jump(0)
        self._select_the_one_named()
        is_listing = self._started and bool(fleet.sessions)
        if self._is_listing != is_listing:
            self._is_listing = self._listing.display = is_listing
            self._welcome.display = not is_listing
            self.post_message(self.Ready())
        if not is_listing:
            self._welcome.describe(next((monitor for monitor in monitors if monitor.error), monitors[0]))
        self._is_first_start &= not fleet.first.keeper.config.choices
        self._hint.say(*(("Welcome.", _FIRST_START) if self._is_first_start else ()))
        self.table.set_class(all(monitor.current_until is not None for monitor in monitors), "-old")
        self._share_height()

    def go_to(self, row: str) -> None:
        """Select a session, even one that the filter or the folding hides."""
        if row not in self.table.keys:
            self._filter.action_close()
            self._order.words, self._order.folded = [], False
            self._rearrange()
        if row in self.table.keys:
            self.table.select(row)

    def show_spend(self) -> None:
        self._totals.add_up()
        self._missed.add_up()
        self._limits.add_up()

    def tick(self) -> None:
        self.table.repaint()
        if any(services.spending.quota for services in self.fleet.shown):  # which counts down
            self._limits.add_up()

    def _select_the_one_named(self) -> None:
        if not (row := self._select_at_start):
            return
        services, key = self.fleet.place(row)
        if services.monitor.link == "live" and (
            row in self.table.keys or key not in services.monitor.sessions
        ):
            self._select_at_start = None
            if row in self.table.keys:
                self.table.select(row)
            else:
                toast(self.app, "No such session", f"The Gateway has no session {key}.", "warning")

    def _show_rows(self) -> None:
        order, total = self._order, len(self.fleet.sessions)
        self.table.when_empty = (
            "No session matches. Esc clears the filter." if order.words else "All are folded away."
        )
        self.table.show(order.keys)
        view = [f"by {order.sort.name}"]
        view += [f"{len(order.keys):,} of {total:,}"] if len(order.keys) != total else []
        view += ["background folded"] if order.folded else []
        self._legend.show(content(f"{', '.join(view)}   {LEGEND}  {MANAGED} managed"))

    def on_resize(self, event: events.Resize) -> None:
        self.set_class(event.size.width >= _ROOMY_WIDTH and event.size.height >= _ROOMY_HEIGHT, "-roomy")
        self._share_height()
        self._settle_soon()

    def _share_height(self) -> None:
        """A short list leaves its room to the details. Filtering does not move the boundary."""
        rows = len(self.fleet.sessions) + 2
        most = self.size.height - _DETAILS_HEIGHT
        self.table.styles.height = max(6, min(rows, most)) if self.has_class("-roomy") else "1fr"

    @on(Table.Moved)
    def _settle_soon(self) -> None:
        if self._settling is None:
            self._settling = self.set_timer(_SETTLE_SECONDS, self._settle)

    def _settle(self) -> None:
        self._settling, assessment = None, self.selected
        self.fleet.want([*self.table.on_screen, self.table.selected or ""])
        offers_undo = self.check_action("undo", ())
        if self._offers_undo != offers_undo:
            self._offers_undo = offers_undo
            self.refresh_bindings()
        (self._details if self.has_class("-roomy") else self._glance).describe(assessment)

    # Actions

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action in ("save", "init"):
            return not self.fleet.first.keeper.read_only and (action == "save" or self._is_first_start)
        return (action == "demo") != bool(self._is_listing) and super().check_action(action, parameters)

    @on(Table.Opened)
    def action_details(self) -> None:
        if assessment := self.selected:
            self.app.push_screen(DetailsScreen(self.fleet, assessment))

    def action_filter(self) -> None:
        self._filter.open()

    def action_clear(self) -> None:
        self._filter.action_close()
        self._is_first_start = False
        self._hint.say()

    def action_sort(self) -> None:
        self._sort_by(SORTS[(SORTS.index(self._order.sort) + 1) % len(SORTS)])

    def action_fold(self) -> None:
        self._order.folded = not self._order.folded
        self._rearrange()

    def action_save(self) -> None:
        self._missed.take(self.selected)

    def action_init(self) -> None:
        self.app.exit("init")

    def action_demo(self) -> None:
        self.app.exit("demo")

    @on(Table.HeaderClicked)
    def _sort_by_column(self, event: Table.HeaderClicked) -> None:
        self._sort_by(next((sort for sort in SORTS if sort.column == event.title), self._order.sort))

    @on(SearchBox.Changed)
    def _narrow(self, event: SearchBox.Changed) -> None:
        self._order.words = event.value.casefold().split()
        self._rearrange()

    def _sort_by(self, sort: Sort) -> None:
        self._order.sort = sort
        self._rearrange()

    def _rearrange(self) -> None:
        self._order.rebuild()
        self._show_rows()
