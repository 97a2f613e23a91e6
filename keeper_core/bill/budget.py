"""How spend stands against the budgets, and what is worth an alert."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

from keeper_core.base.text import chat_name, one_line
from keeper_core.bill.recent import RecentSpend
from keeper_core.config.schema import BudgetTable
from keeper_core.prices.charges import Spend, day_of
from keeper_core.prices.rates import TOKENS, dollars_worth, money, same_unit

_LEVELS = (100, 80)
_SURGE_TIMES, _LEAST_SURGE, _FEWEST_HOURS = 4, 2, 6


class Standing(NamedTuple):
    """One budget in its current period. `agent` is empty for the whole Gateway's."""

    agent: str
    name: str  # "daily" or "monthly"
    period: str
    spent: float
    limit: float
    dearest: str  # the name of the session that spent the most
    dearest_key: str
    unit: str
    is_list_price: bool

    @property
    def title(self) -> str:
        return f"the {self.name} budget" + (self.agent and f" of {self.agent}")

    @property
    def figures(self) -> str:
        spent = money(self.spent, self.unit, is_list_price=self.is_list_price)
        return f"{spent} of {money(self.limit, self.unit)} ({self.spent / self.limit:.0%})"

    @property
    def level(self) -> int:
        return level_of(self.spent / self.limit)

    @property
    def warning(self) -> str:
        """The words for a budget that has reached a level."""
        state = "is used up" if self.level == 100 else f"is {self.level}% used"
        return f"{self.title.capitalize()} {state}: {self.figures}."


class Alert(NamedTuple):
    """A warning about spend. It is told once for each `name` and `occasion`."""

    event: str
    name: str
    occasion: str
    text: str
    private: str = ""  # more words, which quote the conversation, and so are not for the webhook
    key: str = ""  # of the session that it names

    @property
    def for_owner(self) -> str:
        return f"{self.text} {self.private}".strip()


def level_of(share: float) -> int:
    """The highest percentage worth an alert that this share of a limit has reached, or 0."""
    return next((level for level in _LEVELS if round(100 * share, 6) >= level), 0)


def standings(budget: BudgetTable, recent: Collection[RecentSpend], now: float) -> Iterator[Standing]:
    for agent, limits in {"": budget, **budget.agents}.items():
        own = [each for each in recent if agent.lower() in ("", each.account.agent)]
        for name, period, limit in (
            ("daily", day_of(now), limits.daily),
            ("monthly", day_of(now)[:7], limits.monthly),
        ):
            if limit:
                spent = [(_spent_in(period, each), each.account.name, each.account.key) for each in own]
                total = sum(cost for cost, _, _ in spent)
                _, dearest, key = max(spent, default=(0, "", ""))
                yield Standing(agent, name, period, total, limit, dearest, key, *_unit_of(budget, own))


def alerts(budget: BudgetTable, recent: Collection[RecentSpend], now: float) -> Iterator[Alert]:
    """All that holds now: the higher level that each budget has reached, and an hour far dearer than usual."""
    for standing in standings(budget, recent, now):
        if level := standing.level:
            text = f"{standing.warning} {chat_name(standing.dearest)} spent the most."
            yield Alert(
                "budget",
                f"{standing.agent}-{standing.name}-{level}",
                f"{standing.period} {standing.limit}",
                text,
                key=standing.dearest_key,
            )
    by_hour, hour = defaultdict[int, float](float), int(now // 3600)
    for number, cost in (pair for each in recent for pair in each.budgeted.by_hour.items()):
        by_hour[number] += cost
    # Most hours hold a heartbeat or two, so the usual is that of a busy one.
    earlier = sorted(cost for number, cost in by_hour.items() if number < hour - 1)
    usual = earlier[len(earlier) * 9 // 10] if len(earlier) >= _FEWEST_HOURS else None
    unit, is_list_price = _unit_of(budget, recent)
    for number in (hour - 1, hour):
        if usual and by_hour[number] > max(_SURGE_TIMES * usual, _LEAST_SURGE * dollars_worth(unit)):
            dearest = max(recent, key=lambda each: each.budgeted.by_hour.get(number, 0)).account
            spent, as_usual = (
                money(each, unit, is_list_price=is_list_price) for each in (by_hour[number], usual)
            )
            text = f"One hour cost {spent}, and a busy one usually costs {as_usual}."
            yield Alert(
                "surge",
                "surge",
                day_of(number * 3600),
                f"{text} {chat_name(dearest.name)} spent the most.",
                key=dearest.key,
            )
            return


def misses_most(budget: BudgetTable, recent: Collection[RecentSpend]) -> str | None:
    """Warn of a budget that says little, as most of the spend is in another unit."""
    main = Spend.total(each.account.spend for each in recent).main
    if not (budget.has_limit and main) or budget.unit.lower() in (TOKENS, main.unit.lower()):
        return None
    return one_line(
        f'The budget is in {budget.unit}, and most recent spend is not. Set unit = "{main.unit}" under [budget].'
    )


def _spent_in(period: str, recent: RecentSpend) -> float:
    return sum(cost for day, cost in recent.budgeted.by_day.items() if day.startswith(period))


def _unit_of(budget: BudgetTable, recent: Collection[RecentSpend]) -> tuple[str, bool]:
    """The budget's unit, and whether any of this spend in it is only a list price."""
    return same_unit(budget.unit, (each.budgeted.unit for each in recent)), any(
        each.budgeted.has_list_prices for each in recent
    )
