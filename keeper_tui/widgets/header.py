"""The two top lines: the Gateway and the link to it, then the tabs and the totals."""

from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.widgets import Static

from keeper_core.base.text import duration, plural
from keeper_tui.services import Services
from keeper_tui.widgets.session_order import is_due
from keeper_tui.widgets.spans import ALARM, BOLD, CALM, GOOD, MUTED, WARNING, Span, content, safe_line

TABS = ("sessions", "history", "cost")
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
    def __init__(self, services: Services) -> None:
        super().__init__()
        self._services = services
        self._gateway, self._totals = StatusLine(id="gateway"), StatusLine(id="totals")
        self._counted: dict[str, set[str]] = {"managed": set(), "due": set(), "unfinished": set()}

    def compose(self) -> ComposeResult:
        if self._services.auto:
            mode = (" AUTO ", f"bold reverse {WARNING}")
        else:
            mode = (" READ-ONLY ", "bold reverse") if self._services.keeper.read_only else ("manual", MUTED)
        with Horizontal(id="identity"):
            yield Static(content(("keeper-tui", f"bold {CALM}"), "  ", mode), id="name")
            yield self._gateway
        with Horizontal(id="tabs"):
            for number, tab in enumerate(TABS, 1):
                yield TabLabel(f"{number} {tab.title()}", name=tab)
            yield self._totals

    def mark_tab(self, tab: str) -> None:
        for label in self.query(TabLabel):
            label.set_class(label.name == tab, "-current")

    def show_link(self) -> None:
        monitor, keeper = self._services.monitor, self._services.keeper
        connection = keeper.gateway.connection
        name = keeper.config.file.gateway.name or connection.endpoint.url
        version = f" · OpenClaw {connection.hello.version}" if connection.hello else ""
        words, style = _LINKS[monitor.link]
        if monitor.current_until is not None:
            words += f", data {duration(keeper.clock() - monitor.current_until)} old"
        self._gateway.show(content((words, style), "  ", (safe_line(name), BOLD), (version, MUTED)))

    def count(self, changed: set[str]) -> None:
        sessions = self._services.monitor.sessions
        for key in changed:
            one = sessions.get(key)
            stopped = bool(one and one.unfinished) and key not in self._services.under_way
            holds = (one.rules.managed, is_due(one), stopped) if one else (False, False, False)
            for keys, belongs in zip(self._counted.values(), holds, strict=True):
                (keys.add if belongs else keys.discard)(key)
        spans: list[Span] = [(plural(len(sessions), "session"), MUTED)] if sessions else []
        for name, keys in self._counted.items():
            if keys:
                spans += [(" · ", MUTED), (f"{len(keys):,} {name}", MUTED if name == "managed" else ALARM)]
        self._totals.show(content(*spans))
