"""The dialog for a rollover that stopped midway: finish it, or abandon it."""

from collections.abc import Iterator
from typing import ClassVar

from textual.binding import Binding, BindingType

from keeper_core.actions.rollovers import roll_over
from keeper_core.base.errors import KeeperError
from keeper_core.base.text import local_time
from keeper_core.rollover.outcome import Outcome
from keeper_core.rollover.recovery import abandon
from keeper_tui.dashboard.dialogs.operation import OperationScreen, Stage
from keeper_tui.dashboard.widgets.facts import Fact
from keeper_tui.dashboard.widgets.spans import ALARM, line, safe_line

_FINISHING = (
    "asks the Gateway whether the cutover happened. If it did, the settings are restored and the note is "
    "handed over, once. If not, the rollover starts again."
)
_ABANDONING = "closes it and keeps its files. If the cutover happened, the agent gets no note."


class UnfinishedScreen(OperationScreen):
    VERB = "Finish"
    BINDINGS: ClassVar[list[BindingType]] = [Binding("X", "abandon", show=False)]

    def keys(self) -> dict[str, str]:
        return {"X": "abandon"} if self.stage is Stage.ASKING else {}

    def on_mount(self) -> None:
        self.banner.say("An earlier rollover of this session is unfinished.", severity="warning")
        self.facts.show(
            [*self._what_happened(), ("Finish", line(_FINISHING)), ("Abandon", line(_ABANDONING))]
        )
        self.enter(Stage.ASKING)

    def _what_happened(self) -> Iterator[Fact]:
        try:
            intent = self.services.keeper.journal.intent(self.key)
        except (KeeperError, OSError) as error:
            yield "Journal", line((safe_line(str(error)), ALARM))
            return
        if intent:
            yield (
                "Began",
                line(f"{local_time(intent.started_at)}, by {intent.method}: {safe_line(intent.reason)}"),
            )
            cause = intent.error or "The keeper that began it was interrupted."
            yield "Stopped", line((safe_line(cause), ALARM))

    async def operate(self) -> Outcome:
        keeper = self.services.keeper
        if not keeper.journal.is_unfinished(self.key):  # it would begin a new rollover, unseen
            return Outcome(self.key, "none", "another keeper has closed it meanwhile")
        return (await roll_over(keeper, self.key, on_progress=self.report)).outcome

    def action_abandon(self) -> None:
        if self.stage is not Stage.ASKING:
            return
        keeper = self.services.keeper
        try:
            abandon(keeper.journal, self.key, keeper.clock())
        except (KeeperError, OSError) as error:
            self.banner.say("Not abandoned:", str(error), "error")
            return
        self.services.finish(self.key)
        self.banner.say("Abandoned.", "Its archive and its note are kept, on the History tab.", "success")
        self.facts.show(())
        self.enter(Stage.ENDED)
