"""The table of sessions: which columns fit, and what each says."""

from collections.abc import Callable, Iterable, Sequence

from rich.cells import cell_len

from keeper_core.base.text import duration
from keeper_core.bill.recent import RecentSpend
from keeper_core.policy.assessment import Assessment
from keeper_core.policy.tokens import Count
from keeper_core.prices.rates import LIST_PRICE_MARK, TOKENS
from keeper_core.sessions.forecast import WIDEST, WIDEST_BRIEF
from keeper_tui.dashboard.fleet import Fleet
from keeper_tui.dashboard.sessions.facts import TONES
from keeper_tui.dashboard.sessions.order import SessionOrder
from keeper_tui.dashboard.widgets.chart import short
from keeper_tui.dashboard.widgets.gauge import LEVEL_STYLES, SHARE_WIDTH, gauge, sparkline
from keeper_tui.dashboard.widgets.spans import (
    BOLD,
    CALM,
    FAINT,
    GOOD,
    MUTED,
    PLAIN,
    WARNING,
    Line,
    line,
    safe_line,
)
from keeper_tui.dashboard.widgets.table import Column, Table

TRUST_SIGNS = {"stale": "~", "estimate": "≈", "suspect": "?"}
MANAGED, UNMANAGED, OVERRIDE = "●", "○", "*"

_ORDER = (
    *("Session", "Gateway", "Agent", "Channel", "Context", "Trend", "Tokens", "Due at"),
    *("Today", "Week", "Age", "Idle", "Model", "Next"),
)
_FIGURES = ("Tokens", "Due at", "Today", "Week", "Age", "Idle")
_ESSENTIAL = 3  # of the wishes, however narrow the terminal
_LONGEST_NAME = 60
_TEXTS: dict[str, Callable[[Assessment], str]] = {
    "Session": lambda assessment: f"{MANAGED} {assessment.title}",
    "Gateway": lambda assessment: assessment.gateway,
    "Agent": lambda assessment: assessment.session.agent,
    "Channel": lambda assessment: assessment.session.channel,
    "Model": lambda assessment: (OVERRIDE if assessment.model_override else " ") + assessment.session.model,
}


