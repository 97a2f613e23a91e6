"""Both runs in one chart: an area with rollovers, a dotted line without, and a rule for each tier.

The three differ in shape as well as in colour. They are drawn here because plotext needs most of a
slider move's 50 ms for a single large chart.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import groupby, pairwise
from operator import itemgetter
from typing import ClassVar

from rich.segment import Segment
from rich.style import Style
from textual import on
from textual.events import Resize
from textual.strip import Strip
from textual.widget import Widget

from keeper_core.advice.simulation import PricedThreshold
from keeper_tui.dashboard.widgets.chart import EIGHTHS, axis_label, resampled, short

Cell = tuple[str, str]  # a character, and what it is part of
Grid = list[list[Cell]]  # the bottom row first

_BLANK: Cell = (" ", "axis")
_BRAILLE = 0x2800
_DOTS_UPWARDS = ((0x40, 0x04, 0x02, 0x01), (0x80, 0x20, 0x10, 0x08))  # a cell's left and right column
_GUTTER = 6
_ROWS_PER_LABEL = 2
_HEADROOM = 3
_MARKS = {"in force": ("▲", "without"), "advised": ("★", "advised"), "chosen": ("◆", "title")}


class RunChart(Widget):
    COMPONENT_CLASSES: ClassVar[set[str]] = {
        "chart--title",
        "chart--axis",
        "chart--with",
        "chart--without",
        "chart--tier",
        "chart--advised",
    }

    def __init__(self, title: str, *, id: str) -> None:  # noqa: A002 - Textual's name
        super().__init__(id=id)
        self._title = title
        self._without: Sequence[float] = ()
        self._with: Sequence[float] = ()
        self._tiers: Sequence[int] = ()
        self._lines: list[Strip] | None = None

    def show(self, without: Sequence[float], with_keeper: Sequence[float], tiers: Sequence[int] = ()) -> None:
        """Draw these series, which have one value for each turn."""
        self._without, self._with, self._tiers = without, with_keeper, tiers
        self._invalidate()

    @on(Resize)
    def _invalidate(self) -> None:
        self._lines = None
        self.refresh()

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self._lines = None

    def render_line(self, y: int) -> Strip:
        if self._lines is None:
            self._lines = self._styled(self._draw(self.size.width - _GUTTER, self.size.height - 2))
        return self._lines[y] if y < len(self._lines) else Strip.blank(self.size.width, self.rich_style)

    def _styled(self, lines: Grid) -> list[Strip]:
        styles = {
            name.removeprefix("chart--"): self.get_component_rich_style(name)
            for name in self.COMPONENT_CLASSES
        }
        styles["inside"] = styles["without"] + Style(bgcolor=styles["with"].color)

        def strip(cells: list[Cell]) -> Strip:
            runs = groupby(cells, key=itemgetter(1))
            return Strip(
                [Segment("".join(map(itemgetter(0), run)), styles[part]) for part, run in runs], len(cells)
            )

        width, background = self.size.width, self.rich_style
        return [strip(cells).adjust_cell_length(width, background) for cells in lines]

    def _draw(self, width: int, height: int) -> Grid:
        """Top line first: the legend, the plot, the turns."""
        if not self._with or width < 1 or height < 1:
            return []
        top = self._top()
        rows_per_unit = height / top
        grid = [[_BLANK] * width for _ in range(height)]
        _fill(grid, resampled(self._with, width, rows_per_unit))
        ticks = _ticks(top, height // _ROWS_PER_LABEL)
        labels = {int(tick * rows_per_unit): (short(tick), "axis") for tick in ticks}
        for tier in (tier for tier in self._tiers if tier < top):
            row = int(tier * rows_per_unit)
            grid[row] = [("╌", "tier") if cell == _BLANK else cell for cell in grid[row]]
            labels[row] = (short(tier), "tier")
        _trace(grid, *(resampled(run, 2 * width, rows_per_unit) for run in (self._without, self._with)))
        plot = []
        for row in reversed(range(height)):
            label, part = labels.get(row, ("", "axis"))
            plot.append(
                [*_cells(label.rjust(_GUTTER - 1), part), ("┤" if label else "│", "axis"), *grid[row]]
            )
        turns = "0└".rjust(_GUTTER) + f" turn {len(self._with):,}".rjust(width, "─")
        return [self._legend(top), *plot, _cells(turns, "axis")]

    def _top(self) -> float:
        """The first tier is always in view, and the line leaves the chart before it flattens the rest."""
        needed = max([*self._with, *self._tiers[:1]])
        return max(needed, min(max(self._without), needed * _HEADROOM)) * 1.02 or 1

    def _legend(self, top: float) -> list[Cell]:
        peak = max(self._without)
        beyond = f" ↑{short(peak)}" if peak > top else ""
        keys = [*_cells(f"  ⠒ without{beyond}", "without"), *_cells("  ▆ with", "with")]
        return [*_cells(self._title, "title"), *keys, *_cells("  ╌ tier" if self._tiers else "", "tier")]


class CurveChart(RunChart):
    """The cost of each threshold, with some of them marked."""

    def __init__(self, title: str, *, id: str) -> None:  # noqa: A002 - Textual's name
        super().__init__(title, id=id)
        self._curve: Callable[[], Sequence[PricedThreshold]] = tuple
        self._marks: dict[str, int] = {}

    def plot(self, curve: Callable[[], Sequence[PricedThreshold]], marks: Mapping[str, int]) -> None:
        """Draw `curve`, which begins with no rollover. Of two marks at one threshold, the later is named."""
        self._curve, self._marks = (
            curve,
            {name: at for at, name in {at: name for name, at in marks.items()}.items()},
        )
        self._invalidate()

    def _draw(self, width: int, height: int) -> Grid:
        if width < 2 or height < 1:
            return []
        options = self._curve()
        if not options:
            return []
        never, *others = options
        points = sorted((option.rollover_total_tokens or 0, option.cost) for option in others)
        ends = [*self._marks.values(), *(at for at, _ in points)]
        low, high = min(ends) * 0.95, max(ends) * 1.05
        sizes = (low + (high - low) * column / width for column in range(width))
        costs = [next((cost for at, cost in points if at >= size), never.cost) for size in sizes]
        top = min(max(costs), 1.5 * never.cost) * 1.02 or 1
        grid = [[_BLANK] * width for _ in range(height)]
        _fill(grid, [min(cost, top) * height / top for cost in costs])
        axis, legend = (
            _cells(f" {short(low)} ".ljust(width - 7, "─") + f" {short(high)}".rjust(7, "─"), "axis"),
            [],
        )
        for name, at in self._marks.items():
            sign, part = _MARKS[name]
            column = min(width - 1, int((at - low) / (high - low) * width))
            for row in grid:
                row[column] = (row[column][0] if row[column] != _BLANK else "│", part)
            axis[column] = (sign, part)
            legend += _cells(f"  {sign} {name}", part)
        labels = {int(tick * height / top): short(tick) for tick in _ticks(top, height // _ROWS_PER_LABEL)}
        plot = [
            [*_cells(axis_label(labels.get(row, ""), _GUTTER), "axis"), *grid[row]]
            for row in reversed(range(height))
        ]
        return [
            [*_cells(self._title, "title"), *legend],
            *plot,
            [*_cells("0└".rjust(_GUTTER), "axis"), *axis],
        ]


def _cells(text: str, part: str) -> list[Cell]:
    return [(char, part) for char in text]


def _ticks(top: float, most: int) -> list[float]:
    """Round values below `top`."""
    least_step = top / (min(most, 6) + 1)
    decade = 10.0 ** math.floor(math.log10(least_step))
    step = next(decade * factor for factor in (1, 2, 5, 10) if decade * factor >= least_step)
    return [step * count for count in range(1, math.ceil(top / step))]


def _fill(grid: Grid, heights: list[float]) -> None:
    full: Cell = (EIGHTHS[-1], "with")
    for column, height in enumerate(heights):
        rows, eighths = divmod(max(1, round(height * 8)), 8)
        for row in grid[:rows]:
            row[column] = full
        if eighths:
            grid[rows][column] = (EIGHTHS[eighths], "with")


def _trace(grid: Grid, heights: list[float], area: list[float]) -> None:
    """A braille line, two dots to a column. It never takes the area's edge, which would read as a dip."""
    levels = [int(height * 4) for height in heights]
    dots: dict[tuple[int, int], int] = {}
    for x, (before, level) in enumerate(pairwise([levels[0], *levels])):
        if heights[x] == area[x]:
            continue
        for y in range(min(before + 1, level), min(max(before - 1, level) + 1, 4 * len(grid))):
            place = (y // 4, x // 2)
            dots[place] = dots.get(place, 0) | _DOTS_UPWARDS[x % 2][y % 4]
    for (row, column), pattern in dots.items():
        char, part = grid[row][column]
        if part != "with":
            grid[row][column] = (chr(_BRAILLE + pattern), "without")
        elif char == EIGHTHS[-1] and row + 1 < len(grid) and grid[row + 1][column][1] in ("with", "inside"):
            grid[row][column] = (chr(_BRAILLE + pattern), "inside")
