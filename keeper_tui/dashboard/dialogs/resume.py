"""The dialog that hands a note to a session that OpenClaw has reset."""

from collections.abc import Awaitable

from keeper_core.actions.rollovers import resume
from keeper_core.base.errors import KeeperError
from keeper_core.rollover.external_resets import offered
from keeper_core.rollover.outcome import Outcome
from keeper_tui.dashboard.dialogs.operation import OperationScreen, Stage
from keeper_tui.dashboard.widgets.spans import BOLD, line


class ResumeScreen(OperationScreen):
    VERB = "Resume"
    OPERATION = "resume"

    def on_mount(self) -> None:
        try:
            made = offered(self.services.keeper, self.key).manifest
        except KeeperError as error:
            self.banner.say("Cannot resume.", str(error), "warning")
            self.enter(Stage.ENDED)
            return
        self.banner.say("This session was reset outside the keeper, so the agent has no note.")
        source = line("a note from ", (f"generation {made.generation}", BOLD), f": {made.extent}")
        stays = line("all that was said since the reset")
        self.facts.show(
            [("Sends", source), ("Stays", stays), ("Costs", line("one call to the session's model"))]
        )
        self.enter(Stage.ASKING)

    def explain(self, outcome: Outcome) -> str:
        return "The agent has its note." if outcome.action == "resume" else super().explain(outcome)

    def operate(self) -> Awaitable[Outcome]:
        return resume(self.services.keeper, self.key, self.report)
