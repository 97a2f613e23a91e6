"""The dialog that asks before a session is changed, then shows each step and the outcome."""

from collections.abc import Awaitable, Iterator
from enum import Enum, auto
from typing import ClassVar

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.screen import ModalScreen
from textual.widget import Widget
from textual.widgets import Button, Static

from keeper_core.base.cautions import concerns
from keeper_core.base.progress import Operation, Progress, Step
from keeper_core.rollover.outcome import Outcome
from keeper_tui.dashboard.services import ACTING, Services
from keeper_tui.dashboard.widgets.banner import Banner
from keeper_tui.dashboard.widgets.facts import Fact, Facts
from keeper_tui.dashboard.widgets.spans import CALM, MUTED, content, line, safe_line, sentence, short_path
from keeper_tui.dashboard.widgets.steps import check_results, step_facts
from keeper_tui.dashboard.widgets.toasts import HEADLINES, severity_of, toast_outcome


class Stage(Enum):
    PREPARING = auto()
    ASKING = auto()
    OUTDATED = auto()  # what is shown is no longer so, and cannot be confirmed
    ACTING = auto()
    ENDED = auto()


class OperationScreen(ModalScreen[None]):
    """Subclasses call `ask` when they know what to show, and give `operate` for the user's yes."""

    VERB: ClassVar[str]
    OPERATION: ClassVar[Operation] = "rollover"
    AUTO_FOCUS = "#cancel"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("y", "confirm", show=False),
        Binding("escape,n", "dismiss", show=False),
        Binding("q,ctrl+c", "app.quit", show=False),
        Binding("left,right", "app.focus_next", show=False),
        Binding("down,j", "scroll_text(1)", show=False),
        Binding("up,k", "scroll_text(-1)", show=False),
        Binding("pagedown,space", "scroll_text(15)", show=False),
        Binding("pageup", "scroll_text(-15)", show=False),
        Binding("home,g", "scroll_text(-1000000)", show=False),
        Binding("end,G", "scroll_text(1000000)", show=False),
    ]

    def __init__(self, services: Services, key: str) -> None:
        super().__init__()
        self.services, self.key, self.session_title = services, key, services.title_of(key)
        self.stage = Stage.PREPARING
        self.reported: dict[Step, Progress] = {}
        self.banner, self.facts = Banner(), Facts()
        self._keys = Static(id="keys")
        self._cancel = Button("Cancel", id="cancel", compact=True)
        self._confirm = Button(id="confirm", variant="primary", compact=True)

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as dialog:
            dialog.border_title = content(f"{self.VERB}: {safe_line(self.session_title)}")
            yield self.banner
            yield VerticalScroll(self.facts, *self.beside_facts(), id="body", can_focus=False)
            yield Horizontal(self._keys, self._cancel, self._confirm, id="buttons")

    def beside_facts(self) -> list[Widget]:
        return []

    def keys(self) -> dict[str, str]:
        """The other keys that work at this stage, and what each does."""
        return {}

    def operate(self) -> Awaitable[Outcome]:
        raise NotImplementedError

    def enter(self, stage: Stage) -> None:
        self.stage = stage
        self.set_class(stage in (Stage.ASKING, Stage.OUTDATED), "-asking")
        way_out = {Stage.ACTING: "Hide", Stage.ENDED: "Close"}.get(stage, "Cancel")
        self._cancel.label = f"{way_out} (Esc)"
        self._cancel.refresh(layout=True)  # a button keeps its old label's width otherwise
        self._confirm.label = f"{self.VERB} (y)"
        self._confirm.display = stage is Stage.ASKING
        hints = (((key, f"bold {CALM}"), (f" {what}  ", MUTED)) for key, what in self.keys().items())
        self._keys.update(content(*(span for hint in hints for span in hint)))
        self.set_focus(self._cancel)

    def report(self, progress: Progress) -> None:
        self.services.report(progress)
        self.reported[progress.step] = progress
        if self.is_attached:
            self.facts.show(step_facts(self.OPERATION, self.reported))

    def end(self, outcome: Outcome) -> None:
        severity = severity_of(outcome)
        text = " ".join([self.explain(outcome), *map(sentence, concerns(outcome.warnings))])
        self.banner.say(f"{HEADLINES[outcome.action]}.", text, severity.replace("information", "success"))
        steps = step_facts(self.OPERATION, self.reported, with_rest=bool(outcome.error))
        self.facts.show([*steps, *self._aftermath(outcome)])
        self.enter(Stage.ENDED)

    def explain(self, outcome: Outcome) -> str:
        if outcome.action == "rollover":
            way_back = " Undo (u) brings the old one back." if outcome.can_be_undone else ""
            return f"The agent has its note, and carries on in a fresh generation.{way_back}"
        return sentence(outcome.reason) + (
            " The session is untouched." if outcome.action == "deferred" else ""
        )

    def _aftermath(self, outcome: Outcome) -> Iterator[Fact]:
        if not all(check.passed for check in outcome.checks):
            yield from (("", ()), ("Checks", check_results(outcome.checks)))
        if outcome.archive:
            path = short_path(outcome.archive.transcript, self.services.keeper.config)
            yield from (("", ()), ("Archive", line(path)), ("SHA-256", line((outcome.archive.sha256, MUTED))))

    @on(Button.Pressed, "#confirm")
    def action_confirm(self) -> None:
        if self.stage is Stage.ASKING:
            self.banner.say()
            self.enter(Stage.ACTING)
            self.app.run_worker(self._act(), group=ACTING)  # the app's, so it outlives this dialog

    async def _act(self) -> None:
        app = self.app
        outcome = await self.services.perform(self.key, self.operate())
        if self.is_attached:
            self.end(outcome)
        else:
            toast_outcome(app, self.session_title, outcome)

    @on(Button.Pressed, "#cancel")
    def _close(self) -> None:
        self.dismiss()

    def action_scroll_text(self, lines: int) -> None:
        for area in self.query(VerticalScroll):
            area.scroll_relative(y=lines, animate=False)
