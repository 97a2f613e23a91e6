"""One parameter on one line: its label, a slider, and an exact value that can be typed over."""

from bisect import bisect_left
from dataclasses import dataclass
from typing import ClassVar

from rich.text import Text
from textual import events, on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.message import Message
from textual.widgets import Input, Static
from textual_slider import Slider

from keeper_core.advice.parameters import Parameter, Quantity

_LEAP = 10
# Steps widen as values grow, so one short track serves both 0.05 and 750.
_ONE_DECADE = [*range(10, 30), *range(30, 100, 5)]
_STOPS: dict[Quantity, list[float]] = {
    "turns": [*range(1, 100), *range(100, 1_001, 10)],
    "tokens": [1_000 * k for k in (*range(0, 300, 5), *range(300, 600, 10), *range(600, 2_001, 50))],
    "percent": [*range(101)],
    "rate": [0, *(digits * 10**decade / 1_000 for decade in range(6) for digits in _ONE_DECADE)],
    "multiplier": [tenths / 10 for tenths in range(10, 51)],
}
_SMALL_TOKENS: list[float] = [100 * n for n in (*range(20), *range(20, 200, 5), *range(200, 501, 10))]
_PER_TURN = ("growth_per_turn", "output_per_turn", "handover_output_tokens")


class Track(Slider):
    """A slider's track, drawn with characters so that it shows without colour. Its value is a stop's index."""

    COMPONENT_CLASSES: ClassVar[set[str]] = {"track--filled", "track--empty"}

    def render(self) -> Text:
        last = self.content_size.width - 1
        knob = min(last, round(self.value / self.number_of_steps * self.content_size.width))
        return Text.assemble(
            ("━" * knob + "●", self.get_component_rich_style("track--filled")),
            ("─" * (last - knob), self.get_component_rich_style("track--empty")),
        )

    def action_slide_right(self) -> None:
        self.query_ancestor(ParameterRow).action_step(1)

    def action_slide_left(self) -> None:
        self.query_ancestor(ParameterRow).action_step(-1)

    def on_mouse_down(self, event: events.MouseDown) -> None:
        if event.x == self.content_size.width - 1:  # Slider's own last cell falls short of the maximum
            self.call_next(setattr, self, "value", self.max)


class ParameterRow(Horizontal):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "edit", "Type"),
        Binding("l", "step(1)", "More", show=False),
        Binding("h", "step(-1)", "Less", show=False),
        Binding("shift+right,pageup", f"step({_LEAP})", "Much more", show=False),
        Binding("shift+left,pagedown", f"step({-_LEAP})", "Much less", show=False),
        Binding("home", "stop(0)", "Least", show=False),
        Binding("end", "stop(-1)", "Most", show=False),
        Binding("escape", "cancel", "Cancel"),
    ]

    @dataclass
    class Changed(Message):
        parameter: Parameter
        value: float

    @dataclass
    class Hint(Message):
        text: str
        is_error: bool = False

    def __init__(self, parameter: Parameter) -> None:
        super().__init__(id=parameter.name)
        self.parameter = parameter
        self.value: float | None = None
        self._drawn: float | None = None
        stops = _SMALL_TOKENS if parameter.name in _PER_TURN else _STOPS[parameter.kind]
        self._stops = [stop for stop in stops if stop >= parameter.lowest]
        self.track = Track(0, len(self._stops) - 1)
        self._shown = Static(classes="value", markup=False)
        self._editor: Input | None = None

    def compose(self) -> ComposeResult:
        yield Static(self.parameter.label, classes="label", markup=False)
        yield self.track
        yield self._shown

    def show(self, value: float) -> None:
        """The value stays exact where it lies between two stops, or beyond the last."""
        self.value = value
        if value != self._drawn:
            self._drawn = value
            self._shown.update(self.parameter.show(value), layout=False)
            with self.track.prevent(Slider.Changed):
                self.track.value = bisect_left(self._stops, value)

    def _choose(self, value: float) -> None:
        self.value = value  # the panel has it shown, in the same frame as the figures
        self.post_message(self.Changed(self.parameter, value))
        self._explain()

    @on(Slider.Changed)
    def _dragged(self, event: Slider.Changed) -> None:
        event.stop()
        if event.value == self.track.value:  # else a later move has overtaken it
            self._choose(self._stops[event.value])

    def action_step(self, steps: int) -> None:
        value = self.value or 0
        ahead = [stop for stop in self._stops if (stop - value) * steps > 0]
        if ahead:
            self._choose(ahead[:steps][-1] if steps > 0 else ahead[steps:][0])

    def action_stop(self, index: int) -> None:
        self._choose(self._stops[index])

    def on_descendant_focus(self) -> None:
        self.add_class("-current")
        self._explain()

    def on_descendant_blur(self) -> None:
        self.set_class(self.has_focus_within, "-current")

    def _explain(self) -> None:
        self.post_message(self.Hint(f"{self.parameter.label}: {self.parameter.meaning}"))

    # Typing a value

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return (action == "cancel") == (self._editor is not None)

    @on(events.Click)
    async def _clicked(self, event: events.Click) -> None:
        if event.widget is self._shown:
            await self.action_edit()
        elif self._editor is None:
            self.track.focus()

    async def action_edit(self) -> None:
        self._editor = Input(self.parameter.show(self.value or 0), compact=True, max_length=24)
        self.add_class("-editing")
        await self.mount(self._editor)
        self.screen.set_focus(self._editor)

    @on(Input.Submitted)
    def _typed(self, event: Input.Submitted) -> None:
        event.stop()
        try:
            self._choose(self.parameter.parse(event.value))
        except ValueError as error:
            event.input.select_all()
            self.post_message(self.Hint(str(error), is_error=True))
        else:
            self.action_cancel()

    def action_cancel(self) -> None:
        self.screen.set_focus(self.track)

    @on(Input.Blurred)
    def _close_editor(self, event: Input.Blurred) -> None:
        event.stop()
        event.input.remove()
        self._editor = None
        self.remove_class("-editing")
        self.refresh_bindings()
