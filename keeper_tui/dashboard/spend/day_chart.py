"""The cost of each of the last days, stacked by what caused it."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise

from textual.containers import Vertical
from textual.content import Content
from textual.widget import Widget

from keeper_core.bill.breakdown import CAUSES
from keeper_tui.dashboard.widgets.chart import EIGHTHS, TEXTURES, axis_label, bar_cell, short
from keeper_tui.dashboard.widgets.spans import BOLD, FAINT, MUTED, Span, content

_GUTTER = 7
_WIDEST_STEP = 8
_LOOKS = dict(zip(CAUSES, TEXTURES, strict=False))


Days = Sequence[tuple[str, Mapping[str, float]]]


class Bars(Widget):
    days: Days = ()
    sign = ""

    def render(self) -> Content:
        height, top = self.size.height, max((sum(costs.values()) for _, costs in self.days), default=0)
        if not top or height < 1:
            return content()
        step = _step(self.size.width, self.days)
        stacks = [_stack(costs, height / top, height) for _, costs in self.days]
        spans: list[Span] = []
        for row in reversed(range(height)):
            label = (
                self.sign + short(top * (row + 1) / height) if row in (height - 1, (height - 1) // 2) else ""
            )
            spans.append((axis_label(label, _GUTTER), MUTED))
            spans += [((stack[row][0] * max(1, step - 1)).ljust(step), stack[row][1]) for stack in stacks]
            spans.append(("\n", FAINT))
        return content(*spans[:-1])


class Axis(Widget):
    """The axis and the legend. They are apart from the bars, which take long to draw, as each key changes them."""

    days: Days = ()
    picked: str | None = None

    def render(self) -> Content:
        if not any(costs for _, costs in self.days):
            return content()
        counted = [costs for day, costs in self.days if self.picked in (None, day)]
        totals = {cause: sum(costs.get(cause, 0) for costs in counted) for cause in CAUSES}
        legend = [
            span
            for cause, cost in totals.items()
            if cost
            for span in (_LOOKS[cause], (f" {CAUSES[cause]} {cost / sum(totals.values()):.0%}  ", MUTED))
        ]
        return content(("└".rjust(_GUTTER), MUTED), *self._line(), "\n ", *legend)

    def _line(self) -> list[Span]:
        """The first and the last day's names, or else a mark under the day that is picked."""
        names, step = [day for day, _ in self.days], _step(self.size.width, self.days)
        width = step * len(names)
        if self.picked not in names:
            first = f"{names[0][5:]} " if names[1:] else ""
            return [(first.ljust(width - 7, "─") + " today", MUTED)]
        start, mark = step * names.index(self.picked), "▲" * max(1, step - 1)
        return [("─" * start, MUTED), (mark, BOLD), ("─" * (width - start - len(mark)), MUTED)]


class DayChart(Vertical, can_focus=True):
    """While it has the focus, Enter leads from the day that is picked to its sessions."""

    DEFAULT_CSS = "DayChart { & > Bars { height: 1fr; } & > Axis { height: 2; } }"

    def __init__(self) -> None:
        self._bars, self._axis = Bars(), Axis()
        super().__init__(self._bars, self._axis)

    @property
    def picked(self) -> str | None:
        return self._axis.picked

    def pick(self, day: str | None) -> None:
        self._axis.picked = day
        self._axis.refresh()

    def show(self, days: Days, unit: str) -> None:
        """Draw each day's cost by cause, oldest first."""
        self._bars.days = self._axis.days = days
        self._bars.sign = "$" if unit == "USD" else ""
        self._bars.refresh()
        self._axis.refresh()


def _step(width: int, days: Days) -> int:
    return max(1, min(_WIDEST_STEP, (width - _GUTTER) // len(days)))


def _stack(costs: Mapping[str, float], rows_per_unit: float, height: int) -> list[Span]:
    """One day's cells from the bottom up. A cell goes to the cause that fills the most of it."""
    tops = list(accumulate((costs.get(cause, 0) * rows_per_unit for cause in CAUSES), initial=0.0))
    cells: list[Span] = []
    for row in range(height):
        filled = [min(top, row + 1) - max(bottom, row) for bottom, top in pairwise(tops)]
        sign, style = _LOOKS[list(CAUSES)[filled.index(max(filled))]]
        cell = bar_cell(tops[-1], row) if tops[-1] > 0 else " "
        cells.append((sign if cell == EIGHTHS[-1] else cell, style))
    return cells
