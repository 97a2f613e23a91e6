"""The Cost tab, with the Gateway's prices and the selected session's requests."""

from collections.abc import Iterator
from functools import partial
from typing import ClassVar

from textual import on, work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.screen import ModalScreen
from textual.widgets import Button, Static

from keeper_core.base.errors import KeeperError
from keeper_core.cost.advice import lowest_threshold
from keeper_core.policy.assessment import Assessment
from keeper_tui.cost import CostPanel
from keeper_tui.fleet import Fleet, row_name
from keeper_tui.widgets.facts import Fact, Facts
from keeper_tui.widgets.spans import ALARM, BOLD, MUTED, WARNING, Line, content, line, safe_line
from keeper_tui.widgets.toasts import toast


class ThresholdScreen(ModalScreen[bool]):
    """Asks before a session gets another threshold."""

    AUTO_FOCUS = "#cancel"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y", "dismiss(True)", show=False),
        Binding("escape,n", "dismiss(False)", show=False),
        Binding("left,right", "app.focus_next", show=False),
    ]

    def __init__(self, session_title: str, facts: list[Fact]) -> None:
        super().__init__()
        self._session_title, self._facts = session_title, facts

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as dialog:
            dialog.border_title = content(f"Threshold: {safe_line(self._session_title)}")
            yield Facts(self._facts)
            with Horizontal():
                yield Static()
                yield Button("Cancel (Esc)", id="cancel", compact=True)
                yield Button("Apply (y)", id="confirm", variant="primary", compact=True)

    @on(Button.Pressed)
    def _answer(self, event: Button.Pressed) -> None:
        self.dismiss(event.button.id == "confirm")


class CostTab(Vertical):
    """The panel knows a session by its row."""

    def __init__(self, fleet: Fleet) -> None:
        super().__init__(id="cost")
        self._fleet = fleet
        self._replaced: dict[str, int | None] = {}  # each session's own choice before the last one made here
        self.panel = CostPanel(fleet.first.keeper.read_only)

    async def enter(self, selected: Assessment | None) -> None:
        self.panel.set_prices((self._fleet.of(selected) if selected else self._fleet.first).keeper.prices)
        if selected:
            self._offer(selected)  # at once, so that no key can act on the session that was offered before
            self._read_history(selected)
        if not self.panel.is_attached:  # its many widgets would slow every start
            await self.mount(self.panel)
        self.panel.focus()

    @work(exclusive=True)
    async def _read_history(self, one: Assessment) -> None:
        try:
            await self._fleet.of(one).fetch_history(one)
        except KeeperError as error:
            toast(self.app, f"No usage: {one.title}", str(error), "warning")
        else:
            self._offer(one)

    def _offer(self, one: Assessment) -> None:
        services, row = self._fleet.of(one), row_name(one.gateway, one.key)
        if row in self._replaced or self._chosen(row):
            self.panel.applied_to.add(row)
        title, history = services.title_of(one.key), services.history(one.key)
        self.panel.set_session(row, title, one.session.model, history, one.limits.rollover)

    def _chosen(self, row: str) -> int | None:
        services, key = self._fleet.place(row)
        choices = services.keeper.config.choices.get(key)
        return choices.rollover_tokens if choices else None

    @on(CostPanel.ApplyThreshold)
    def _ask(self, event: CostPanel.ApplyThreshold) -> None:
        if one := self._fleet.now(event.key):
            dialog = ThresholdScreen(one.title, list(self._consequences(one, event.rollover_tokens)))
            self.app.push_screen(dialog, partial(self._apply, event.key, event.rollover_tokens))

    def _consequences(self, one: Assessment, tokens: int) -> Iterator[Fact]:
        yield "Now", line(f"{one.limits.rollover:,} tokens", (f" ({one.limits.why})", MUTED))
        yield "New", line((f"{tokens:,} tokens", BOLD))
        yield "Effect", self._effect(one, tokens)
        if tokens < (lowest := lowest_threshold(self.panel.scenario.workload.post_rollover_prompt_tokens)):
            yield "Warning", line((f"under {lowest:,}, the agent keeps losing its context", WARNING))
        if one.rules.economy:
            yield "Economy", line("is on, and keeps to its own threshold where that is lower")
        yield "Way back", line("u on this tab takes the threshold back")

    def _effect(self, one: Assessment, tokens: int) -> Line:
        if (one.count.tokens or 0) < tokens:
            return line(f"no rollover from this yet: its size is {one.count}")
        due = f"at {one.count} tokens it is due at once"
        if not one.rules.managed:
            return line(f"{due}, but it is not managed, so no rollover starts")
        who = "This dashboard" if self._fleet.first.auto else "Any running --watch or --run-once"
        return line((f"{due}. {who} starts a rollover now, or as soon as it is idle.", f"bold {ALARM}"))

    def _apply(self, key: str, tokens: int, confirmed: bool | None) -> None:
        before = self._chosen(key)
        if confirmed and self._choose(key, tokens, "Threshold set"):
            self._replaced[key] = before
            self.panel.applied_to.add(key)
            self.panel.refresh_bindings()

    @on(CostPanel.TakeBack)
    def _take_back(self, event: CostPanel.TakeBack) -> None:
        """To the one before it; after a restart of the dashboard, to the config's."""
        if self._choose(event.key, self._replaced.pop(event.key, None), "Threshold taken back"):
            if not self._chosen(event.key):
                self.panel.applied_to.discard(event.key)
            self.panel.refresh_bindings()

    def _choose(self, row: str, tokens: int | None, headline: str) -> bool:
        services, key = self._fleet.place(row)
        title = services.title_of(key)
        try:
            services.choose(key, rollover_tokens=tokens)
        except KeeperError as error:
            toast(self.app, f"Not saved: {title}", str(error), "error")
            return False
        if one := services.monitor.sessions.get(key):
            toast(self.app, f"{headline}: {title}", f"It is due at {one.limits.rollover:,} tokens.")
        return True
