"""The cost of each of the last days, stacked by what caused it."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise

from textual.content import Content
from textual.widget import Widget

from keeper_core.bill.breakdown import CAUSES
from keeper_tui.dashboard.widgets.chart import EIGHTHS, TEXTURES, axis_label, bar_cell, short
from keeper_tui.dashboard.widgets.spans import BOLD, FAINT, MUTED, Span, content

_GUTTER = 7
_WIDEST_STEP = 8
_LOOKS = dict(zip(CAUSES, TEXTURES, strict=False))


class DayChart(Widget, can_focus=True):
    """While it has the focus, Enter leads from the day that is `picked` to its sessions."""

    def __init__(self) -> None:
        super().__init__()
        self._days: Sequence[tuple[str, Mapping[str, float]]] = ()
        self._sign = ""
        self.picked: str | None = None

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
        step = max(1, min(_WIDEST_STEP, (self.size.width - _GUTTER) // len(days)))
        stacks = [_stack(costs, height / top, height) for _, costs in days]
        spans: list[Span] = []
        for row in reversed(range(height)):
            label = (
                self._sign + short(top * (row + 1) / height) if row in (height - 1, (height - 1) // 2) else ""
            )
            spans.append((axis_label(label, _GUTTER), MUTED))
            spans += [((stack[row][0] * max(1, step - 1)).ljust(step), stack[row][1]) for stack in stacks]
            spans.append(("\n", FAINT))
        counted = [costs for day, costs in days if self.picked in (None, day)]
        totals = {cause: sum(costs.get(cause, 0) for costs in counted) for cause in CAUSES}
        legend = [
            span
            for cause, cost in totals.items()
            if cost
            for span in (_LOOKS[cause], (f" {CAUSES[cause]} {cost / sum(totals.values()):.0%}  ", MUTED))
        ]
        return content(*spans, ("└".rjust(_GUTTER), MUTED), *self._axis(step), "\n ", *legend)

    def _axis(self, step: int) -> list[Span]:
        """The first and the last day's names, or else a mark under the day that is picked."""
        names, width = [day for day, _ in self._days], step * len(self._days)
        if self.picked not in names:
            first = f"{names[0][5:]} " if names[1:] else ""
            return [(first.ljust(width - 7, "─") + " today", MUTED)]
        start, mark = step * names.index(self.picked), "▲" * max(1, step - 1)
        before, after = "─" * start, "─" * (width - start - len(mark))
        return [(before, MUTED), (mark, BOLD), (after, MUTED)]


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
