"""A Gateway's bill, grouped in the ways that people ask for it."""

import calendar
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from datetime import date, timedelta
from typing import Literal, NamedTuple

from keeper_core.bill.ledger import Account, root_of
from keeper_core.prices.charges import Bill, Spend

View = Literal["day", "week", "month", "agent", "model", "cause"]
CAUSES = {
    "conversation": "conversation",
    "heartbeat": "heartbeats",
    "scheduled": "scheduled jobs",
    "keeper": "the keeper's turns",
}
_PACE_DAYS = 7
_PERIODS: dict[str, Callable[[date], str]] = {
    "day": date.isoformat,
    "week": lambda day: (day - timedelta(day.weekday())).isoformat(),
    "month": lambda day: f"{day:%Y-%m}",
}


class Group(NamedTuple):
    """One row of a view. A week is named by its Monday. Models and causes have no `by_cause`."""

    name: str
    cost: float
    by_cause: dict[str, float]


class Family(NamedTuple):
    """A session and the subagents that it spawned, with their spend together."""

    head: Account
    subagents: list[Account]
    spend: Spend


def groups(view: View, accounts: Collection[Account], unit: str) -> list[Group]:
    """Group what was paid in one unit: periods oldest first, and all else dearest first."""
    costs: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for account in accounts:
        for name, cause, cost in _parts(view, account, account.spend.bills.get(unit) or Bill(unit)):
            costs[name][cause] += cost
    found = [
        Group(name, sum(parts.values()), {cause: cost for cause, cost in parts.items() if cause})
        for name, parts in sorted(costs.items())
    ]
    return found if view in _PERIODS else sorted(found, key=lambda group: -group.cost)


def _parts(view: View, account: Account, bill: Bill) -> Iterator[tuple[str, str, float]]:
    if view in _PERIODS:
        for day_and_cause, cost in bill.by_day_and_cause.items():
            day, cause = day_and_cause.split()
            yield _PERIODS[view](date.fromisoformat(day)), cause, cost
    elif view == "agent":
        yield from ((account.agent or "unattributed", cause, cost) for cause, cost in bill.by_cause.items())
    else:
        split = bill.by_model if view == "model" else bill.by_cause
        yield from ((name, "", cost) for name, cost in split.items())


def families(accounts: Iterable[Account]) -> list[Family]:
    """Put each subagent under its parent, and list those that have spent anything, dearest first."""
    by_key = {account.key: account for account in accounts}
    parents = {key: account.parent for key, account in by_key.items()}
    members: dict[str, list[Account]] = defaultdict(list)
    for account in sorted(by_key.values(), key=lambda account: _dearest_first(account.spend, account.key)):
        if account.spend.calls:
            members[root_of(account.key, parents)].append(account)
    found = (
        Family(
            by_key[key],
            [account for account in family if account.key != key],
            Spend.total(account.spend for account in family),
        )
        for key, family in members.items()
    )
    return sorted(found, key=lambda family: _dearest_first(family.spend, family.head.key))


def _dearest_first(spend: Spend, key: str) -> tuple[bool, bool, str, float, str]:
    """Rank within each unit, as two units cannot be compared."""
    bill = spend.main or Bill("")
    return not bill.unit, bill.unit != "USD", bill.unit, -bill.cost, key


def month_so_far(bill: Bill, today: str) -> float:
    return sum(cost for day, cost in bill.by_day.items() if day[:7] == today[:7])


def month_projected(bill: Bill, today: str) -> float:
    """Project this month's cost: what is spent, and the days that are left at the pace of the last seven."""
    now = date.fromisoformat(today)
    ages = {(now - date.fromisoformat(day)).days: cost for day, cost in bill.by_day.items()}
    days = max(1, min(_PACE_DAYS, 1 + max(ages, default=0)))
    pace = sum(cost for age, cost in ages.items() if age < days) / days
    return month_so_far(bill, today) + pace * (calendar.monthrange(now.year, now.month)[1] - now.day)
