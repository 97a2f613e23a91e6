"""Both runs in one chart: an area with rollovers, a dotted line without, and a rule for each tier.

The three differ in shape as well as in colour. They are drawn here because plotext needs most of a
slider move's 50 ms for a single large chart.
"""

from collections.abc import Callable, Sequence
from itertools import groupby, pairwise
from typing import ClassVar

from rich.segment import Segment
from textual.strip import Strip
from textual.widget import Widget

Cell = tuple[str, str]  # a character, and what it is part of
Grid = list[list[Cell]]  # the bottom row first

_BLANK: Cell = (" ", "axis")
_EIGHTHS = " ▁▂▃▄▅▆▇█"
_BRAILLE = 0x2800
_DOTS_UPWARDS = ((0x40, 0x04, 0x02, 0x01), (0x80, 0x20, 0x10, 0x08))  # a cell's left and right column
_GUTTER = 6
_ROWS_PER_LABEL = 4


class RunChart(Widget):
    COMPONENT_CLASSES: ClassVar[set[str]] = {
        "chart--title",
        "chart--axis",
        "chart--with",
        "chart--without",
        "chart--tier",
    }

    def __init__(self, title: str, *, id: str) -> None:  # noqa: A002 - Textual's name
        super().__init__(id=id)
        self._title = title
        self._without: Sequence[float] = ()
        self._with: Sequence[float] = ()
        self._tiers: Sequence[int] = ()
        self._lines: Grid | None = None

    def show(self, without: Sequence[float], with_keeper: Sequence[float], tiers: Sequence[int] = ()) -> None:
        """Each series has one value for each turn."""
        self._without, self._with, self._tiers = without, with_keeper, tiers
        self._invalidate()

    def on_resize(self) -> None:
        self._invalidate()

    def _invalidate(self) -> None:
        self._lines = None
        self.refresh()

    def render_line(self, y: int) -> Strip:
        if self._lines is None:
            self._lines = self._draw(self.size.width - _GUTTER, self.size.height - 2)
        runs = groupby(self._lines[y] if y < len(self._lines) else (), key=lambda cell: cell[1])
        segments = [
            Segment("".join(char for char, _ in cells), self.get_component_rich_style(f"chart--{part}"))
            for part, cells in runs
        ]
        return Strip(segments).adjust_cell_length(self.size.width, self.rich_style)

    def _draw(self, width: int, height: int) -> Grid:
        """Top line first: the legend, the plot, the turns."""
        if not self._with or width < 1 or height < 1:
            return []
        # The first tier is always in view, as the distance to it is what the chart is for.
        top = max(*self._without, *self._with, *self._tiers[:1]) * 1.02 or 1

        def in_rows(value: float) -> float:
            return value / top * height

        grid = [[_BLANK] * width for _ in range(height)]
        _fill(grid, _resampled(self._with, width, in_rows))
        labels = {
            row: (short(top * (row + 0.5) / height), "axis") for row in range(height - 1, 0, -_ROWS_PER_LABEL)
        }
        for tier in (tier for tier in self._tiers if tier < top):
            row = int(in_rows(tier))
            grid[row] = [("╌", "tier") if cell == _BLANK else cell for cell in grid[row]]
            labels[row] = (short(tier), "tier")
        _trace(grid, _resampled(self._without, 2 * width, in_rows))
        plot = []
        for row in reversed(range(height)):
            label, part = labels.get(row, ("", "axis"))
            plot.append(
                [*_cells(label.rjust(_GUTTER - 1), part), ("┤" if label else "│", "axis"), *grid[row]]
            )
        turns = "0└".rjust(_GUTTER) + f" turn {len(self._with):,}".rjust(width, "─")
        return [self._legend(), *plot, _cells(turns, "axis")]

    def _legend(self) -> list[Cell]:
        keys = [*_cells("  ⠒⠒ without", "without"), *_cells("  ▆▆ with", "with")]
        return [*_cells(self._title, "title"), *keys, *_cells("  ╌╌ tier" if self._tiers else "", "tier")]


def short(value: float) -> str:
    """At most five characters: `272k`, `1.05M`, `0.042`."""
    for scale, suffix in ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")):
        if value >= scale * 0.9995:
            return f"{value / scale:.3g}{suffix}"
    return f"{value:.3g}" if value >= 0.1 else f"{value:.3f}"


def _cells(text: str, part: str) -> list[Cell]:
    return [(char, part) for char in text]


def _resampled(series: Sequence[float], columns: int, scale: Callable[[float], float]) -> list[float]:
    """A column that stands for several turns shows their peak, so no crossing of a tier is lost."""
    edges = (len(series) * column // columns for column in range(columns + 1))
    return [scale(max(series[start : max(end, start + 1)])) for start, end in pairwise(edges)]


def _fill(grid: Grid, heights: list[float]) -> None:
    full: Cell = (_EIGHTHS[-1], "with")
    for column, height in enumerate(heights):
        rows, eighths = divmod(max(1, round(height * 8)), 8)
        for row in grid[:rows]:
            row[column] = full
        if eighths:
            grid[rows][column] = (_EIGHTHS[eighths], "with")


def _trace(grid: Grid, heights: list[float]) -> None:
    """A braille line, two dots to a column. It yields to the area's edge, where both runs are the same."""
    levels = [int(height * 4) for height in heights]
    dots: dict[tuple[int, int], int] = {}
    for x, (before, level) in enumerate(pairwise([levels[0], *levels])):
        for y in range(min(before + 1, level), max(before - 1, level) + 1):
            place = (y // 4, x // 2)
            dots[place] = dots.get(place, 0) | _DOTS_UPWARDS[x % 2][y % 4]
    for (row, column), pattern in dots.items():
        is_edge = grid[row][column][1] == "with" and (
            row + 1 == len(grid) or grid[row + 1][column][1] != "with"
        )
        if not is_edge:
            grid[row][column] = (chr(_BRAILLE + pattern), "without")
