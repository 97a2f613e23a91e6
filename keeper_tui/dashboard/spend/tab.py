"""The Spend tab: where the money of the last 30 days went, and how the budgets stand."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from typing import ClassVar

from textual import on
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical
from textual.events import DescendantFocus
from textual.message import Message
from textual.widgets import Static

from keeper_core.bill.breakdown import caveat, families, groups, month_projected, month_so_far
from keeper_core.bill.budget import standings
from keeper_core.bill.ledger import Account
from keeper_core.bill.recent import days_before, midnight, recent_days
from keeper_core.prices.charges import Bill, Spend, day_of
from keeper_core.prices.rates import gains_and_losses, moneys, summed
from keeper_tui.dashboard.fleet import Fleet, row_name
from keeper_tui.dashboard.spend.day_chart import DayChart
from keeper_tui.dashboard.spend.table import Spender, SpenderTable
from keeper_tui.dashboard.spend.turns_screen import Period, TurnsScreen
from keeper_tui.dashboard.widgets.facts import Fact, Facts
from keeper_tui.dashboard.widgets.gauge import bar, limit_style
from keeper_tui.dashboard.widgets.header import StatusLine
from keeper_tui.dashboard.widgets.spans import (
    BOLD,
    FAINT,
    GOOD,
    MUTED,
    WARNING,
    content,
    line,
    safe_line,
)
from keeper_tui.dashboard.widgets.table import Table
from keeper_tui.dashboard.widgets.toasts import toast

_BUDGET_CELLS, _BUDGETS_SHOWN = 20, 4


class SpendTab(Vertical):
    DEFAULT_CSS = """
    SpendTab {
        & > Facts { padding: 0 1; }
        & > DayChart { height: 1fr; min-height: 5; margin: 1 1 0 0; }
        & > #day { padding: 0 1; }
        & > #caveat { padding: 0 1; color: $foreground 65%; }
    }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left,h", "pick_day(-1)", "Day", key_display="← →", tooltip="Pick an earlier day"),
        Binding("right,l", "pick_day(1)", show=False),
        Binding("enter", "open", "Open", tooltip="From a day to its sessions, and on to their dearest turns"),
        Binding("down,j", "to_sessions", show=False),
        Binding("escape", "back", show=False),
        Binding("s", "go_to_session", "Go to session", tooltip="Select it on the Sessions tab"),
    ]

    @dataclass
    class Chosen(Message):
        row: str

    def __init__(self, fleet: Fleet) -> None:
        super().__init__(id="spend")
        self._fleet = fleet
        self._facts, self._chart, self.table = Facts(), DayChart(), SpenderTable()
        self._caveat = Static(id="caveat")
        self._day_line = StatusLine(id="day")
        self._days: list[str] = []
        self._bill = Bill("USD")

    def compose(self) -> ComposeResult:
        yield from (self._facts, self._chart, self._day_line, self.table, self._caveat)

    def enter(self) -> None:
        self._chart.pick(None)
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
        bill = self._bill = total.main or Bill("USD")
        by_day = {group.name: group.by_cause for group in groups("day", accounts, bill.unit)}
        days = (days_before(today, age) for age in reversed(range(recent_days(today))))
        self._days = [day for day in days if day >= min([today, *by_day])]
        self._chart.show([(day, by_day.get(day, {})) for day in self._days], bill.unit)
        self._facts.show([*_totals(total, bill, accounts, now), *self._budgets()])
        self._caveat.update(content(caveat(accounts)))
        self.table.spenders = {
            row_name(services.label, family.head.key): Spender(
                services, family, family.spend.bills.get(bill.unit) or Bill(bill.unit)
            )
            for services, listed in by_gateway.items()
            for family in families(listed)
        }
        self._show_day(self._chart.picked if self._chart.picked in self._days else None)

    def _show_day(self, day: str | None) -> None:
        self._chart.pick(day)
        self.table.list_day(day)
        self._describe_day()

    @on(DescendantFocus)
    def _describe_day(self) -> None:
        day = self._chart.picked
        words = content(("← → pick a day, and Enter shows a session's dearest turns.", MUTED))
        if day:
            hint = (
                "Enter shows this session's turns." if self.table.has_focus else "Enter goes to its sessions."
            )
            cost = safe_line(self._bill.money(self._bill.by_day.get(day, 0)))
            words = content((f"{self._period.name}: {cost}", BOLD), (f"  {hint}", MUTED))
        self._day_line.show(words)

    @property
    def _period(self) -> Period:
        if day := self._chart.picked:
            return Period(
                f"{date.fromisoformat(day):%A} {day}", midnight(day), midnight(days_before(day, -1))
            )
        return Period(f"since {self._days[0]}", midnight(self._days[0]), math.inf)

    def _budgets(self) -> list[Fact]:
        found = [
            (budget.spent / budget.limit, budget, services.label)
            for services in self._fleet.shown
            for keeper in [services.keeper]
            for budget in standings(keeper.config.budget, services.spending.spenders(), keeper.clock())
        ]
        facts: list[Fact] = []
        for share, budget, label in sorted(found, reverse=True)[:_BUDGETS_SHOWN]:
            filled, rest = bar(share, _BUDGET_CELLS)
            style = limit_style(share)
            name = safe_line(f"{budget.name} {budget.agent} {label}")
            facts.append(
                (
                    "" if facts else "Budget",
                    line((filled, style), (rest, FAINT), f" {budget.figures} ", (name, MUTED)),
                )
            )
        return facts or [("Budget", line(("none; set daily or monthly under [budget] in the config", MUTED)))]

    def action_pick_day(self, step: int) -> None:
        """The first press picks today."""
        picked, last = self._chart.picked, len(self._days) - 1
        place = self._days.index(picked) + step if picked else last
        self._show_day(self._days[max(0, min(place, last))])
        self.table.action_jump(0)
        if not self._chart.has_focus:
            self._chart.focus()

    def action_to_sessions(self) -> None:
        self.table.focus()

    def action_back(self) -> None:
        if self._chart.picked and self.table.has_focus:
            self._chart.focus()
        else:
            self._show_day(None)
            self.table.focus()

    @on(Table.Opened)
    def action_open(self) -> None:
        if self._chart.has_focus:
            self.table.focus()
        elif self.table.selected is not None:
            spender = self.table.spenders[self.table.selected]
            bill = spender.bill if spender.bill.calls else spender.family.spend.main or spender.bill
            self.app.push_screen(
                TurnsScreen(spender.services, spender.family, spender.name, self._period, bill)
            )

    def action_go_to_session(self) -> None:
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
    gained, lost = gains_and_losses(summed({each.unit: each.saved} for each in accounts if each.saved))
    spans = line(
        (safe_line(total.figure) or "nothing", BOLD),
        ("; ", MUTED),
        f"{total.cached_tokens / (total.prompt_tokens or 1):.0%}",
        (" of input cached", MUTED),
    )
    if gained:
        spans += line(("; the keeper saved ", MUTED), (safe_line(moneys(gained, total.list_priced)), GOOD))
    if lost:
        spans += line(("; rollovers cost ", MUTED), (safe_line(moneys(lost, total.list_priced)), WARNING))
    yield f"{recent_days(today)} days", spans
