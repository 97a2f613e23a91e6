"""The Cost tab, with the Gateway's prices and the selected session's model calls."""

from collections.abc import Iterator
from functools import partial

from textual import on, work
from textual.containers import Vertical

from keeper_core.actions.choices import effect_on
from keeper_core.advice.thresholds import lowest_threshold
from keeper_core.base.errors import KeeperError
from keeper_core.policy.assessment import Assessment
from keeper_tui.dashboard.cost.panel import CostPanel
from keeper_tui.dashboard.dialogs.confirm import ConfirmScreen
from keeper_tui.dashboard.fleet import Fleet, row_name
from keeper_tui.dashboard.widgets.facts import Fact
from keeper_tui.dashboard.widgets.spans import ALARM, BOLD, MUTED, WARNING, Line, line
from keeper_tui.dashboard.widgets.toasts import toast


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
    async def _read_history(self, assessment: Assessment) -> None:
        try:
            await self._fleet.of(assessment).fetch_history(assessment)
        except KeeperError as error:
            toast(self.app, f"No usage: {assessment.title}", str(error), "warning")
        else:
            self._offer(assessment)

    def _offer(self, assessment: Assessment) -> None:
        services, row = self._fleet.of(assessment), row_name(assessment.gateway, assessment.key)
        if row in self._replaced or self._chosen(row):
            self.panel.applied_to.add(row)
        title, history = services.title_of(assessment.key), services.history(assessment.key)
        self.panel.set_session(row, title, assessment.session.model, history, assessment.limits.rollover)

    def _chosen(self, row: str) -> int | None:
        services, key = self._fleet.place(row)
        choices = services.keeper.config.choices.get(key)
        return choices.rollover_tokens if choices else None

    @on(CostPanel.ApplyThreshold)
    def _ask(self, event: CostPanel.ApplyThreshold) -> None:
        if assessment := self._fleet.now(event.key):
            try:
                dialog = ConfirmScreen(
                    f"Threshold: {assessment.title}",
                    list(self._consequences(assessment, event.rollover_tokens)),
                )
            except KeeperError as error:
                toast(self.app, f"Not saved: {assessment.title}", str(error), "error")
                return
            self.app.push_screen(dialog, partial(self._apply, event.key, event.rollover_tokens))

    def _consequences(self, assessment: Assessment, tokens: int) -> Iterator[Fact]:
        yield "Now", line(f"{assessment.limits.rollover:,} tokens", (f" ({assessment.limits.why})", MUTED))
        yield "New", line((f"{tokens:,} tokens", BOLD))
        yield "Effect", self._effect(assessment, tokens)
        lowest = lowest_threshold(self.panel.scenario.workload.post_rollover_prompt_tokens)
        if tokens < lowest:
            yield "Warning", line((f"under {lowest:,}, the agent keeps losing its context", WARNING))
        if assessment.rules.economy:
            yield "Economy", line("is on, and keeps to its own threshold where that is lower")
        yield "Way back", line("u on this tab takes the threshold back")

    def _effect(self, assessment: Assessment, tokens: int) -> Line:
        effect = effect_on(self._fleet.of(assessment).keeper, assessment, rollover_tokens=tokens)
        if (assessment.count.tokens or 0) < tokens:
            return line(f"no rollover from this yet: its size is {assessment.count}")
        due = f"at {assessment.count} tokens it is due at once"
        if not assessment.rules.managed:
            return line(f"{due}, but it is not managed, so no rollover starts")
        if not (effect.starts_rollover or assessment.is_about_to_roll_over):
            return line(f"{due}, but no rollover starts yet")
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
        """Go back to the threshold before; after a restart of the dashboard, to the config's."""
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
        if assessment := services.monitor.sessions.get(key):
            toast(self.app, f"{headline}: {title}", f"It is due at {assessment.limits.rollover:,} tokens.")
        return True
