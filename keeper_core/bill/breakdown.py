"""A Gateway's bill, grouped in the ways that people ask for it."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from datetime import date, timedelta
from typing import Literal, NamedTuple

from keeper_core.bill.ledger import Account, root_of
from keeper_core.bill.recent import days_before, midnight
from keeper_core.prices.charges import Bill, Spend, day_of
from keeper_core.prices.rates import LIST_PRICE_MARK, TOKENS, WEIGHTS_IN_WORDS

View = Literal["day", "week", "month", "agent", "model", "cause"]
CAUSES = {
    "conversation": "conversation",
    "heartbeat": "heartbeats",
    "scheduled": "scheduled jobs",
    "wake": "other wakes",
    "keeper": "the keeper's turns",
}
_PACE_DAYS, _DAY = 7, 86_400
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


def _dearest_first(spend: Spend, key: str) -> tuple[bool, bool, bool, str, float, str]:
    """Rank within each unit, as two units cannot be compared."""
    bill = spend.in_money or spend.main or Bill("")
    return not bill.unit, bill.unit == TOKENS, bill.unit != "USD", bill.unit, -bill.cost, key


def month_so_far(bill: Bill, today: str) -> float:
    return sum(cost for day, cost in bill.by_day.items() if day[:7] == today[:7])


def month_projected(bill: Bill, now: float) -> float:
    """Project this month's cost: what is spent, and the time that is left at the pace of the last seven days."""
    today = day_of(now)
    first_day = days_before(today, _PACE_DAYS - 1)
    # Less than a day says too little about nights.
    seconds = max(_DAY, now - max(midnight(first_day), bill.first_at))
    pace = sum(cost for day, cost in bill.by_day.items() if first_day <= day <= today) / seconds
    next_month = (date.fromisoformat(today).replace(day=28) + timedelta(4)).replace(day=1)
    return month_so_far(bill, today) + pace * (midnight(next_month.isoformat()) - now)


def caveat(accounts: Collection[Account]) -> str:
    """Say what a total of these accounts leaves out, or only estimates."""
    parts = ["Not counted: what OpenClaw records nowhere, such as memory flushes, recaps and summaries."]
    reasons = sorted(
        {reason for account in accounts if account.spend.calls for reason in account.undercounts}
    )
    if reasons:
        parts.append(f"A lower bound: {'; '.join(reasons)}.")
    if any(account.spend.list_priced for account in accounts):
        parts.append(f"{LIST_PRICE_MARK} marks list prices, which a subscription does not charge.")
    if any(TOKENS in (*account.spend.bills, account.unit) for account in accounts):
        parts.append(WEIGHTS_IN_WORDS)
    return " ".join(parts)
