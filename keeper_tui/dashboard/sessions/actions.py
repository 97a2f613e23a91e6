"""The keys that act on a session, for every view that has one selected."""

from functools import partial
from typing import ClassVar

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.screen import ModalScreen
from textual.widgets import OptionList

from keeper_core.actions.choices import effect_on
from keeper_core.actions.rollovers import checkpoint
from keeper_core.base.errors import KeeperError
from keeper_core.base.text import local_time
from keeper_core.policy.assessment import Assessment
from keeper_tui.dashboard.dialogs.compact import CompactScreen
from keeper_tui.dashboard.dialogs.confirm import ConfirmScreen
from keeper_tui.dashboard.dialogs.preview import PreviewScreen
from keeper_tui.dashboard.dialogs.resume import ResumeScreen
from keeper_tui.dashboard.dialogs.search import SearchScreen
from keeper_tui.dashboard.dialogs.undo import UndoScreen
from keeper_tui.dashboard.dialogs.unfinished import UnfinishedScreen
from keeper_tui.dashboard.fleet import Fleet
from keeper_tui.dashboard.services import ACTING
from keeper_tui.dashboard.sessions.context_screen import ContextScreen
from keeper_tui.dashboard.widgets.spans import content, line, safe_line
from keeper_tui.dashboard.widgets.toasts import toast, toast_outcome

_ACTIONS = ("roll_over", "compact", "undo", "explain_undo", "resume", "checkpoint", "manage", "snooze")
_SNOOZES = {"1 hour": 3_600, "4 hours": 14_400, "1 day": 86_400, "1 week": 604_800}


class Choices(OptionList):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("j", "cursor_down", show=False),
        Binding("k", "cursor_up", show=False),
    ]


