"""What every chart is drawn with: bars that are exact to an eighth of a row, and short labels on an axis."""

from collections.abc import Sequence
from itertools import pairwise

from keeper_tui.dashboard.widgets.spans import ALARM, CALM, GOOD, MUTED, WARNING

EIGHTHS = " ▁▂▃▄▅▆▇█"
# For the parts of a stack. They differ in more than colour, for a terminal that has none.
TEXTURES = (
    ("█", CALM),
    ("▓", WARNING),
    ("▒", "$text-accent"),
    ("▚", MUTED),
    ("░", GOOD),
    ("▞", ALARM),
    ("▄", CALM),
)


def bar_cell(height: float, row: int) -> str:
    """The part of a bar that lies in one row, counted from the bottom. The lowest row is never empty."""
    least = 1 if row == 0 else 0
    return EIGHTHS[max(least, min(8, round((height - row) * 8)))]


def axis_label(label: str, width: int) -> str:
    """One row of the vertical axis, with a tick if it has a label."""
    return f"{label}┤".rjust(width) if label else "│".rjust(width)


def short(value: float) -> str:
    """Format a number in five characters at most: `272k`, `1.05M`, `0.042`."""
    for scale, suffix in ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")):
        if value >= scale * 0.9995:
            return f"{value / scale:.3g}{suffix}"
    return f"{value:.3g}" if value >= 0.1 else f"{value:.3f}"


def resampled(series: Sequence[float], columns: int, scale: float) -> list[float]:
    """A column that stands for several turns shows their peak, so no crossing of a tier is lost."""
    edges = (len(series) * column // columns for column in range(columns + 1))
    return [scale * max(series[start : max(end, start + 1)]) for start, end in pairwise(edges)]
