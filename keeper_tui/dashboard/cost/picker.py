"""Choose a preset: the reference, the selected session, or any model with a known price."""

from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

from rich.text import Text
from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.screen import ModalScreen
from textual.widgets import Input, OptionList, Static
from textual.widgets.option_list import Option

from keeper_core.base.text import one_line
from keeper_core.prices.book import PriceBook
from keeper_core.prices.rates import money
from keeper_tui.dashboard.widgets.chart import short

_MOST_LISTED = 60
_WIDEST_COLUMN = 46


class PresetPicker(ModalScreen[str | None]):
    """Returns a key of `presets`, a model's name, or None if cancelled."""

    DEFAULT_CSS = Path(__file__).with_suffix(".tcss").read_text()
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "dismiss", "Cancel"),
        Binding("down", "browse('cursor_down')", "Next", show=False),
        Binding("up", "browse('cursor_up')", "Previous", show=False),
        Binding("pagedown", "browse('page_down')", "Next page", show=False),
        Binding("pageup", "browse('page_up')", "Previous page", show=False),
    ]

    def __init__(self, book: PriceBook, presets: Mapping[str, str]) -> None:
        super().__init__()
        self._book, self._presets = book, presets
        self._list = OptionList(compact=True)
        self._list.can_focus = False
        self._count = Static(markup=False)

    def compose(self) -> ComposeResult:
        with Vertical() as dialog:
            dialog.border_title = "Preset"
            dialog.border_subtitle = "Enter choose · Esc cancel"
            yield Input(placeholder="Type part of a model's name", compact=True)
            yield self._list
            yield self._count

    def on_mount(self) -> None:
        self._offer()

    @on(Input.Changed)
    def _offer(self) -> None:
        words = self.query_one(Input).value
        presets = [
            Option(Text(title), id=name)
            for name, title in self._presets.items()
            if words.strip().lower() in title.lower()
        ]
        models = self._book.search(words)
        listed = models[:_MOST_LISTED]
        column = min(max(map(len, listed), default=0), _WIDEST_COLUMN)
        self._list.set_options(
            [*presets, *(Option(self._describe(model, column), id=model) for model in listed)]
        )
        self._list.action_first()
        count = f"{len(listed)} of {len(models):,} models. Prices: input / output per million."
        self._count.update(
            count if models else "No price is known for such a model. Add it under [prices] in the config."
        )

    def _describe(self, model: str, column: int) -> Text:
        pricing = self._book.lookup(model)
        assert pricing is not None, "the book lists only models with a price"
        prices = " / ".join(money(price, pricing.unit) for price in (pricing.base.input, pricing.base.output))
        tier = f", tier {short(pricing.tiers[0].above)}" if pricing.tiers else ""
        return Text.assemble(f"{one_line(model):<{column}}  ", (one_line(prices + tier), "dim"))

    async def action_browse(self, action: str) -> None:
        await self._list.run_action(action)

    @on(Input.Submitted)
    def _submit(self) -> None:
        self._list.action_select()

    @on(OptionList.OptionSelected)
    def _choose(self, event: OptionList.OptionSelected) -> None:
        self.dismiss(event.option.id)
