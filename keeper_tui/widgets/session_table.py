"""The table of sessions: which columns fit, and what each says."""

from collections.abc import Sequence

from keeper_core.base.text import duration
from keeper_core.keeper import Assessment
from keeper_core.live.spending import Lately
from keeper_core.policy.tokens import Count
from keeper_tui.cost.chart import short
from keeper_tui.services import Services
from keeper_tui.widgets.gauge import LEVEL_STYLES, gauge
from keeper_tui.widgets.session_facts import state_of
from keeper_tui.widgets.session_order import SessionOrder
from keeper_tui.widgets.spans import BOLD, CALM, FAINT, MUTED, PLAIN, WARNING, Line, line, safe_line
from keeper_tui.widgets.table import Column, Table

TRUST_SIGNS = {"stale": "~", "estimate": "≈", "suspect": "?"}
MANAGED, UNMANAGED, OVERRIDE = "●", "○", "*"

_ROOMY, _WITH_KEYS = 116, 132
_SHORT_STATE = 15


class SessionTable(Table):
    def __init__(self, services: Services, order: SessionOrder) -> None:
        super().__init__()
        self._services, self._order = services, order

    def columns_for(self, width: int) -> list[Column]:
        roomy, with_keys = width >= _ROOMY, width >= _WITH_KEYS
        return [
            Column("Session", width // 7 if with_keys else 0),
            *([Column("Key", 0)] if with_keys else []),
            Column("Context", max(10, (width - 79) // 5) if roomy else 8),
            Column("Tokens", 9 if roomy else 6, right=True),
            Column("Today", 6 if roomy else 5, right=True),
            Column("Week", 6 if roomy else 5, right=True),
            Column("Age", 7 if roomy else 4, right=True),
            Column("Idle", 7 if roomy else 4, right=True),
            Column("Model", max(13, width // 10) if roomy else 8),
            Column("State", 22 if roomy else _SHORT_STATE),
        ]

    def heading(self, column: Column) -> Line:
        indent = "  " if column.title == "Session" else ""
        return line((indent + column.title, CALM if column.title == self._order.sort.column else MUTED))

    def cells(self, key: str, columns: Sequence[Column]) -> tuple[Line, ...]:
        one = self._services.monitor.sessions.get(key)
        return tuple(self._cell(one, column) for column in columns) if one else ()

    def _cell(self, one: Assessment, column: Column) -> Line:
        match column.title:
            case "Session":
                sign = (f"{MANAGED} ", CALM) if one.rules.managed else (f"{UNMANAGED} ", MUTED)
                return sign, (safe_line(one.title), BOLD if one.rules.managed else PLAIN)
            case "Key":
                return line((safe_line(one.key), MUTED))
            case "Context":
                # A count that is in doubt fills nothing: it would read as a full context.
                tokens = None if one.count.trust == "suspect" else one.count.tokens
                return gauge(tokens, one.limits, LEVEL_STYLES[one.decision.level], column.width)
            case "Tokens":
                return _count(one.count, exact=column.width > 6)
            case "Today" | "Week":
                return _spent(self._services.spending.lately.get(one.key), column)
            case "Age":
                return self._since(one, one.born_at, column.width)
            case "Idle":
                return (
                    line(("–", FAINT))
                    if one.session.running
                    else self._since(one, one.idle_since, column.width)
                )
            case "Model":
                return _model(one, with_provider=column.width > 8)
            case "State":
                return self._state(one, column.width)
        return ()

    def _since(self, one: Assessment, then: float | None, width: int) -> Line:
        if then is None:
            return line(("–" if one.activity else "…", FAINT))
        monitor = self._services.monitor
        words = duration((monitor.current_until or monitor.keeper.clock()) - then)
        return line(words if len(words) <= width else words.split()[0])

    def _state(self, one: Assessment, width: int) -> Line:
        if progress := self._services.under_way.get(one.key):
            return line((f"{progress.step.number}/9 {progress.step.value}", f"bold {CALM}"))
        words, style = state_of(one, self._services.keeper.clock(), brief=width <= _SHORT_STATE)
        return line((words, style), (" !" if one.warnings else "", f"bold {WARNING}"))


def _count(count: Count, *, exact: bool) -> Line:
    if count.tokens is None:
        return line(("unknown" if exact else "?", MUTED))
    sign = TRUST_SIGNS.get(count.trust, "")
    return line((sign, WARNING), (f"{count.tokens:,}" if exact else short(count.tokens), PLAIN))


def _spent(lately: Lately | None, column: Column) -> Line:
    """Another unit than dollars has no sign here: the totals and the Cost tab name it."""
    if lately is None:
        return line(("…", FAINT))
    if not (cost := lately.today if column.title == "Today" else lately.week):
        return line(("?", MUTED) if lately.is_partial else ("–", FAINT))
    sign, more = "$" * (lately.unit == "USD"), "+" * lately.is_partial
    forms = ("<.01",) if cost < 0.005 else (f"{cost:.2f}", f"{cost:.0f}")
    fitting = (form for form in forms if len(sign + form + more) <= column.width)
    return line(sign + next(fitting, short(cost)), (more, WARNING))


def _model(one: Assessment, *, with_provider: bool) -> Line:
    name = safe_line(one.session.model if with_provider else one.session.model_name)
    return line((OVERRIDE + name, WARNING) if one.model_override else (name, MUTED))