class SnoozeScreen(ModalScreen[float]):
    """Asks for how long, and gives the seconds: 0 ends a snooze, and None changes nothing."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss", show=False)]

    def __init__(self, session_title: str, *, snoozed: bool) -> None:
        super().__init__()
        self._session_title = session_title
        self._snoozes = {"Wake it now": 0, **_SNOOZES} if snoozed else _SNOOZES

    def compose(self) -> ComposeResult:
        choices = Choices(*self._snoozes, classes="dialog")
        choices.border_title = content(f"Snooze: {safe_line(self._session_title)}")
        choices.border_subtitle = "Enter chooses · Esc cancels"
        yield choices

    @on(OptionList.OptionSelected)
    def _choose(self, event: OptionList.OptionSelected) -> None:
        self.dismiss(list(self._snoozes.values())[event.option_index])


class SessionActions(Vertical):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("o", "roll_over", "Roll over", tooltip="Preview the session's rollover, then confirm it"),
        Binding("x", "compact", "Compact", tooltip="Replace its older context by the note, after a preview"),
        Binding("u", "undo", "Undo", tooltip="Bring the previous generation back"),
        Binding("u", "explain_undo", show=False),
        Binding("h", "resume", "Resume", show=False, tooltip="Hand over a note after a reset by OpenClaw"),
        Binding("c", "checkpoint", "Checkpoint", show=False, tooltip="Archive it, and change nothing"),
        Binding("a", "manage", "Manage", tooltip="Let the keeper roll it over by itself, or stop that"),
        Binding("f", "search", "Search", tooltip="Ask what was said, in it or in any session"),
        Binding("p", "context", "Prompt", tooltip="What fills its context, and what each part costs"),
        Binding("z", "snooze", "Snooze", show=False, tooltip="Keep the keeper off it for a while"),
    ]

    def __init__(self, fleet: Fleet, *, id: str | None = None) -> None:  # noqa: A002 - Textual's name
        super().__init__(id=id)
        self.fleet = fleet

    @property
    def selected(self) -> Assessment | None:
        raise NotImplementedError

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "undo" and not (self.selected and self.selected.can_be_undone):
            return False
        return action not in _ACTIONS or not self.fleet.first.keeper.read_only

    def action_roll_over(self) -> None:
        if assessment := self._free_session():
            self.app.push_screen(
                (UnfinishedScreen if assessment.unfinished else PreviewScreen)(
                    self.fleet.of(assessment), assessment.key
                )
            )

    def action_compact(self) -> None:
        if assessment := self._free_session():
            self.app.push_screen(CompactScreen(self.fleet.of(assessment), assessment.key))

    def action_search(self) -> None:
        if assessment := self.selected:
            self.app.push_screen(SearchScreen(self.fleet.of(assessment), assessment.key))

    def action_context(self) -> None:
        if assessment := self.selected:
            self.app.push_screen(ContextScreen(self.fleet.of(assessment), assessment.key))

    def action_undo(self) -> None:
        if assessment := self._free_session():
            self.app.push_screen(UndoScreen(self.fleet.of(assessment), assessment.key))

    action_explain_undo = action_undo  # the footer does not offer it, and the dialog says why not

    def action_resume(self) -> None:
        if assessment := self._free_session():
            self.app.push_screen(ResumeScreen(self.fleet.of(assessment), assessment.key))

    def action_checkpoint(self) -> None:
        app = self.app

        async def make(assessment: Assessment) -> None:
            services, key = self.fleet.of(assessment), assessment.key
            outcome = await services.perform(key, checkpoint(services.keeper, key, services.report))
            toast_outcome(app, assessment.title, outcome)

        if assessment := self._free_session():
            app.run_worker(make(assessment), group=ACTING)

    def action_manage(self) -> None:
        if (assessment := self.selected) is None:
            return
        if assessment.rules.held:
            self._choose(assessment, "Released", "The keeper may roll it over again.", held=None)
        elif assessment.rules.managed:
            self._choose(assessment, "Not managed", "It is rolled over only by hand.", managed=False)
        else:
            self._choose(
                assessment, "Managed", "A running keeper rolls it over when it is due.", managed=True
            )

    def action_snooze(self) -> None:
        if (assessment := self.selected) is None:
            return
        if assessment.rules.managed:
            snoozed = assessment.rules.snoozed_until > self.fleet.of(assessment).keeper.clock()
            self.app.push_screen(
                SnoozeScreen(assessment.title, snoozed=snoozed), partial(self._snooze, assessment)
            )
        else:
            toast(
                self.app,
                f"Nothing to snooze: {assessment.title}",
                "It is not managed, so the keeper leaves it alone.",
            )

    def _snooze(self, assessment: Assessment, seconds: float | None) -> None:
        if seconds:
            until = self.fleet.of(assessment).keeper.clock() + seconds
            self._choose(
                assessment,
                "Snoozed",
                f"The keeper leaves it alone until {local_time(until)}.",
                snoozed_until=until,
            )
        elif seconds == 0:
            self._choose(assessment, "Awake", "The keeper may roll it over again.", snoozed_until=None)

    def _choose(self, assessment: Assessment, headline: str, text: str, **choices: object) -> None:
        """Save choices for a session, after asking if they would start a rollover."""
        services = self.fleet.of(assessment)

        def save(confirmed: bool | None) -> None:
            try:
                if confirmed:
                    services.choose(assessment.key, **choices)
                    toast(self.app, f"{headline}: {assessment.title}", text)
            except KeeperError as error:
                toast(self.app, f"Not saved: {assessment.title}", str(error), "error")

        if effect_on(services.keeper, assessment, **choices).starts_rollover:
            due = f"at {assessment.count} tokens it is due. A running keeper rolls it over as soon as it is idle."
            self.app.push_screen(ConfirmScreen(assessment.title, [("Effect", line(due))]), save)
        else:
            save(confirmed=True)

    def _free_session(self) -> Assessment | None:
        assessment = self.selected
        if assessment and self.fleet.of(assessment).is_busy_with(assessment):
            toast(self.app, f"Not now: {assessment.title}", "A keeper is already working on it.", "warning")
            return None
        return assessment
