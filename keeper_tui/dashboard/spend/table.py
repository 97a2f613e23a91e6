"""The Spend tab's list of sessions."""

from collections.abc import Sequence
from typing import NamedTuple

from keeper_core.base.text import plural
from keeper_core.bill.breakdown import CAUSES, Family
from keeper_core.prices.charges import Bill
from keeper_core.prices.rates import moneys
from keeper_tui.dashboard.services import Services
from keeper_tui.dashboard.widgets.gauge import bar
from keeper_tui.dashboard.widgets.spans import CALM, FAINT, GOOD, MUTED, WARNING, Line, line, safe_line
from keeper_tui.dashboard.widgets.table import Column, Table


class Spender(NamedTuple):
    services: Services
    family: Family
    bill: Bill  # in the unit that the tab is in

    @property
    def name(self) -> str:
        head = self.family.head
        is_listed = head.key in self.services.monitor.sessions  # and so may have been renamed since
        return self.services.title_of(head.key) if is_listed else self.services.placed(head.name)

    def cost(self, day: str | None) -> float:
        return self.bill.by_day.get(day, 0) if day else self.bill.cost


class SpenderTable(Table):
    """The dearest sessions and jobs, of the month or of one day. Each includes its subagents."""

    DEFAULT_CSS = "SpenderTable:blur > .table--cursor { background: transparent; }"

    def __init__(self) -> None:
        super().__init__()
        self.spenders: dict[str, Spender] = {}
        self._day: str | None = None
        self._total = 0.0

    def list_day(self, day: str | None) -> None:
        has_other_columns, self._day = bool(day) != bool(self._day), day
        costs = {row: spender.cost(day) for row, spender in self.spenders.items()}
        self._total = sum(costs.values())
        self.when_empty = f"No model call is on record for {'that day' if day else 'the last month'}."
        if has_other_columns:
            self.lay_out()
        self.show(sorted((row for row in costs if costs[row] or not day), key=lambda row: -costs[row]))

    def columns_for(self, width: int) -> list[Column]:
        first = [Column("Session or job", 0), Column("Share", width // 6), Column("Cost", 13, True)]
        if self._day:
            return [*first, Column("  Mostly", 25)]
        return [*first, Column("Calls", 6, True), Column("Cached", 6, True), Column("Saved", 11, True)]

    def cells(self, key: str, columns: Sequence[Column]) -> tuple[Line, ...]:
        spender, day = self.spenders[key], self._day
        head, subagents, spend = spender.family
        share = spender.cost(day) / (self._total or 1)
        filled, rest = bar(share, columns[1].width - 5)
        family = f" + {plural(len(subagents), 'subagent')}" if subagents else ""
        first = (
            line(safe_line(spender.name), (family, MUTED)),
            line((filled, CALM), (rest, FAINT), (f"{share:5.0%}", MUTED)),
        )
        if day:
            cause = max(CAUSES, key=lambda cause: spender.bill.by_day_and_cause.get(f"{day} {cause}", 0))
            cost = spender.bill.money(spender.cost(day))
            return (*first, line(safe_line(cost)), line((f"  {CAUSES[cause]}", MUTED)))
        cost, saved = spend.main.money(spend.main.cost) if spend.main else "", ("–", FAINT)
        if head.saved:
            saved = (
                safe_line(moneys({head.unit: head.saved}, spend.list_priced)),
                GOOD if head.saved > 0 else WARNING,
            )
        return (
            *first,
            line(safe_line(cost) or ("unknown", MUTED), ("+" if len(spend.bills) > 1 else "", WARNING)),
            line((f"{spend.calls:,}", MUTED)),
            line((f"{spend.cached_tokens / (spend.prompt_tokens or 1):.0%}", MUTED)),
            line(saved),
        )
