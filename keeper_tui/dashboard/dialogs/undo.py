"""The dialog that brings a session's previous generation back."""

from collections.abc import Awaitable

from keeper_core.actions.rollovers import preview_undo, undo
from keeper_core.base.errors import KeeperError
from keeper_core.base.text import local_time, plural
from keeper_core.rollover.outcome import Outcome
from keeper_tui.dashboard.dialogs.operation import OperationScreen, Stage
from keeper_tui.dashboard.widgets.spans import BOLD, line


class UndoScreen(OperationScreen):
    VERB = "Undo"
    OPERATION = "undo"

    def on_mount(self) -> None:
        self.banner.say("Looking for the previous generation.")
        self.enter(Stage.PREPARING)
        self.run_worker(self._prepare())

    async def _prepare(self) -> None:
        try:
            made, lost = await preview_undo(self.services.keeper, self.key)
        except KeeperError as error:
            self.banner.say("Cannot undo.", str(error), "warning")
            self.enter(Stage.ENDED)
            return
        extent = f"{local_time(made.created_at)}: {made.extent}"
        goes = "only the note, as nothing has been said since"
        if lost:
            goes = f"the {plural(lost, 'turn')} since. All is archived first, but the agent forgets it."
        self.banner.say()
        self.facts.show(
            [
                ("Comes back", line((f"generation {made.generation}", BOLD), f", as of {extent}")),
                ("Goes", line(goes)),
                ("Afterwards", line("the keeper leaves this session alone until you press a on it")),
            ]
        )
        self.enter(Stage.ASKING)

    def operate(self) -> Awaitable[Outcome]:
        return undo(self.services.keeper, self.key, self.report)
