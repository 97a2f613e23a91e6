"""The Spend tab: where the money of the last 30 days went, and how the budgets stand."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.message import Message
from textual.widgets import Static

from keeper_core.base.text import plural
from keeper_core.bill.breakdown import Family, caveat, families, groups, month_projected, month_so_far
from keeper_core.bill.budget import standings
from keeper_core.bill.ledger import Account
from keeper_core.bill.recent import days_before, recent_days
from keeper_core.prices.charges import Bill, Spend, day_of
from keeper_core.prices.rates import moneys, summed
from keeper_tui.dashboard.fleet import Fleet, row_name
from keeper_tui.dashboard.services import Services
from keeper_tui.dashboard.spend.day_chart import DayChart
from keeper_tui.dashboard.widgets.facts import Fact, Facts
from keeper_tui.dashboard.widgets.gauge import bar
from keeper_tui.dashboard.widgets.spans import (
    ALARM,
    BOLD,
    CALM,
    FAINT,
    GOOD,
    MUTED,
    WARNING,
    Line,
    content,
    line,
    safe_line,
)
from keeper_tui.dashboard.widgets.table import Column, Table
from keeper_tui.dashboard.widgets.toasts import toast

_BUDGET_CELLS, _BUDGETS_SHOWN = 20, 4


class _Spender(NamedTuple):
    services: Services
    family: Family
    share: float


class SpenderTable(Table):
    """The dearest sessions and jobs. Each includes its subagents."""

    def __init__(self) -> None:
        super().__init__()
        self.spenders: dict[str, _Spender] = {}

    def columns_for(self, width: int) -> list[Column]:
        figures = [Column("Cost", 13, True), Column("Calls", 6, True), Column("Cached", 6, True)]
        return [Column("Session or job", 0), Column("Share", width // 6), *figures, Column("Saved", 11, True)]

    def cells(self, key: str, columns: Sequence[Column]) -> tuple[Line, ...]:
        services, (head, subagents, spend), share = self.spenders[key]
        name = services.title_of(head.key) if head.name == head.key else head.name
        filled, rest = bar(share, columns[1].width - 5)
        cost = spend.main.money(spend.main.cost) if spend.main else ""
        family = f" + {plural(len(subagents), 'subagent')}" if subagents else ""
        saved = ("–", FAINT)
        if head.saved:
            saved = (
                safe_line(moneys({head.unit: head.saved}, spend.list_priced)),
                GOOD if head.saved > 0 else WARNING,
            )
        return (
            line(safe_line(name), (family, MUTED)),
            line((filled, CALM), (rest, FAINT), (f"{share:5.0%}", MUTED)),
            line(safe_line(cost) or ("unknown", MUTED), ("+" if len(spend.bills) > 1 else "", WARNING)),
            line((f"{spend.calls:,}", MUTED)),
            line((f"{spend.cached_tokens / (spend.prompt_tokens or 1):.0%}", MUTED)),
            line(saved),
        )


class SpendTab(Vertical):
    DEFAULT_CSS = """
    SpendTab {
        & > Facts { padding: 0 1; }
        & > DayChart { height: 1fr; min-height: 5; margin: 1 1 0 0; }
        & > #caveat { padding: 0 1; color: $foreground 65%; }
    }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "open", "Go to session", tooltip="Select it on the Sessions tab"),
    ]

    @dataclass
    class Chosen(Message):
        row: str

    def __init__(self, fleet: Fleet) -> None:
        super().__init__(id="spend")
        self._fleet = fleet
        self._facts, self._chart, self.table = Facts(), DayChart(), SpenderTable()
        self._caveat = Static(id="caveat")
        self.table.when_empty = "No model call is on record for the last month."

    def compose(self) -> ComposeResult:
        yield from (self._facts, self._chart, self.table, self._caveat)

    def enter(self) -> None:
        self.add_up()
        self.table.action_jump(0)
        self.table.focus()

    def add_up(self) -> None:
        if not self.display:
            return
        by_gateway = {
            services: [spend.account for spend in services.spending.spenders()]
            for services in self._fleet.shown
        }
        accounts = [account for listed in by_gateway.values() for account in listed]
        total, now = Spend.total(account.spend for account in accounts), self._fleet.first.keeper.clock()
        today = day_of(now)
        bill = total.main or Bill("USD")
        by_day = {group.name: group.by_cause for group in groups("day", accounts, bill.unit)}
        days = (days_before(today, age) for age in reversed(range(recent_days(today))))
        self._chart.show([(day, by_day.get(day, {})) for day in days], bill.unit)
        self._facts.show([*_totals(total, bill, accounts, now), *self._budgets()])
        self._caveat.update(content(caveat(accounts)))
        spenders = (
            _Spender(services, family, family.spend.bills.get(bill.unit, Bill("")).cost / (bill.cost or 1))
            for services, listed in by_gateway.items()
            for family in families(listed)
        )
        self.table.spenders = {
            row_name(spender.services.label, spender.family.head.key): spender
            for spender in sorted(spenders, key=lambda spender: -spender.share)
        }
        self.table.show(list(self.table.spenders))

    def _budgets(self) -> list[Fact]:
        found = [
            (budget.spent / budget.limit, budget, services.label)
            for services in self._fleet.shown
            for keeper in [services.keeper]
            for budget in standings(keeper.config.file.budget, services.spending.spenders(), keeper.clock())
        ]
        facts: list[Fact] = []
        for share, budget, label in sorted(found, reverse=True)[:_BUDGETS_SHOWN]:
            filled, rest = bar(share, _BUDGET_CELLS)
            style = _budget_style(share)
            name = safe_line(f"{budget.name} {budget.agent} {label}")
            facts.append(
                (
                    "" if facts else "Budget",
                    line((filled, style), (rest, FAINT), f" {budget.figures} ", (name, MUTED)),
                )
            )
        return facts or [("Budget", line(("none; set daily or monthly under [budget] in the config", MUTED)))]

    @on(Table.Opened)
    def action_open(self) -> None:
        row = self.table.selected
        if row is not None and row in self._fleet.sessions:
            self.post_message(self.Chosen(row))
        elif row is not None:
            toast(self.app, "No session to go to", "The Gateway does not list this one.")


def _totals(total: Spend, bill: Bill, accounts: list[Account], now: float) -> Iterator[Fact]:
    today = day_of(now)

    def amount(cost: float) -> str:
        return safe_line(bill.money(cost))

    yield (
        "Spent",
        line(
            *((amount(bill.by_day.get(today, 0)), BOLD), (" today, ", MUTED)),
            *((amount(month_so_far(bill, today)), BOLD), (" this month, heading for ", MUTED)),
            amount(month_projected(bill, now)),
        ),
    )
    saved = summed({account.unit: account.saved} for account in accounts if account.saved)
    yield (
        f"{recent_days(today)} days",
        line(
            *(
                (
                    safe_line(total.figure) or "nothing",
                    BOLD,
                ),
                ("; ", MUTED),
            ),
            *(
                f"{total.cached_tokens / (total.prompt_tokens or 1):.0%}",
                (" of input cached", MUTED),
            ),
            *(
                [("; the keeper saved ", MUTED), (safe_line(moneys(saved, total.list_priced)), GOOD)]
                if saved
                else []
            ),
        ),
    )


def _budget_style(share: float) -> str:
    if share >= 1:
        return ALARM
    return WARNING if share >= 0.8 else GOOD
