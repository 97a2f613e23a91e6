"""The Cost tab: sliders on the left, and what they come to on the right."""

from collections import deque
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

from textual import events, on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.message import Message
from textual.widgets import Static

from keeper_core.advice.estimate import Estimate
from keeper_core.advice.history import History
from keeper_core.advice.parameters import PARAMETERS, PRICES, SMOOTH_ONLY, WORKLOAD
from keeper_core.advice.scenario import REFERENCE_PRICING, Scenario
from keeper_core.base.text import one_line
from keeper_core.prices.book import PriceBook, listed_window
from keeper_tui.dashboard.cost import summary
from keeper_tui.dashboard.cost.chart import CurveChart, RunChart
from keeper_tui.dashboard.cost.picker import PresetPicker
from keeper_tui.dashboard.cost.slider import ParameterRow

_REFERENCE, _THIS_SESSION = "Reference", "This session"  # a model's name is in lower case, so none clashes
_ROOMY_WIDTH, _ROOMY_HEIGHT = 110, 41


@dataclass(frozen=True)
class _Session:
    key: str
    title: str
    model: str
    history: History | None
    rollover_tokens: int


class CostPanel(Vertical):
    DEFAULT_CSS = Path(__file__).with_suffix(".tcss").read_text()
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("down,j", "move(1)", "Next slider", show=False),
        Binding("up,k", "move(-1)", "Previous slider", show=False),
        Binding("p", "pick", "Preset"),
        Binding("s", "switch", "Reference", tooltip="The selected session, or the reference scenario"),
        Binding("b", "best", "Best", tooltip="Move the threshold to the advised one"),
        Binding("t", "apply", "Apply", tooltip="Make this the selected session's rollover threshold"),
        Binding("u", "take_back", "Take back", tooltip="Return to the session's threshold from before"),
        Binding(
            "v",
            "other_chart",
            "Chart",
            tooltip="Chart the cost by threshold, the prompt's size, or the cost so far",
        ),
    ]

    @dataclass
    class ApplyThreshold(Message):
        """The user wants this session to roll over at `rollover_tokens`."""

        key: str
        rollover_tokens: int

    @dataclass
    class TakeBack(Message):
        key: str

    def __init__(self, read_only: bool = False) -> None:
        super().__init__()
        self.read_only = read_only
        self.applied_to: set[str] = set()  # sessions with a threshold to take back
        self.scenario = Scenario()
        self.estimate = Estimate.of(self.scenario)
        self._book = PriceBook({}, {})
        self._session: _Session | None = None
        self._fitted_to: _Session | None = None
        self._as_fitted: Scenario | None = None
        self._rows = {name: ParameterRow(parameter) for name, parameter in PARAMETERS.items()}
        self._current = self._rows["rollover_total_tokens"]
        self._charts = deque(["curve", "prompts", "spent"])  # those in front are shown

    def set_prices(self, book: PriceBook) -> None:
        """Used from the next preset on."""
        self._book = book

    def set_session(
        self, key: str, title: str, model: str, history: History | None, rollover_tokens: int
    ) -> None:
        """Open on this session. News of the same one leaves sliders that the user has moved as they are."""
        is_another = self._session is None or self._session.key != key
        self._session = _Session(key, one_line(title or key), model, history, rollover_tokens)
        if is_another or self.scenario is self._as_fitted:
            self._fit(self._session)
        if self.is_mounted:
            self.refresh_bindings()

    def focus(self, scroll_visible: bool = True) -> "CostPanel":
        """Focus goes to the slider that had it last."""
        self._current.track.focus(scroll_visible)
        return self

    def compose(self) -> ComposeResult:
        yield Static(id="headline")
        with Horizontal(id="columns"):
            with Vertical(id="sliders"):
                for name, parameters in (("workload", WORKLOAD), ("prices", PRICES)):
                    yield Static(id=name, classes="heading")
                    yield from (self._rows[parameter.name] for parameter in parameters)
            with Vertical(id="results"):
                yield Static(id="figures")
                yield Static(id="remarks")
                yield CurveChart("Cost by threshold", id="curve")
                yield RunChart("Prompt", id="prompts")
                yield RunChart("Cost so far", id="spent")
        yield Static(id="source")
        yield Static(id="hint", markup=False)

    def on_mount(self) -> None:
        self._show()

    def on_resize(self, event: events.Resize) -> None:
        self.set_class(event.size.width >= _ROOMY_WIDTH, "-wide")
        self.set_class(event.size.height >= _ROOMY_HEIGHT, "-tall")
        self._show_charts()
        self.call_after_refresh(self._show)
        self.refresh_bindings()

    # Recomputing

    def _use(self, scenario: Scenario) -> None:
        self.scenario = scenario
        self.check_idle()

    def on_idle(self) -> None:
        """A drag sends many changes, and only the last of a burst is worked out."""
        if self.is_mounted and self.estimate.scenario is not self.scenario:
            self.estimate = Estimate.of(self.scenario)
            self._show()

    def _show(self) -> None:
        estimate, scenario = self.estimate, self.estimate.scenario
        pricing = scenario.pricing
        for name, value in self.scenario.values.items():
            self._rows[name].show(value)
            self._rows[name].display = not (scenario.history and name in SMOOTH_ONLY)
        if not self._current.display:
            self._current = self._rows["rollover_total_tokens"]
            self.focus()
        whose = self._fitted_to.title if self._fitted_to else "reference"
        self._write("workload", _heading("Replay" if scenario.history else "Workload", whose))
        self._write("prices", _heading("Prices", f"{pricing.unit} per million"))
        self._write("source", Content(one_line(f"{scenario.model or 'Prices'}: {pricing.source}")))
        self._write("headline", summary.headline(estimate, is_in_force=scenario is self._as_fitted))
        self._write("figures", summary.figures(estimate, self.query_one("#results").size.width))
        self._write("remarks", summary.remarks(estimate))
        without, with_keeper = estimate.comparison.without_keeper, estimate.comparison.with_keeper
        tiers = [tier.above for tier in pricing.tiers]
        self.query_one("#prompts", RunChart).show(without.prompts, with_keeper.prompts, tiers)
        self.query_one("#spent", RunChart).show(without.spent, with_keeper.spent)
        in_force = self._fitted_to.rollover_tokens if self._fitted_to else None
        chosen, advised = scenario.workload.rollover_total_tokens, estimate.advice.highest_within_5_percent
        marks = {"chosen": chosen, "in force": in_force, "advised": advised.rollover_total_tokens}
        self.query_one(CurveChart).plot(estimate.curve, {name: at for name, at in marks.items() if at})

    def _write(self, name: str, content: Content) -> None:
        """Laying the screen out again is slow, so it is done only where the height may change."""
        static = self.query_one(f"#{name}", Static)
        before = str(static.content)
        if content.plain != before:
            static.update(
                content, layout=name == "remarks" or content.plain.count("\n") != before.count("\n")
            )
        static.display = bool(content)

    @on(ParameterRow.Changed)
    def _change(self, event: ParameterRow.Changed) -> None:
        event.stop()
        self._use(self.scenario.changed(**{event.parameter.name: event.value}))

    @on(ParameterRow.Hint)
    def _hint(self, event: ParameterRow.Hint) -> None:
        event.stop()
        self._say(event.text, is_error=event.is_error)

    def _say(self, text: str, *, is_error: bool = False) -> None:
        self.query_one("#hint").set_class(is_error, "-error")
        self._write("hint", Content(one_line(text)))

    def on_descendant_focus(self, event: events.DescendantFocus) -> None:
        if isinstance(event.widget.parent, ParameterRow):
            self._current = event.widget.parent

    # Actions

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        unavailable = {
            "apply": self.read_only,
            "take_back": self.read_only or not (self._session and self._session.key in self.applied_to),
        }
        return not unavailable.get(action)

    def action_move(self, step: int) -> None:
        rows = [row for row in self._rows.values() if row.display]
        self._current = rows[(rows.index(self._current) + step) % len(rows)]
        self.screen.set_focus(self._current.track)

    def action_other_chart(self) -> None:
        self._charts.rotate(-1)
        self._show_charts()

    def _show_charts(self) -> None:
        for place, name in enumerate(self._charts):
            self.query_one(f"#{name}").display = place <= self.has_class("-tall")

    def action_pick(self) -> None:
        presets = {_REFERENCE: "Reference scenario"}
        if self._session:
            presets[_THIS_SESSION] = f"This session: {self._session.title}"
        self.app.push_screen(PresetPicker(self._book, presets), self._picked)

    def _picked(self, choice: str | None) -> None:
        if choice == _REFERENCE:
            self._fitted_to = None
            self._use(Scenario())
        elif choice == _THIS_SESSION:
            self._fit(self._selected_session())
        elif choice:
            self._use_prices_of(choice)

    def _use_prices_of(self, model: str) -> None:
        pricing = self._book.lookup(model)
        if pricing is None:
            return
        notes = self.scenario.notes[-1:] if self.scenario.is_session else ()
        scenario = replace(
            self.scenario,
            listed=pricing,
            model=model,
            window=listed_window(model),
            is_other_model=True,
            notes=notes,
            price_changes={},
        )
        self._use(scenario)

    def action_switch(self) -> None:
        self._picked(_REFERENCE if self._fitted_to else _THIS_SESSION)

    def _fit(self, session: _Session | None) -> None:
        if session:
            self._fitted_to, self._as_fitted = session, _scenario_of(session, self._book)
            self._use(self._as_fitted)

    def action_best(self) -> None:
        threshold = Estimate.of(self.scenario).advice.highest_within_5_percent.rollover_total_tokens
        if threshold is None:
            self._say("Over this many turns, not rolling over is within 5% of the cheapest.")
        else:
            self._use(self.scenario.changed(rollover_total_tokens=threshold))

    def action_apply(self) -> None:
        if (session := self._selected_session()) is None:
            return
        workload = self.scenario.workload
        if self._fitted_to is None:
            self._say(
                "Not applied: this is the reference's threshold. Press s for the session.", is_error=True
            )
        elif workload.rollover_total_tokens <= workload.post_rollover_prompt_tokens:
            self._say("Not applied: the threshold must be above the restart size.", is_error=True)
        else:
            self.post_message(self.ApplyThreshold(session.key, workload.rollover_total_tokens))

    def action_take_back(self) -> None:
        if self._session:
            self.post_message(self.TakeBack(self._session.key))

    def _selected_session(self) -> _Session | None:
        if self._session is None:
            self._say("Select a session first, on the Sessions tab.", is_error=True)
        return self._session


def _scenario_of(session: _Session, book: PriceBook) -> Scenario:
    history = session.history or History([], book)
    if pricing := history.pricing_of(session.model):
        return Scenario.of_session(history, session.model, pricing, session.rollover_tokens)
    stand_in = replace(REFERENCE_PRICING, source="no price known, so the reference's credits stand in")
    scenario = Scenario.of_session(history, session.model, stand_in, session.rollover_tokens)
    return replace(
        scenario, notes=("No price is known for this model.", *scenario.notes), is_other_model=True
    )


def _heading(title: str, detail: str) -> Content:
    return Content.assemble((title, "bold"), (f" · {one_line(detail)}", summary.MUTED))
