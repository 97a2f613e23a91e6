"""What every session of a Gateway has cost."""

import asyncio
import math
from bisect import bisect_left
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from keeper_core.advice.history import History
from keeper_core.advice.replay import Savings
from keeper_core.base.errors import BusyError, KeeperError, NoSessionError, RefusedError, ReplyError
from keeper_core.bill.reconciliation import UNATTRIBUTED, reconcile
from keeper_core.gateway.sessions import Session
from keeper_core.keeper import Keeper
from keeper_core.prices.charges import Spend
from keeper_core.state.meter import Meter, Reconciled, other_keys

_READS_AT_ONCE = 8


@dataclass(frozen=True)
class Account:
    """One session's spend since some time. `saved` is in `unit`, and None before its first rollover."""

    key: str
    spend: Spend
    unit: str
    saved: float | None
    faults: tuple[str, ...] = ()
    job: str = ""
    parent: str = ""

    @classmethod
    def of(cls, meter: Meter, history: History, since: float) -> "Account":
        first = bisect_left(history.calls, since, key=lambda call: call.at)
        spend = Spend.of(history.calls[first:], history.charges[first:]) if first else history.spend
        savings = Savings.of(history) if spend.calls else None
        saved, about = savings.since(since) if savings else None, meter.about
        return cls(meter.key, spend, history.unit, saved, tuple(meter.faults), about.job, about.parent)

    @property
    def agent(self) -> str:
        return "" if self.key == UNATTRIBUTED else Session(self.key).agent

    @property
    def name(self) -> str:
        """What to call it: a job by its name, and anything else by its key."""
        if self.key.endswith(":heartbeat"):
            return f"Heartbeats of {self.agent}"
        return f"Job: {self.job}" if self.job else self.key or "Unattributed"


@dataclass
class Books:
    """The meters of one Gateway, brought up to date."""

    keeper: Keeper
    sessions: dict[str, Session] = field(default_factory=dict)
    meters: dict[str, Meter] = field(default_factory=dict)

    @classmethod
    async def read(cls, keeper: Keeper) -> "Books":
        """Read every session that the Gateway lists, and those that only the keeper remembers."""
        books = cls(keeper, {session.key: session for session in await keeper.sessions()})
        await books.catch_up([*books.sessions, *other_keys(keeper.store, books.sessions)])
        await books.reconcile()
        return books

    async def catch_up(self, keys: Iterable[str]) -> None:
        turns = asyncio.Semaphore(_READS_AT_ONCE)

        async def read(key: str) -> None:
            async with turns:
                if key in self.meters:
                    self.meters[key].faults.clear()
                await _catch_up(self.keeper, self.meter(key), self.sessions.get(key))

        await asyncio.gather(*map(read, keys))

    async def reconcile(self) -> set[str]:
        """Add what only the Gateway's totals show, if anything has moved, and return the keys that gained."""
        rest, rows = self.meter(UNATTRIBUTED), self.sessions.values()
        newest = max((row.updated_at for row in rows), default=0)
        now = Reconciled(len(rows), newest, running=sum(row.running for row in rows))
        if rest.reconciled == now:
            return set()
        owners = {name: key for key, meter in self.meters.items() for name in meter.session_ids}
        rest.faults.clear()
        try:
            changed = await reconcile(self.keeper.gateway, self.sessions, owners, self.meter)
        except (BusyError, RefusedError, ReplyError) as error:
            rest.faults.append(
                f"The Gateway's own totals were not read, so ended runs may be missing: {error}"
            )
            return set()
        rest.add(now)
        for key in {*changed, UNATTRIBUTED}:
            _save(self.meters[key])
        return changed

    def meter(self, key: str) -> Meter:
        if key not in self.meters:
            self.meters[key] = _opened(self.keeper, key)
        return self.meters[key]

    def history(self, key: str) -> History:
        return self.keeper.sources.history(self.meters[key], self.sessions.get(key))

    def accounts(self, since: float = -math.inf) -> list[Account]:
        return [Account.of(meter, self.history(key), since) for key, meter in self.meters.items()]

    def family(self, key: str, since: float = -math.inf) -> list[Account]:
        """The accounts of one session and of the subagents that it spawned."""
        if key not in self.meters:
            raise NoSessionError(key)
        parents = {name: meter.about.parent for name, meter in self.meters.items()}
        members = (name for name in self.meters if key in (name, root_of(name, parents)))
        return [Account.of(self.meters[name], self.history(name), since) for name in members]


def root_of(key: str, parents: Mapping[str, str]) -> str:
    """The session from which a subagent descends, among those in `parents`."""
    seen = {key}
    while (parent := parents.get(key)) and parent in parents and parent not in seen:
        seen.add(key := parent)
    return key


async def caught_up(keeper: Keeper, key: str, session: Session | None) -> Meter:
    """Open one session's meter, and bring it up to date from its transcripts."""
    await _catch_up(keeper, meter := _opened(keeper, key), session)
    return meter


def _opened(keeper: Keeper, key: str) -> Meter:
    try:
        return Meter.open(keeper.store, key)
    except OSError as error:
        raise KeeperError.of(error) from None


async def _catch_up(keeper: Keeper, meter: Meter, session: Session | None) -> None:
    """One session's trouble is noted, and leaves the others their figures."""
    try:
        await meter.catch_up(keeper.gateway, session)
    except (BusyError, RefusedError, ReplyError) as error:
        meter.faults.append(f"Its newest model calls are not counted: {error}")
    _save(meter)


def _save(meter: Meter) -> None:
    try:
        meter.save()
    except OSError as error:
        meter.faults.append(f"The next run will read it again. {KeeperError.of(error)}")
