"""The dashboard: it starts the monitors, shows the main screen, and ends in good order."""

from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import ClassVar, Literal

from textual.app import App, SystemCommand
from textual.binding import Binding, BindingType
from textual.notifications import Notification
from textual.screen import Screen
from textual.theme import Theme
from textual.widgets._toast import ToastRack
from textual.worker import WorkerCancelled, WorkerFailed

from keeper_core.base.errors import KeeperError
from keeper_core.bill.budget import Alert
from keeper_core.keeper import Keeper
from keeper_core.rollover.outcome import Result
from keeper_core.watch.brake import Brake
from keeper_core.watch.external_changes import ExternalChanges
from keeper_core.watch.watcher import Watcher
from keeper_tui.dashboard.fleet import Fleet
from keeper_tui.dashboard.help import HelpScreen
from keeper_tui.dashboard.main import MainScreen
from keeper_tui.dashboard.services import ACTING, Services
from keeper_tui.dashboard.widgets.toasts import crowded_out, toast, toast_outcome

_PACKAGE = Path(__file__).parent
# The cost panel's widgets load their own.
_SCREEN_SHEETS = sorted(
    path for path in _PACKAGE.rglob("*.tcss") if path.stem != "app" and path.parent.name != "cost"
)


class KeeperApp(App[Literal["demo", "init"]]):
    """The dashboard. It returns "demo" or "init" if the user leaves it for the demo or for the set-up."""

    TITLE = "keeper-tui"
    # All at once: a sheet that is added later makes Textual restyle the whole app.
    CSS_PATH = [_PACKAGE / "app.tcss", *_SCREEN_SHEETS]  # noqa: RUF012
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (120, "-wide")]  # noqa: RUF012
    VERTICAL_BREAKPOINTS = [(0, "-short"), (36, "-tall")]  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("question_mark", "help", "Help", tooltip="The keys, and what the signs mean"),
        Binding("q", "quit", "Quit", tooltip="A rollover that is past its cutover hands over first"),
        Binding("ctrl+c", "quit", show=False),
    ]

    def __init__(
        self, keeper: Keeper, *others: Keeper, auto: bool = False, select: str | None = None
    ) -> None:
        super().__init__()
        self.fleet = Fleet([keeper, *others], auto=auto)
        self.services = self.fleet.first
        self._select = select
        self._quitting = False
        self.crash: BaseException | None = None
        if (theme := keeper.config.overrides.theme) in self.available_themes:
            self.theme = theme
        self._saved_theme = self.theme

    def get_default_screen(self) -> MainScreen:
        return MainScreen(self.fleet, self._select)

    def on_mount(self) -> None:
        self.theme_changed_signal.subscribe(self, self._remember_theme)
        for services in self.fleet.all:
            monitor, on_alert = services.monitor, partial(self._tell_alert, services)
            self.run_worker(monitor.run())
            self.run_worker(services.spending.run(monitor.announce))
            if services.auto:
                watcher = Watcher(
                    monitor,
                    partial(self._tell_result, services),
                    services.report,
                    mode="--auto",
                    spending=services.spending,
                    on_alert=on_alert,
                )
                self.run_worker(watcher.run(), group=ACTING)
            else:
                self.run_worker(Brake(monitor, on_alert, may_stop=False).run())
                self.run_worker(ExternalChanges(monitor, services.show_news).run(), group=ACTING)

    async def on_unmount(self) -> None:
        for services in self.fleet.all:
            await services.keeper.close()

    def _handle_exception(self, error: Exception) -> None:
        """Keep a crash for the command line to report.

        Textual would print a traceback with each frame's locals, conversations and secrets among them.
        """
        self.crash = self.crash or (error.error if isinstance(error, WorkerFailed) else error)
        super()._handle_exception(error)
        self._exit_renderables.clear()

    def _refresh_notifications(self) -> None:
        """Keep only the gravest few toasts, and remove the holders that Textual leaves behind the others."""
        for notification in crowded_out(self._notifications):
            del self._notifications[notification]
        for screen in self.screen_stack:
            for rack in screen.query_children(ToastRack):
                for holder in rack.children:
                    if not any(holder.id == rack._toast_id(shown) for shown in self._notifications):
                        holder.remove()
        super()._refresh_notifications()

    def _unnotify(self, notification: Notification, refresh: bool = True) -> None:
        """Always refresh, so that the rack gives its room back when its last toast expires."""
        super()._unnotify(notification, refresh=True)

    def _tell_result(self, services: Services, result: Result) -> None:
        outcome, title = result.outcome, services.title_of(result.outcome.key)
        if outcome.action not in ("none", "deferred") or outcome.warnings:
            services.finish(outcome.key)
            toast_outcome(self, title, outcome)
        elif outcome.action == "none" and outcome.error:  # a webhook that failed
            toast(self, title, outcome.reason, "warning")

    def _tell_alert(self, services: Services, alert: Alert) -> None:
        main = self.screen_stack[0]
        assert isinstance(main, MainScreen)
        main.tell(services, alert)

    def _remember_theme(self, theme: Theme) -> None:
        if theme.name != self._saved_theme:
            keeper, self._saved_theme = self.services.keeper, theme.name
            try:
                keeper.reconfigure(keeper.config.with_theme(theme.name))
            except KeeperError as error:
                toast(self, "The theme was not saved", str(error), "error")

    def get_system_commands(self, screen: Screen[object]) -> Iterable[SystemCommand]:
        """The palette offers whatever a key would do here."""
        offered = {
            binding.description: (node, binding)
            for node, binding, enabled, _ in screen.active_bindings.values()
            if enabled and binding.tooltip and binding.description and not binding.system
        }
        for name, (node, binding) in offered.items():
            hint = f"{binding.tooltip} ({self.get_key_display(binding)})"
            yield SystemCommand(name, hint, partial(self.run_action, binding.action, node))
        yield SystemCommand("Theme", "Change the colours, and remember them", self.action_change_theme)

    def action_help(self) -> None:
        self.push_screen(HelpScreen(read_only=self.services.keeper.read_only))

    async def action_quit(self) -> None:
        if not self._quitting:
            self._quitting = True
            self.run_worker(self._wind_down())

    async def _wind_down(self) -> None:
        """Cancelled before its cutover, a rollover leaves the session alone. After it, it hands over first."""
        if any(services.under_way for services in self.fleet.all):
            toast(self, "Quitting", "Waiting for the step that is under way.")
        for worker in self.workers.cancel_group(self, ACTING):
            with suppress(WorkerCancelled):
                await worker.wait()
        self.exit()
