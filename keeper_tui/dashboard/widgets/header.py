"""The two top lines: who is watching and the link to each Gateway, then the tabs and the totals."""

from collections.abc import Callable

from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.widgets import Static

from keeper_core.base.text import duration, plural, rough_duration
from keeper_core.policy.assessment import Assessment
from keeper_tui.dashboard.fleet import Fleet
from keeper_tui.dashboard.services import Services
from keeper_tui.dashboard.sessions.order import is_due, is_failing, is_left_unfinished
from keeper_tui.dashboard.widgets.spans import (
    ALARM,
    BOLD,
    CALM,
    GOOD,
    MUTED,
    WARNING,
    Span,
    content,
    safe_line,
)

TABS = ("sessions", "history", "cost", "spend")
_COUNTS: dict[str, Callable[[Assessment], bool]] = {
    "managed": lambda assessment: assessment.rules.managed,
    "due": is_due,
    "failing": is_failing,
    "unfinished": is_left_unfinished,
}
_LINKS = {
    "connecting": ("◌ connecting", MUTED),
    "live": ("● live", GOOD),
    "slow": ("◐ slow", f"bold {WARNING}"),
    "down": ("✗ offline", f"bold {ALARM}"),
}


class StatusLine(Static):
    """One line of a fixed size, so a change needs no new layout."""

    def show(self, text: Content) -> None:
        if not (isinstance(self.content, Content) and text.is_same(self.content)):
            self.update(text, layout=False)


class TabLabel(Static):
    async def on_click(self) -> None:
        await self.run_action(f"screen.show_tab({self.name!r})")


class Header(Vertical):
    def __init__(self, fleet: Fleet) -> None:
        super().__init__()
        self._fleet = fleet
        self._name_line, self._gateway, self._totals = (
            Static(id="name"),
            StatusLine(id="gateway"),
            StatusLine(id="totals"),
        )
        self._mode: list[Span] = []
        self._counted: dict[str, set[str]] = {name: set() for name in _COUNTS}

    def compose(self) -> ComposeResult:
        yield Horizontal(self._name_line, self._gateway, id="identity")
        with Horizontal(id="tabs"):
            for number, tab in enumerate(TABS, 1):
                yield TabLabel(f"{number} {tab.title()}", name=tab)
            yield self._totals

    def mark_tab(self, tab: str) -> None:
        for label in self.query(TabLabel):
            label.set_class(label.name == tab, "-current")

    def show_link(self) -> None:
        if (mode := self._watching()) != self._mode:
            self._mode = mode
            self._name_line.update(content(("keeper-tui", f"bold {CALM}"), "  ", *mode))
        if len(self._fleet.shown) == 1:
            self._gateway.show(_link(self._fleet.shown[0]))
        else:
            links = ((_LINKS[services.monitor.link], services.label) for services in self._fleet.shown)
            self._gateway.show(
                content(*((f"  {words[0]} {label}", style) for (words, style), label in links))
            )

    def _watching(self) -> list[Span]:
        fleet = self._fleet
        if fleet.first.auto:
            return [(" AUTO ", f"bold reverse {WARNING}")]
        badge = [(" READ-ONLY ", "bold reverse"), ("  ", MUTED)] if fleet.first.keeper.read_only else []
        unwatched = [services for services in fleet.shown if not services.is_watched]
        if exposed := list(filter(self._has_managed, unwatched)):
            whom = f" {', '.join(services.label for services in exposed)}" if len(fleet.shown) > 1 else ""
            fault = f"nobody is watching{whom}"
            signs = [services.keeper.presence.watchers for services in exposed]
            if all(signs):
                fault = f"{signs[0][0].mode} is cut off" + (whom and f" from{whom}")
            return [*badge, (f"! {fault}", f"bold {WARNING}")]
        for keeper in (services.keeper for services in fleet.shown if services.is_watched):
            if sign := keeper.presence.working(keeper.clock()):
                return [*badge, (f"✓ {sign.mode} is running", GOOD)]
            if sign := keeper.presence.last_pass:
                return [*badge, (f"✓ {sign.mode} ran {rough_duration(keeper.clock() - sign.at)} ago", GOOD)]
        is_running = any(services.keeper.presence.watchers for services in fleet.shown)
        return [*badge, ("nothing is managed" if is_running else "no keeper is running", MUTED)]

    def _has_managed(self, services: Services) -> bool:
        if services.monitor.link == "down":
            return services.keeper.config.manages_any
        return any(self._fleet.place(row)[0] is services for row in self._counted["managed"])

    def count(self, changed: set[str]) -> None:
        sessions = self._fleet.sessions
        for row in changed:
            assessment = sessions.get(row)
            for name, belongs in _COUNTS.items():
                (
                    self._counted[name].add
                    if assessment and belongs(assessment)
                    else self._counted[name].discard
                )(row)
        spans: list[Span] = [(plural(len(sessions), "session"), MUTED)] if sessions else []
        for name, rows in self._counted.items():
            if rows:
                spans += [(" · ", MUTED), (f"{len(rows):,} {name}", MUTED if name == "managed" else ALARM)]
        self._totals.show(content(*spans))


def _link(services: Services) -> Content:
    monitor, keeper = services.monitor, services.keeper
    connection = keeper.gateway.connection
    name = services.label or keeper.config.file.gateway.name or connection.endpoint.url.removeprefix("ws://")
    version = f" · OpenClaw {connection.hello.version}" if connection.hello else ""
    words, style = _LINKS[monitor.link]
    if monitor.current_until is not None:
        words += f", data {duration(keeper.clock() - monitor.current_until)} old"
    return content((words, style), "  ", (safe_line(name), BOLD), (version, MUTED))
