"""A session's size against its thresholds, in one line."""

from functools import lru_cache
from itertools import groupby
from operator import itemgetter

from keeper_core.policy.limits import Limits
from keeper_tui.cost.chart import EIGHTHS, resampled
from keeper_tui.widgets.spans import ALARM, CALM, FAINT, GOOD, MUTED, WARNING, Line, Span

CHECKPOINT, ROLLOVER, TIER = "┆", "┃", "$"
LEGEND = f"{CHECKPOINT} checkpoint  {ROLLOVER} threshold  {TIER} price tier"
LEVEL_STYLES = {"ok": GOOD, "checkpoint": WARNING, "rollover": ALARM, "emergency": f"bold {ALARM}"}

_FULL, _EMPTY = "■", "·"
_FULL_BAR = 6  # eighths of a line, so that the bars of two rows never touch
_SPAN = 1.2  # of the rollover threshold, so the marks of most rows line up


def gauge(tokens: int | None, limits: Limits, style: str, width: int) -> Line:
    per_cell = limits.rollover * _SPAN / width
    marks = {CHECKPOINT: limits.checkpoint, TIER: limits.tier, ROLLOVER: limits.rollover}
    places = tuple((int(at / per_cell), sign) for sign, at in marks.items() if at)
    filled = int(tokens / per_cell) + 1 if tokens else 0
    passed = frozenset(sign for sign, at in marks.items() if at and tokens and tokens >= at)
    return _drawn(filled, places, passed, style or CALM, width)


@lru_cache(maxsize=512)
def _drawn(
    filled: int, places: tuple[tuple[int, str], ...], passed: frozenset[str], style: str, width: int
) -> Line:
    cells: list[Span] = [(_FULL, style) if cell < filled else (_EMPTY, FAINT) for cell in range(width)]
    for place, sign in places:
        if place < width:
            cells[place] = (sign, style if sign in passed else MUTED)
    return tuple(("".join(map(itemgetter(0), run)), look) for look, run in groupby(cells, itemgetter(1)))


@lru_cache(maxsize=512)
def sparkline(sizes: tuple[int, ...], threshold: int, width: int) -> Line:
    """A full bar is the threshold, so a steep line is one that will soon be due, and a drop is a rollover."""
    if len(sizes) < 2:
        return ()
    heights = resampled(sizes, min(width, len(sizes)), _FULL_BAR / threshold)
    return (
        ("".join(EIGHTHS[max(1, min(_FULL_BAR, round(height)))] for height in heights).rjust(width), CALM),
    )
