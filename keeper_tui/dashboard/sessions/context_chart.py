"""The context's size at each model call, with the thresholds drawn in and the cuts marked."""

from itertools import groupby

from textual.content import Content
from textual.widget import Widget

from keeper_core.base.text import plural
from keeper_core.policy.limits import Limits
from keeper_tui.dashboard.services import Sizes
from keeper_tui.dashboard.widgets.chart import axis_label, bar_cell, resampled, short
from keeper_tui.dashboard.widgets.spans import ALARM, CALM, FAINT, GOOD, MUTED, WARNING, Span, content

_GUTTER = 6
_WIDEST_BAR = 3
_ROLLED, _COMPACTED = "▲", "△"


class ContextChart(Widget):
    def __init__(self) -> None:
        super().__init__()
        self._shown: tuple[Sizes, Limits | None, str] = (Sizes(), None, "")

    def show(self, sizes: Sizes, limits: Limits | None, when_empty: str) -> None:
        if (sizes, limits, when_empty) != self._shown:
            self._shown = sizes, limits, when_empty
            self.refresh()

    def render(self) -> Content:
        (prompts, rollovers, compactions), limits, when_empty = self._shown
        width, height = self.size.width - _GUTTER, self.size.height - 2
        if not prompts or limits is None or width < 1 or height < 1:
            return content((when_empty, MUTED))
        tier = limits.tier if limits.tier and limits.tier < 2 * limits.rollover else 0
        rows_per_token = height / (1.02 * max(*prompts, limits.rollover, tier))
        # Where two share a row, the later one is drawn.
        marks = [(limits.checkpoint, "checkpoint", WARNING), (tier, "price tier", MUTED)]
        marks.append((limits.rollover, "threshold", ALARM))
        rules = {int(at * rows_per_token): (at, name, style) for at, name, style in marks if at}
        bars = resampled(prompts, min(width, _WIDEST_BAR * len(prompts)), rows_per_token)
        peak, spans = max(prompts), list[Span]()
        peak_row = min(height - 1, int(peak * rows_per_token))
        for row in reversed(range(height)):
            area = "".join(bar_cell(bar, row) for bar in bars).ljust(width)
            fill = _fill_style((row + 1) / rows_per_token, limits)
            spans += _row(area, fill, rules.get(row), short(peak) if row == peak_row else "")
        cuts = {(_COMPACTED, "compaction"): compactions, (_ROLLED, "rollover"): rollovers}
        marked = {
            min(len(bars) - 1, -(-place * len(bars) // len(prompts))): sign
            for (sign, _), places in cuts.items()
            for place in places
        }
        axis = (
            (marked[column], f"bold {GOOD}") if column in marked else ("─", MUTED) for column in range(width)
        )
        legend = "".join(
            f"{sign} {plural(len(places), name)} · " for (sign, name), places in cuts.items() if places
        )
        caption = f"peak {peak:,} · {legend}{plural(len(prompts), 'model call')}".rjust(width + _GUTTER)
        return content(*spans, ("0└".rjust(_GUTTER), MUTED), *axis, (f"\n{caption}", MUTED))


def _fill_style(tokens: float, limits: Limits) -> str:
    if tokens > limits.rollover:
        return ALARM
    return WARNING if tokens > limits.checkpoint else CALM


def _row(area: str, fill: str, rule: tuple[int, str, str] | None, peak: str) -> list[Span]:
    """One row of the chart. A threshold that lies in the row of the peak takes the axis from it."""
    if rule is None:
        return [(axis_label(peak, _GUTTER), fill if peak else FAINT), (f"{area}\n", fill)]
    at, name, style = rule
    label = f"╌ {name} "
    room = area.find(" " * len(label))  # the first stretch that no bar covers
    behind = ("╌" * room + label if room >= 0 else "").ljust(len(area), "╌")
    spans, start = [(axis_label(short(at), _GUTTER), style)], 0
    for is_blank, run in groupby(area, " ".__eq__):
        end = start + len(list(run))
        spans.append((behind[start:end], style) if is_blank else (area[start:end], fill))
        start = end
    return [*spans, ("\n", style)]
