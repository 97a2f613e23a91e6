"""The cost of each of the last days, stacked by what caused it."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise

from textual.content import Content
from textual.widget import Widget

from keeper_core.bill.breakdown import CAUSES
from keeper_tui.dashboard.widgets.chart import EIGHTHS, axis_label, bar_cell, short
from keeper_tui.dashboard.widgets.spans import CALM, FAINT, GOOD, MUTED, WARNING, Span, content

_GUTTER = 7
# They differ in texture too, for a terminal without colour.
_LOOKS = dict(
    zip(CAUSES, [("█", CALM), ("▓", WARNING), ("▒", "$text-accent"), ("▚", MUTED), ("░", GOOD)], strict=True)
)


class DayChart(Widget):
    def __init__(self) -> None:
        super().__init__()
        self._days: Sequence[tuple[str, Mapping[str, float]]] = ()
        self._sign = ""

    def show(self, days: Sequence[tuple[str, Mapping[str, float]]], unit: str) -> None:
        """Draw each day's cost by cause, oldest first."""
        self._days = days
        self._sign = "$" if unit == "USD" else ""
        self.refresh()

    def render(self) -> Content:
        days, height = self._days, self.size.height - 2
        top = max((sum(costs.values()) for _, costs in days), default=0)
        if not top or height < 1:
            return content()
        step = max(1, (self.size.width - _GUTTER) // len(days))
        stacks = [_stack(costs, height / top, height) for _, costs in days]
        spans: list[Span] = []
        for row in reversed(range(height)):
            label = (
                self._sign + short(top * (row + 1) / height) if row in (height - 1, (height - 1) // 2) else ""
            )
            spans.append((axis_label(label, _GUTTER), MUTED))
            spans += [((stack[row][0] * max(1, step - 1)).ljust(step), stack[row][1]) for stack in stacks]
            spans.append(("\n", FAINT))
        axis = "└".rjust(_GUTTER) + f"{days[0][0][5:]} ".ljust(step * len(days) - 7, "─") + " today\n"
        totals = {cause: sum(costs.get(cause, 0) for _, costs in days) for cause in CAUSES}
        legend = [
            span
            for cause, cost in totals.items()
            if cost
            for span in (_LOOKS[cause], (f" {CAUSES[cause]} {cost / sum(totals.values()):.0%}  ", MUTED))
        ]
        return content(*spans, (axis, MUTED), " ", *legend)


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
