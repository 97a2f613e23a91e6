"""A session's size against its threshold, in one line."""

from functools import lru_cache
from itertools import pairwise

from keeper_core.bill.budget import level_of
from keeper_core.policy.limits import Limits
from keeper_tui.dashboard.widgets.chart import EIGHTHS
from keeper_tui.dashboard.widgets.spans import ALARM, CALM, FAINT, GOOD, MUTED, WARNING, Line

CHECKPOINT = "┆"
LEGEND = f"a full gauge is the threshold  {CHECKPOINT} checkpoint"
LEVEL_STYLES = {"ok": GOOD, "checkpoint": WARNING, "rollover": ALARM, "emergency": f"bold {ALARM}"}
SHARE_WIDTH = 5

_PARTIAL, _FULL, _EMPTY = "▏▎▍▌▋▊▉", "█", "·"
_FULL_BAR = 6  # eighths of a line, so that the bars of two rows never touch
_DROP = 0.7  # of the size before


def gauge(tokens: int | None, limits: Limits, style: str, width: int) -> Line:
    """Draw a bar that is full at the threshold, and then the share of the threshold."""
    share = (tokens or 0) / limits.rollover
    figure = f"{min(int(100 * share), 999)}%" if tokens else ""
    filled, rest = bar(share, width - SHARE_WIDTH)
    mark = int(limits.checkpoint / limits.rollover * (width - SHARE_WIDTH)) - len(filled)
    if 0 <= mark < len(rest):
        rest = rest[:mark] + CHECKPOINT + rest[mark + 1 :]
    return (filled, style), (rest, FAINT), (figure.rjust(SHARE_WIDTH), MUTED if style == GOOD else style)


def bar(share: float, cells: int) -> tuple[str, str]:
    """The filled and the empty part of a bar, exact to an eighth of a cell."""
    least = 1 if share > 0 else 0
    whole, eighths = divmod(max(least, int(min(share, 1) * cells * 8)), 8)
    filled = _FULL * whole
    if eighths:
        filled += _PARTIAL[eighths - 1]
    return filled, _EMPTY * (cells - len(filled))


def limit_style(share: float) -> str:
    """The colour for a share of a budget or a quota."""
    return {0: GOOD, 80: WARNING, 100: ALARM}[level_of(share)]


@lru_cache(maxsize=512)
def sparkline(sizes: tuple[int, ...], threshold: int, width: int) -> Line:
    """Draw the recent sizes, with the threshold as a full bar. A rollover's cell shows the size after it."""
    if len(sizes) < 2:
        return ()
    columns, cells = min(width, len(sizes)), []
    for start, end in pairwise(len(sizes) * column // columns for column in range(columns + 1)):
        drops = [
            after for before, after in pairwise(sizes[max(0, start - 1) : end]) if after < before * _DROP
        ]
        height = round(min(drops, default=max(sizes[start:end])) * _FULL_BAR / threshold)
        cells.append((EIGHTHS[max(1, min(_FULL_BAR, height))], GOOD if drops else CALM))
    return (" " * (width - columns), CALM), *cells
