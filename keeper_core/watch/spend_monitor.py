"""What the sessions have cost recently, kept current beside a monitor."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta

from keeper_core.advice.history import History
from keeper_core.advice.replay import Savings
from keeper_core.advice.savings import Saving, find_savings, merged
from keeper_core.base.errors import KeeperError, UnreachableError
from keeper_core.base.tasks import timeout
from keeper_core.bill.ledger import Account, Books
from keeper_core.keeper import Keeper
from keeper_core.prices.charges import RECORDED_UNIT, Spend, day_of
from keeper_core.prices.rates import moneys, summed
from keeper_core.sessions.savings import spender_of
from keeper_core.state.meter import other_keys
from keeper_core.watch.monitor import Monitor

WEEK_DAYS = 7
PAUSE_SECONDS = 1  # between two rounds, so that a storm of events costs few reads
RECONCILE_SECONDS = 60
_TREND_CALLS = 72
_LEAST_MISSED = 0.1
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RecentSpend:
    """One session's last month. `unit` is None where nothing has a price."""

    account: Account = field(default_factory=lambda: Account("", Spend(), RECORDED_UNIT, None))
    unit: str | None = None
    today: float = 0
    week: float = 0
    spent: dict[str, float] = field(default_factory=dict)  # in the last seven days, by unit
    saved: dict[str, float] = field(default_factory=dict)  # the same
    by_hour: dict[int, float] = field(default_factory=dict)  # in USD, by the hour's number since 1970
    sizes: tuple[int, ...] = ()  # of the context at its latest model calls, oldest first
    savings: tuple[Saving, ...] = ()  # that it misses

    @property
    def has_unpriced(self) -> bool:
        return bool(self.account.spend.unpriced)

    @property
    def is_partial(self) -> bool:
        """Whether `today` and `week` leave some model calls out."""
        return self.has_unpriced or len(self.spent) > 1

    @classmethod
    def of(cls, books: Books, key: str, today: str, *, with_savings: bool = False) -> "RecentSpend":
        history, week_start = books.history(key), days_before(today, WEEK_DAYS - 1)
        account = Account.of(
            books.meters[key], history, since := midnight(days_before(today, recent_days(today) - 1))
        )
        bills, main = account.spend.bills, account.spend.main
        spent = {
            unit: sum(cost for day, cost in bill.by_day.items() if day >= week_start)
            for unit, bill in bills.items()
        }
        by_hour: dict[int, float] = defaultdict(float)
        for call, paid in zip(history.calls, history.charges, strict=True):
            if call.at >= since and paid and paid.unit == RECORDED_UNIT:
                by_hour[int(call.at // 3600)] += paid.cost
        gains = Savings.of(history) if any(spent.values()) else None
        newest = history.newest(2_000)
        return cls(
            account,
            main.unit if main else None,
            main.by_day.get(today, 0) if main else 0,
            spent[main.unit] if main else 0,
            {unit: cost for unit, cost in spent.items() if cost},
            {history.unit: gains.since(midnight(week_start))} if gains else {},
            by_hour,
            _trend(newest),
            tuple(find_savings([spender_of(books, key, newest, heeds_no=True)], midnight(week_start)))
            if with_savings and main
            else (),
        )


async def read_recent(keeper: Keeper, savings_of: Collection[str] = ()) -> list[RecentSpend]:
    """Read every session's recent spend, and the savings that those in `savings_of` miss."""
    books, today, wanted = await Books.read(keeper), day_of(keeper.clock()), set(savings_of)
    return [RecentSpend.of(books, key, today, with_savings=key in wanted) for key in books.meters]


def recommended_savings(recent: Iterable[RecentSpend]) -> list[Saving]:
    return merged(saving for spend in recent for saving in spend.savings if saving.is_recommended)


def missed_savings(recent: Iterable[RecentSpend]) -> list[Saving]:
    """The recommended savings that the last week has missed by enough to be worth a line, largest first."""
    worthwhile = (saving for saving in recommended_savings(recent) if saving.recent >= _LEAST_MISSED)
    return sorted(worthwhile, key=lambda saving: -saving.recent)


def missed_in_a_week(savings: Iterable[Saving]) -> str:
    amount = moneys(summed({saving.unit: saving.recent} for saving in savings))
    return f"{amount} of the last {WEEK_DAYS} days could have been saved."


class Spending:
    """Keeps each session's recent spend current.

    Run it beside `Monitor.run`. It reads one session at a time, the most recently active first.
    """

    def __init__(self, monitor: Monitor, *, with_savings: bool = False) -> None:
        self.recent: dict[str, RecentSpend] = {}
        self.version = 0  # rises whenever `recent` changes
        self.is_reconciled = False  # with the Gateway's own totals, at least once
        self._monitor, self._changes, self._with_savings = monitor, monitor.changes(), with_savings
        self._books = Books(monitor.keeper)
        self._pending: set[str] = set()
        self._read_at: dict[str, object] = {}
        self._today, self._reconcile_at = "", 0.0

    @property
    def is_current(self) -> bool:
        """Whether it has read all that the link allows."""
        waiting = (self._pending | self._changes.keys) if self._monitor.link == "live" else ()
        is_read = all(self._read_at.get(key) == self._state_of(key) for key in waiting)
        return is_read and (self.is_reconciled or self._monitor.link != "live")

    def spenders(self) -> list[RecentSpend]:
        """The sessions that have made a model call in the last month, listed by the Gateway or not."""
        return [spend for spend in self.recent.values() if spend.account.spend.calls]

    async def run(self, on_news: Callable[..., object]) -> None:
        """Follow the monitor for ever. `on_news` is given the keys whose figures have changed."""
        monitor = self._monitor
        while True:
            if (
                today := day_of(monitor.keeper.clock())
            ) != self._today:  # at midnight every figure is out of date
                self._today = today
                self._pending |= {*monitor.sessions, *self.recent}
                self._read_at.clear()
            has_read = False
            if monitor.link == "live":
                self._books.sessions = {key: found.session for key, found in monitor.sessions.items()}
                has_read = await self._read_pending(on_news)
                if not self._pending and time.monotonic() >= self._reconcile_at:
                    on_news(*await self._reconcile())
            await asyncio.sleep(PAUSE_SECONDS * has_read)
            with suppress(asyncio.TimeoutError):
                async with timeout(RECONCILE_SECONDS):
                    self._pending |= await self._changes.next()

    async def _read_pending(self, on_news: Callable[..., object]) -> bool:
        sessions, has_read = self._books.sessions, False
        for key in sorted(self._pending, key=lambda key: -sessions[key].updated_at if key in sessions else 0):
            if self._monitor.link != "live":
                break
            if self._read_at.get(key, ()) != (state := self._state_of(key)):
                has_read = True
                if found := self._monitor.sessions.get(key):
                    sessions[key] = found.session
                try:
                    await self._books.catch_up([key])
                    await self._sum_up(key)
                except UnreachableError:
                    break
                except Exception as error:  # its next change brings another try
                    _log.debug("%s: its spend was not read (%s)", key, KeeperError.of(error).code)
                    self.recent.setdefault(
                        key, RecentSpend(Account(key, Spend(1, {}, {"": 1}), RECORDED_UNIT, None))
                    )
                self._read_at[key] = state
                on_news(key)
            self._pending.discard(key)
        return has_read

    async def _reconcile(self) -> set[str]:
        """Take in the sessions that are gone, and what only the Gateway's totals show."""
        books, changed = self._books, set[str]()
        self._reconcile_at = time.monotonic() + RECONCILE_SECONDS
        try:
            if not self.is_reconciled:
                await books.catch_up(changed := other_keys(books.keeper.store, books.sessions))
            changed |= await books.reconcile()
            for key in changed:
                await self._sum_up(key)
        except Exception as error:
            _log.debug("the Gateway's totals were not read (%s)", KeeperError.of(error).code)
        self.version += not self.is_reconciled
        self.is_reconciled = True
        return changed

    async def _sum_up(self, key: str) -> None:
        self.recent[key] = await asyncio.to_thread(
            RecentSpend.of, self._books, key, self._today, with_savings=self._with_savings
        )
        self.version += 1

    def _state_of(self, key: str) -> object:
        """What must change for a session to be read again. A turn that runs is read once a minute."""
        if (found := self._monitor.sessions.get(key)) is None:
            return None
        row, rules = found.session, found.rules
        moved = time.monotonic() // RECONCILE_SECONDS if row.running else (row.updated_at, row.tokens)
        return (
            found.pricing,
            rules.managed,
            rules.economy,
            rules.is_declined,
            found.facts.setup.setting("agents"),
            row.session_id,
            moved,
        )


def _trend(history: History) -> tuple[int, ...]:
    """The context's size at the latest model calls, back to a little before the last rollover."""
    start = min([len(history.calls), *(index + _TREND_CALLS * 2 // 3 for index in history.rollovers[-1:])])
    return tuple(call.prompt for call in history.calls[max(0, start - _TREND_CALLS) :] if not call.is_apart)


def recent_days(today: str) -> int:
    """How many days count as recent: 30, and one more where the month has had them."""
    return max(30, date.fromisoformat(today).day)


def days_before(day: str, count: int) -> str:
    return (date.fromisoformat(day) - timedelta(count)).isoformat()


def midnight(day: str) -> float:
    """When that day begins, in local time."""
    return datetime.fromisoformat(day).timestamp()
