"""A compaction's preview: what the agent keeps, and the note that stands for the rest."""

from contextlib import suppress

from textual.containers import VerticalScroll
from textual.widget import Widget
from textual.widgets import Static

from keeper_core.actions.compactions import compact, preview_compaction
from keeper_core.base.errors import KeeperError
from keeper_core.rollover.compaction_plan import CompactionPlan
from keeper_core.rollover.outcome import Outcome
from keeper_tui.dashboard.dialogs.operation import OperationScreen, Stage
from keeper_tui.dashboard.services import Services
from keeper_tui.dashboard.widgets.note_text import as_conversation
from keeper_tui.dashboard.widgets.outlook import Outlook
from keeper_tui.dashboard.widgets.plan_facts import compaction_facts


class CompactScreen(OperationScreen):
    VERB = "Compact"
    OPERATION = "compaction"

    def __init__(self, services: Services, key: str) -> None:
        super().__init__(services, key)
        self._plan: CompactionPlan | None = None
        self._note = Static()

    def beside_facts(self) -> list[Widget]:
        panel = VerticalScroll(self._note, id="note", classes="panel", can_focus=False)
        panel.border_title = "The note"
        return [panel]

    def keys(self) -> dict[str, str]:
        return {"↑↓": "scroll"} if self.stage is Stage.ASKING else {}

    def on_mount(self) -> None:
        self.banner.say("Preparing the preview.", "The session is not touched.")
        self.enter(Stage.PREPARING)
        self.run_worker(self._prepare())

    async def _prepare(self) -> None:
        services = self.services
        if assessment := services.monitor.sessions.get(self.key):
            with suppress(KeeperError):  # typical figures stand in
                await services.fetch_history(assessment)
        plan = await services.perform(self.key, preview_compaction(services.keeper, self.key, self.report))
        if isinstance(plan, Outcome):
            self.end(plan)
            return
        self._plan = plan
        outlook = Outlook(
            assessment or services.keeper.assess(plan.status.session), services.history(self.key)
        )
        self.banner.say()
        self.facts.show(compaction_facts(plan, outlook))
        self._note.update(as_conversation(plan.note.text))
        self.enter(Stage.ASKING)

    async def operate(self) -> Outcome:
        return (
            await compact(self.services.keeper, self.key, plan=self._plan, on_progress=self.report)
        ).outcome

    def explain(self, outcome: Outcome) -> str:
        if outcome.action == "compact":
            return "The agent has its note and the newest turns, and recall finds the rest."
        return super().explain(outcome)
