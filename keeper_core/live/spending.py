"""What sessions have cost: once for a command, or kept current beside a monitor."""

import asyncio
import logging
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import date, datetime, time, timedelta

from keeper_core.base.errors import BusyError, KeeperError, RefusedError, ReplyError, UnreachableError
from keeper_core.cost.history import History
from keeper_core.cost.replay import Savings
from keeper_core.cost.spend import Spend, day_of
from keeper_core.gateway.sessions import Session
from keeper_core.keeper import Keeper
from keeper_core.live.monitor import Monitor
from keeper_core.state.meter import Meter, other_keys

WEEK_DAYS = 7
_READS_AT_ONCE = 8
_TREND_REQUESTS = 72
PAUSE_SECONDS = 1  # between two rounds, so that a storm of events costs few reads
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Account:
    """`saved` is in `unit`, and None before the first rollover."""

    key: str
    spend: Spend
    unit: str
    saved: float | None
    faults: tuple[str, ...] = ()

    @classmethod
    def of(cls, meter: Meter, history: History, since: float) -> "Account":
        requests = history.requests
        is_whole = not requests or requests[0].at >= since
        spend = (
            history.spend
            if is_whole
            else Spend.of((one for one in requests if one.at >= since), history.prices)
        )
        savings = Savings.of(history)
        return cls(
            meter.key, spend, history.unit, savings.since(since) if savings else None, tuple(meter.faults)
        )


async def read_history(keeper: Keeper, key: str) -> tuple[Meter, History]:
    """Of one session, which may be gone from the Gateway."""
    try:
        session = await keeper.gateway.session(key)
    except KeeperError as error:
        if error.code != "no_session" or key not in other_keys(keeper.store, ()):
            raise
        session = None
    meter = await caught_up(keeper, key, session)
    return meter, keeper.sources.history(meter, session)


async def read_accounts(keeper: Keeper, since: float = -math.inf) -> list[Account]:
    """Of every session that the Gateway lists, and of those that only the keeper remembers."""
    sessions: dict[str, Session | None] = {one.key: one for one in await keeper.gateway.sessions()}
    sessions |= dict.fromkeys(other_keys(keeper.store, sessions))
    turns = asyncio.Semaphore(_READS_AT_ONCE)

    async def account(key: str, session: Session | None) -> Account:
        async with turns:
            meter = await caught_up(keeper, key, session)
            return Account.of(meter, keeper.sources.history(meter, session), since)

    return await asyncio.gather(*(account(key, session) for key, session in sessions.items()))


async def caught_up(keeper: Keeper, key: str, session: Session | None) -> Meter:
    """One session's trouble is noted, and leaves the others their figures."""
    try:
        meter = Meter.open(keeper.store, key)
    except OSError as error:
        raise KeeperError.of(error) from None
    try:
        await meter.catch_up(keeper.gateway, session)
    except (BusyError, RefusedError, ReplyError) as error:
        meter.faults.append(f"Its newest requests are not counted: {error}")
    try:
        meter.save()
    except OSError as error:
        meter.faults.append(f"The next run will read it again. {KeeperError.of(error)}")
    return meter


@dataclass(frozen=True)
class Lately:
    """One session's last seven days, today included. `unit` is None where nothing has a price."""

    unit: str | None = None
    today: float = 0
    week: float = 0
    has_unpriced: bool = False
    spent: dict[str, float] = field(default_factory=dict)  # by unit
    saved: dict[str, float] = field(default_factory=dict)
    sizes: tuple[int, ...] = ()  # of the context at its latest requests, oldest first

    @property
    def is_partial(self) -> bool:
        """`today` and `week` leave some requests out."""
        return self.has_unpriced or len(self.spent) > 1

    @classmethod
    def of(cls, account: Account, today: str) -> "Lately":
        spend, saved = account.spend, {} if account.saved is None else {account.unit: account.saved}
        if (bill := spend.main) is None:
            return cls(has_unpriced=bool(spend.requests))
        spent = {unit: one.cost for unit, one in spend.bills.items()}
        return cls(bill.unit, bill.by_day.get(today, 0), bill.cost, bool(spend.unpriced), spent, saved)


class Spending:
    """Run it beside `Monitor.run`. It reads one session at a time, and none that has been quiet all week."""

    def __init__(self, monitor: Monitor) -> None:
        self.lately: dict[str, Lately] = {}
        self._pending: set[str] = set()
        self._monitor, self._changes = monitor, monitor.changes()
        self._read_at: dict[str, object] = {}
        self._today = ""

    @property
    def is_current(self) -> bool:
        """As far as the link allows."""
        waiting = (self._pending | self._changes.keys) if self._monitor.link == "live" else ()
        return all(self._read_at.get(key) == self._version(key) for key in waiting)

    def look_at_clock(self) -> None:
        """At midnight every figure is out of date."""
        if (today := day_of(self._monitor.keeper.clock())) != self._today:
            self._today = today
            self._changes.add(*self._monitor.sessions)

    async def run(self, on_news: Callable[[str], object]) -> None:
        self.look_at_clock()
        while True:
            self._pending |= await self._changes.next()
            read_any = False
            for key in list(self._pending):
                if self._monitor.link != "live":
                    break
                if self._read_at.get(key) != (version := self._version(key)):
                    before, read_any = self.lately.get(key), True
                    await self._read(key, version)
                    if self.lately.get(key) != before:
                        on_news(key)
                self._pending.discard(key)
            await asyncio.sleep(PAUSE_SECONDS * read_any)

    def _version(self, key: str) -> object:
        """A turn is read when it has ended."""
        if (one := self._monitor.sessions.get(key)) is None:
            return None
        row = one.session
        return self._today, one.pricing, row.session_id, row.running or (row.updated_at, row.tokens)

    async def _read(self, key: str, version: object) -> None:
        keeper, today = self._monitor.keeper, self._today
        if (one := self._monitor.sessions.get(key)) is None:
            self.lately.pop(key, None)
            self._read_at.pop(key, None)
            return
        since = midnight(date.fromisoformat(today) - timedelta(WEEK_DAYS - 1))
        try:
            if one.session.updated_at < since:
                self.lately[key] = Lately()
            else:
                meter = await caught_up(keeper, key, one.session)
                history = keeper.sources.history(meter, one.session)
                account = await asyncio.to_thread(Account.of, meter, history, since)
                sizes = tuple(one.prompt for one in history.requests[-_TREND_REQUESTS:] if not one.is_apart)
                self.lately[key] = replace(Lately.of(account, today), sizes=sizes)
        except Exception as error:  # its next change brings another try
            _log.debug("%s: its spend was not read (%s)", key, KeeperError.of(error).code)
            self.lately.setdefault(key, Lately(has_unpriced=True))
            if isinstance(error, UnreachableError):
                self._changes.keys.add(key)  # for when the link is back
                return
        self._read_at[key] = version


def midnight(day: date) -> float:
    """When that day begins, in local time."""
    return datetime.combine(day, time()).timestamp()
