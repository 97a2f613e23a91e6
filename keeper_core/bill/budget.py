"""How spend stands against the budgets, and what is worth an alert. The keeper never stops a turn."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

from keeper_core.base.text import chat_name
from keeper_core.bill.recent import RecentSpend
from keeper_core.config.schema import BudgetTable
from keeper_core.prices.charges import RECORDED_UNIT, day_of
from keeper_core.prices.rates import money

_LEVELS = (100, 80)
_SURGE_TIMES, _LEAST_SURGE, _FEWEST_HOURS = 4, 2, 6


class Standing(NamedTuple):
    """One budget in its current period. `agent` is empty for the whole Gateway's."""

    agent: str
    name: str  # "daily" or "monthly"
    period: str
    spent: float
    limit: float
    dearest: str

    @property
    def title(self) -> str:
        return f"the {self.name} budget" + (self.agent and f" of {self.agent}")

    @property
    def figures(self) -> str:
        return f"{_dollars(self.spent)} of {_dollars(self.limit)} ({self.spent / self.limit:.0%})"


class Alert(NamedTuple):
    """A warning about spend. It is told once for each `name` and `occasion`."""

    event: str
    name: str
    occasion: str
    text: str


def standings(budget: BudgetTable, recent: Collection[RecentSpend], now: float) -> Iterator[Standing]:
    for agent, limits in {"": budget, **budget.agents}.items():
        own = [each for each in recent if agent.lower() in ("", each.account.agent)]
        for name, period, limit in (
            ("daily", day_of(now), limits.daily),
            ("monthly", day_of(now)[:7], limits.monthly),
        ):
            if limit:
                spent = [(_spent_in(period, each), each.account.name) for each in own]
                yield Standing(
                    agent, name, period, sum(cost for cost, _ in spent), limit, max(spent, default=(0, ""))[1]
                )


def alerts(budget: BudgetTable, recent: Collection[RecentSpend], now: float) -> Iterator[Alert]:
    """All that holds now: the higher level that each budget has reached, and an hour far dearer than usual."""
    for standing in standings(budget, recent, now):
        if level := next(
            (level for level in _LEVELS if 100 * standing.spent >= level * standing.limit), None
        ):
            state = "is used up" if level == 100 else f"is {level}% used"
            text = f"{standing.title.capitalize()} {state}: {standing.figures}."
            text += f" {chat_name(standing.dearest)} spent the most."
            yield Alert(
                "budget",
                f"{standing.agent}-{standing.name}-{level}",
                f"{standing.period} {standing.limit}",
                text,
            )
    by_hour, hour = defaultdict[int, float](float), int(now // 3600)
    for number, cost in (pair for each in recent for pair in each.by_hour.items()):
        by_hour[number] += cost
    # Most hours hold a heartbeat or two, so the usual is that of a busy one.
    earlier = sorted(cost for number, cost in by_hour.items() if number < hour - 1)
    usual = earlier[len(earlier) * 9 // 10] if len(earlier) >= _FEWEST_HOURS else None
    for number in (hour - 1, hour):
        if usual and by_hour[number] > max(_SURGE_TIMES * usual, _LEAST_SURGE):
            dearest = max(recent, key=lambda each: each.by_hour.get(number, 0)).account.name
            text = (
                f"One hour cost {_dollars(by_hour[number])}, and a busy one usually costs {_dollars(usual)}."
            )
            yield Alert(
                "surge", "surge", day_of(number * 3600), f"{text} {chat_name(dearest)} spent the most."
            )
            return


def _spent_in(period: str, recent: RecentSpend) -> float:
    bill = recent.account.spend.bills.get(RECORDED_UNIT)
    return sum(cost for day, cost in bill.by_day.items() if day.startswith(period)) if bill else 0


def _dollars(cost: float) -> str:
    return money(cost, RECORDED_UNIT)