class SessionTable(Table):
    def __init__(self, fleet: Fleet, order: SessionOrder) -> None:
        super().__init__()
        self._fleet, self._order = fleet, order
        self._longest = dict.fromkeys(_TEXTS, 0)
        self._seen: dict[str, set[str]] = {title: set() for title in _TEXTS}  # until a column has two texts

    def measure(self, changed: Iterable[str]) -> None:
        """Widen the columns of names to hold the longest. They never shrink, so the table keeps still."""
        sessions, before = (
            [assessment for row in changed if (assessment := self._fleet.sessions.get(row))],
            dict(self._longest),
        )
        for title, text_of in _TEXTS.items():
            texts, seen = {text_of(assessment)[:_LONGEST_NAME] for assessment in sessions}, self._seen[title]
            seen |= texts if len(seen) < 2 else set()
            if len(seen) > 1 or title in ("Session", "Gateway"):
                self._longest[title] = max([before[title], *map(cell_len, texts | seen)])
        if self._longest != before:
            self.lay_out()

    def _wishes(self) -> list[tuple[str, int]]:
        """Each column and each widening, by importance. One that says the same in every row has width 0."""

        def name(title: str, most: int = _LONGEST_NAME) -> tuple[str, int]:
            longest = self._longest[title]
            if not longest:
                return title, 0
            heading = len(title) + 2 if title == "Session" else len(title)
            return title, max(heading, min(most, longest))

        gateway = [name("Gateway", 10)] if self._fleet.is_several else []
        return [
            *(("Session", 18), ("Tokens", 6), ("Next", WIDEST_BRIEF), *gateway),
            *(("Context", 10 + SHARE_WIDTH), ("Today", 5), ("Idle", 4), ("Age", 4)),
            *(("Context", 20 + SHARE_WIDTH), ("Week", 5), ("Trend", 8), name("Session", 24)),
            *(name("Agent", 8), name("Model", 14), ("Next", WIDEST), name("Channel", 8), ("Due at", 6)),
            *(name("Model"), ("Tokens", 8), ("Today", 6), ("Week", 6), name("Agent"), name("Channel")),
            *(("Trend", 12), name("Session", 40), ("Idle", 7), ("Age", 7), ("Due at", 7)),
            ("Context", 30 + SHARE_WIDTH),
        ]

    def columns_for(self, width: int) -> list[Column]:
        widths: dict[str, int] = {}
        for rank, (title, wanted) in enumerate(self._wishes()):
            granted = widths | {title: wanted}
            is_new, fits = title not in widths, sum(granted.values()) + len(granted) <= width
            if wanted > widths.get(title, 0) and (fits or rank < _ESSENTIAL):
                widths = granted
            elif is_new and wanted:  # no lesser column takes its place
                break
        spare = width - sum(widths.values()) - len(widths)
        widths["Session"] = max(4, widths["Session"] + spare)
        return [Column(title, widths[title], title in _FIGURES) for title in _ORDER if title in widths]

    def heading(self, column: Column) -> Line:
        indent = "  " if column.title == "Session" else ""
        return line((indent + column.title, CALM if column.title == self._order.sort.column else MUTED))

    def cells(self, key: str, columns: Sequence[Column]) -> tuple[Line, ...]:
        assessment, recent = self._fleet.sessions.get(key), self._fleet.recent.get(key)
        return tuple(self._cell(assessment, recent, column) for column in columns) if assessment else ()

    def _cell(self, assessment: Assessment, recent: RecentSpend | None, column: Column) -> Line:
        match column.title:
            case "Session":
                sign = (f"{MANAGED} ", CALM) if assessment.rules.managed else (f"{UNMANAGED} ", MUTED)
                return sign, (safe_line(assessment.title), BOLD if assessment.rules.managed else PLAIN)
            case "Context":
                # A count that is in doubt fills nothing: it would read as a full context.
                tokens = None if assessment.count.trust == "suspect" else assessment.count.tokens
                return gauge(tokens, assessment.limits, LEVEL_STYLES[assessment.decision.level], column.width)
            case "Trend":
                return sparkline(recent.sizes if recent else (), assessment.limits.rollover, column.width)
            case "Tokens":
                return _count(assessment.count, exact=column.width > 6)
            case "Due at":
                due_at = assessment.limits.rollover
                return line((f"{due_at:,}" if column.width > 6 and due_at < 1e6 else short(due_at), MUTED))
            case "Today" | "Week":
                return _spent(recent, column)
            case "Age":
                return self._since(assessment, assessment.born_at, column.width)
            case "Idle":
                return (
                    line(("busy", GOOD))
                    if assessment.session.running
                    else self._since(assessment, assessment.idle_since, column.width)
                )
            case "Model":
                return _model(assessment, column.width)
            case "Next":
                return self._next(assessment, column.width)
        return line((safe_line(_TEXTS[column.title](assessment)), MUTED))

    def _since(self, assessment: Assessment, then: float | None, width: int) -> Line:
        if then is None:
            return line(("–" if assessment.activity else "…", FAINT))
        monitor = self._fleet.of(assessment).monitor
        words = duration((monitor.current_until or monitor.keeper.clock()) - then)
        return line(words if len(words) <= width else words.split()[0])

    def _next(self, assessment: Assessment, width: int) -> Line:
        coming, mark = self._fleet.of(assessment).forecast(assessment), "! " if assessment.warnings else ""
        words = (
            coming.words
            if width >= WIDEST and len(mark + coming.words) <= width
            else coming.brief or coming.words
        )
        return line((mark, f"bold {WARNING}"), (words, TONES[coming.tone]))


def _count(count: Count, *, exact: bool) -> Line:
    if count.tokens is None:
        return line(("unknown" if exact else "?", MUTED))
    sign = TRUST_SIGNS.get(count.trust, "")
    return line((sign, WARNING), (f"{count.tokens:,}" if exact else short(count.tokens), PLAIN))


def _spent(recent: RecentSpend | None, column: Column) -> Line:
    """Format a day's or a week's cost. Only dollars get a sign: the totals name any other unit."""
    if recent is None:
        return line(("…", FAINT))
    if not (cost := recent.today if column.title == "Today" else recent.week):
        return line(("?", MUTED) if recent.is_partial else ("–", FAINT))
    sign = "$" if recent.unit == "USD" else ""
    if recent.unit in recent.account.spend.list_priced:
        sign = LIST_PRICE_MARK + sign
    more = "+" if recent.is_partial else ""
    forms: tuple[str, ...] = ("<.01",) if cost < 0.005 else (f"{cost:.2f}", f"{cost:.0f}")
    if recent.unit == TOKENS:
        forms = (short(round(cost, -3) or cost), short(float(f"{cost:.2g}")))
    fitting = (form for form in forms if len(sign + form + more) <= column.width)
    return line(sign + next(fitting, short(cost)), (more, WARNING))


def _model(assessment: Assessment, width: int) -> Line:
    """The provider gives way before the model's own name is cut."""
    sign = OVERRIDE if assessment.model_override else ""
    names = (
        assessment.session.model,
        assessment.session.model_name,
        assessment.session.model_name.rpartition("/")[2],
    )
    name = next((name for name in names if cell_len(sign + name) <= width), names[-1])
    return line((sign + safe_line(name), WARNING if sign else MUTED))
