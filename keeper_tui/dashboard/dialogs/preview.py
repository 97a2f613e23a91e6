"""A rollover's preview: all that will happen, and the very note that will be sent."""

from collections.abc import Callable
from contextlib import suppress
from typing import ClassVar

from textual import work
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.widget import Widget
from textual.widgets import Static

from keeper_core.actions.pins import supposing_pin
from keeper_core.actions.rollovers import preview, roll_over
from keeper_core.base.errors import KeeperError
from keeper_core.gateway.sessions import Status
from keeper_core.note import with_pin
from keeper_core.note.conversation import Quote
from keeper_core.rollover.outcome import Outcome
from keeper_core.rollover.pipeline import CHANGED
from keeper_core.rollover.plan import Plan
from keeper_tui.dashboard.dialogs.editor import EditorScreen
from keeper_tui.dashboard.dialogs.forget import ask_to_forget
from keeper_tui.dashboard.dialogs.left_out import LeftOutScreen
from keeper_tui.dashboard.dialogs.operation import OperationScreen, Stage
from keeper_tui.dashboard.services import Services
from keeper_tui.dashboard.widgets.note_text import as_conversation
from keeper_tui.dashboard.widgets.outlook import Outlook
from keeper_tui.dashboard.widgets.plan_facts import plan_facts


class PreviewScreen(OperationScreen):
    VERB = "Roll over"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("e", "edit_note", show=False),
        Binding("f", "left_out", show=False),
        Binding("p", "pin", show=False),
        Binding("m", "drop_model", show=False),
        Binding("r", "prepare", show=False),
    ]

    def __init__(self, services: Services, key: str) -> None:
        super().__init__(services, key)
        self.plan: Plan | None = None
        self._note = Static()
        self._note_panel = VerticalScroll(self._note, id="note", classes="panel", can_focus=False)
        self._may_retry = self._is_stale = False

    def beside_facts(self) -> list[Widget]:
        return [self._note_panel]

    def keys(self) -> dict[str, str]:
        if self.stage is Stage.ASKING and self.plan:
            model = {"m": "keep model" if self.plan.intent.drop_model else "drop model"}
            return {
                "e": "edit",
                "f": "left out",
                "p": "pin",
                **(model if self.plan.intent.settings.model else {}),
                **({} if self.has_class("-narrow") else {"↑↓": "scroll"}),
            }
        if self.stage is Stage.OUTDATED or (self.stage is Stage.ENDED and self._may_retry):
            return {"r": "preview again"}
        return {}

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        key = {"edit_note": "e", "left_out": "f", "pin": "p", "drop_model": "m", "prepare": "r"}.get(action)
        return key is None or key in self.keys()

    def on_mount(self) -> None:
        self.action_prepare()
        self.run_worker(self._watch_session())

    def action_prepare(self) -> None:
        self.reported.clear()
        self.banner.say("Preparing the preview.", "The session is not touched.")
        self.enter(Stage.PREPARING)
        self._prepare()

    @work(group="preparing", exclusive=True)
    async def _prepare(self) -> None:
        earlier = self.plan
        if assessment := self.services.monitor.sessions.get(self.key):
            with suppress(KeeperError):  # typical figures stand in
                await self.services.fetch_history(assessment)
        plan = await self.services.perform(self.key, preview(self.services.keeper, self.key, self.report))
        if isinstance(plan, Outcome):
            self.end(plan)
            return
        if earlier:
            lost = " Your edits were to the old note, and are not in it." if earlier.intent.edited else ""
            self.banner.say("This is a fresh preview.", f"It needs a yes of its own.{lost}")
            plan = plan.dropping_model(earlier.intent.drop_model)
        else:
            self.banner.say()
        self._show(plan)
        self.enter(Stage.ASKING)

    def _show(self, plan: Plan) -> None:
        self.plan, services = plan, self.services
        assessment = services.monitor.sessions.get(self.key) or services.keeper.assess(plan.status.session)
        outlook = Outlook(assessment, services.history(self.key))
        compact = self.has_class("-narrow")
        self.facts.show(plan_facts(plan, outlook, services.keeper.config, compact=compact))
        self._note.update(as_conversation(plan.note.text))
        self._note_panel.border_title = "The note, as you edited it" if plan.intent.edited else "The note"

    # A session that moves on

    async def _watch_session(self) -> None:
        """The pipeline checks again before the cutover. This only tells the user sooner."""
        changes = self.services.monitor.changes()
        while True:
            changed = await changes.next()
            plan = self.plan
            if plan and self.key in changed and self.stage is Stage.ASKING:
                with suppress(KeeperError):
                    status = await self.services.keeper.gateway.status(self.key)
                    still_shown = self.stage is Stage.ASKING and self.plan and self.plan.status is plan.status
                    if still_shown and _gist(status) != _gist(plan.status):
                        self._outdate()

    def _outdate(self) -> None:
        self.banner.say(
            "The session changed after this preview was made.",
            "Nothing was rolled over. Press r for a fresh preview, which needs a new yes.",
            "warning",
        )
        self.enter(Stage.OUTDATED)

    async def operate(self) -> Outcome:
        assert self.plan is not None
        keeper, before = self.services.keeper, self.services.monitor.sessions.get(self.key)
        return (
            await roll_over(keeper, self.key, plan=self.plan, before=before, on_progress=self.report)
        ).outcome

    def end(self, outcome: Outcome) -> None:
        if outcome.error and outcome.error.code == CHANGED and self.plan:
            self._show(self.plan)
            self._outdate()
        else:
            self._may_retry = bool(outcome.error) and not self.services.keeper.journal.is_unfinished(self.key)
            super().end(outcome)

    # The user's changes

    def action_drop_model(self) -> None:
        assert self.plan is not None
        self._show(self.plan.dropping_model(not self.plan.intent.drop_model))
        self.enter(self.stage)

    def action_edit_note(self) -> None:
        assert self.plan is not None
        plan = self.plan
        hint = "Keep the first line: the keeper finds its note by it."
        self.app.push_screen(
            EditorScreen("Edit the note", hint, plan.note.text, lambda text: self._show(plan.with_note(text)))
        )

    def action_left_out(self) -> None:
        assert self.plan is not None
        self.app.push_screen(LeftOutScreen(self.plan.note, self._pin, self._forget), self._compose_again)

    def action_pin(self) -> None:
        hint = "The agent gets it with this note, and every later one. `keeper-tui pin` removes it."
        self.app.push_screen(EditorScreen("Pin a text", hint, "", self._pin), self._compose_again)

    def _pin(self, text: str) -> None:
        """An edited note takes the pin as it stands. Any other is composed again."""
        assert self.plan is not None
        plan, config = self.plan, self.services.keeper.config.reloaded()
        supposing_pin(config, self.key, text)  # raises before the note is touched
        if plan.intent.edited and text.strip() not in config.rules_for(self.key).all_pins:
            plan = plan.with_note(with_pin(plan.note.text, text, plan.budget))
        self.services.pin(self.key, text)
        self._is_stale = not plan.intent.edited
        self._show(plan)

    def _forget(self, said: Quote, then: Callable[[], None]) -> None:
        def forgotten() -> None:
            self._is_stale = True
            then()

        ask_to_forget(self, self.services, self.key, said.ids, said.text, forgotten)

    def _compose_again(self, _: None) -> None:
        if self._is_stale:
            self._is_stale = False
            self.action_prepare()


def _gist(status: Status) -> tuple[object, ...]:
    session = status.session
    settings = session.model, session.thinking, session.fast
    return (
        session.session_id,
        status.newest_id,
        session.running,
        bool(status.queued or status.tasks),
        settings,
    )
