"""What a session has cost lately: today, this week and this month."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta

from keeper_core.advice.history import History
from keeper_core.advice.replay import RolloverSavings
from keeper_core.advice.savings import Saving
from keeper_core.bill.ledger import NEWEST_CALLS, Account, SessionBill
from keeper_core.prices.charges import RECORDED_UNIT, Spend, day_of

WEEK_DAYS = 7
_TREND_CALLS = 72


@dataclass(frozen=True)
class Budgeted:
    """What counts towards a budget, in that budget's unit."""

    unit: str = RECORDED_UNIT
    by_day: dict[str, float] = field(default_factory=dict)
    by_hour: dict[int, float] = field(default_factory=dict)  # by the hour's number since 1970
    has_list_prices: bool = False

    @classmethod
    def of(cls, history: History, since: float, unit: str) -> "Budgeted":
        by_day, by_hour, has_list_prices = (
            defaultdict[str, float](float),
            defaultdict[int, float](float),
            False,
        )
        for call, paid in zip(history.calls, history.charges_in(unit), strict=True):
            if paid and call.at >= since:
                by_day[day_of(call.at)] += paid.cost
                by_hour[int(call.at // 3600)] += paid.cost
                has_list_prices |= paid.is_list_price
        return cls(unit, by_day, by_hour, has_list_prices)


@dataclass(frozen=True)
class RecentSpend:
    """One session's last month. `unit` is None where no call has any usage."""

    account: Account = field(default_factory=lambda: Account("", Spend(), RECORDED_UNIT, None))
    unit: str | None = None
    today: float = 0
    week: float = 0
    spent: dict[str, float] = field(default_factory=dict)  # in the last seven days, by unit
    saved: dict[str, float] = field(default_factory=dict)  # the same
    budgeted: Budgeted = field(default_factory=Budgeted)
    sizes: tuple[int, ...] = ()  # of the context at its latest model calls, oldest first
    savings: tuple[Saving, ...] = ()  # that it misses

    @property
    def has_unknown(self) -> bool:
        return bool(self.account.spend.without_usage)

    @property
    def is_partial(self) -> bool:
        """Whether `today` and `week` leave some model calls out."""
        return self.has_unknown or len(self.spent) > 1

    @classmethod
    def of(cls, session: SessionBill, today: str, budget_unit: str) -> "RecentSpend":
        history, week_start = session.history, days_before(today, WEEK_DAYS - 1)
        since = recent_start(today)
        account = session.since(since)
        bills, main = account.spend.bills, account.spend.main
        spent = {
            unit: sum(cost for day, cost in bill.by_day.items() if day >= week_start)
            for unit, bill in bills.items()
        }
        gains = RolloverSavings.of(history) if any(spent.values()) else None
        return cls(
            account,
            main.unit if main else None,
            main.by_day.get(today, 0) if main else 0,
            spent[main.unit] if main else 0,
            {unit: cost for unit, cost in spent.items() if cost},
            {history.unit: gains.since(midnight(week_start))} if gains else {},
            Budgeted.of(history, since, budget_unit),
            _trend(history.newest(NEWEST_CALLS)),
        )


def list_priced(recent: Iterable[RecentSpend]) -> set[str]:
    """The units in which some of this spend is only a list price."""
    return {unit for spend in recent for unit in spend.account.spend.list_priced}


def _trend(history: History) -> tuple[int, ...]:
    """The context's size at the latest model calls, back to a little before the last cut."""
    start = min([len(history.calls), *(index + _TREND_CALLS * 2 // 3 for index in history.cuts[-1:])])
    return tuple(call.prompt for call in history.calls[max(0, start - _TREND_CALLS) :] if not call.is_apart)


def recent_days(today: str) -> int:
    """How many days count as recent: 30, and one more where the month has had them."""
    return max(30, date.fromisoformat(today).day)


def recent_start(today: str) -> float:
    return midnight(days_before(today, recent_days(today) - 1))


def days_before(day: str, count: int) -> str:
    return (date.fromisoformat(day) - timedelta(count)).isoformat()


def midnight(day: str) -> float:
    """When that day begins, in local time."""
    return datetime.fromisoformat(day).timestamp()
