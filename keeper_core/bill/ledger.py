"""What every session of a Gateway has cost."""

import asyncio
import math
from bisect import bisect_left
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from keeper_core.advice.history import History
from keeper_core.advice.replay import RolloverSavings
from keeper_core.base.errors import BusyError, KeeperError, NoSessionError, RefusedError, ReplyError
from keeper_core.base.secret_masks import mask
from keeper_core.base.text import one_line
from keeper_core.bill.collection import collect
from keeper_core.bill.reconciliation import UNATTRIBUTED, reconcile
from keeper_core.config import Config
from keeper_core.config.rules import DEFAULT_NOTE_TOKENS
from keeper_core.gateway.client import Gateway
from keeper_core.gateway.sessions import Session
from keeper_core.gateway.setup import Setup
from keeper_core.prices.book import PriceBook
from keeper_core.prices.charges import Spend
from keeper_core.state.meter import Meter, Reconciled, other_keys
from keeper_core.state.store import Store
from keeper_core.transcript.usage import CHARS_PER_TOKEN

_READS_AT_ONCE = 8


class Source(Protocol):
    """What the ledger needs of a keeper."""

    @property
    def gateway(self) -> Gateway: ...
    @property
    def config(self) -> Config: ...
    @property
    def setup(self) -> Setup: ...
    @property
    def store(self) -> Store: ...
    @property
    def prices(self) -> PriceBook: ...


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

    @property
    def agent(self) -> str:
        return "" if self.key == UNATTRIBUTED else Session(self.key).agent

    @property
    def name(self) -> str:
        """What to call it: a job by its name, and anything else by its key."""
        if self.key.endswith(":heartbeat"):
            return f"Heartbeats of {self.agent}"
        return f"Job: {one_line(mask(self.job)[0])}" if self.job else self.key or "Unattributed"


@dataclass(frozen=True)
class SessionBill:
    """One session's model calls: as they are stored, and with their prices."""

    meter: Meter
    history: History

    @classmethod
    def of(cls, source: Source, meter: Meter, session: Session | None) -> "SessionBill":
        calls, compacts_at = meter.calls, 0
        # A window that the model has been seen to exceed is wrong, and says nothing about compaction.
        if (
            session
            and session.window
            and all(call.prompt <= session.window or call.is_metered for call in calls)
        ):
            compacts_at = source.setup.compacts_at(session, session.window)
        note_tokens = (source.config.file.note.budget_chars or 0) // CHARS_PER_TOKEN or DEFAULT_NOTE_TOKENS
        return cls(meter, History(calls, source.prices, meter.resumed, note_tokens, compacts_at))

    @classmethod
    async def read(cls, source: Source, key: str, session: Session | None) -> "SessionBill":
        """Bring one session up to date from its transcripts. None is a session that the Gateway no longer has."""
        meter = _opened(source, key)
        await _catch_up(source, meter, session)
        return cls.of(source, meter, session)

    @property
    def key(self) -> str:
        return self.meter.key

    def since(self, moment: float = -math.inf) -> Account:
        meter, history = self.meter, self.history
        first = bisect_left(history.calls, moment, key=lambda call: call.at)
        spend = Spend.of(history.calls[first:], history.charges[first:]) if first else history.spend
        savings = RolloverSavings.of(history) if spend.calls else None
        saved = savings.since(moment) if savings else None
        return Account(
            meter.key, spend, history.unit, saved, tuple(meter.faults), meter.about.job, meter.about.parent
        )


@dataclass
class Ledger:
    """The meters of one Gateway, brought up to date."""

    source: Source
    sessions: dict[str, Session] = field(default_factory=dict)
    meters: dict[str, Meter] = field(default_factory=dict)

    @classmethod
    async def read(cls, source: Source) -> "Ledger":
        """Read every session that the Gateway lists, and those that only the keeper remembers."""
        ledger = cls(source, {session.key: session for session in await source.gateway.sessions()})
        await ledger.catch_up([*ledger.sessions, *other_keys(source.store, ledger.sessions)])
        await ledger.reconcile()
        return ledger

    async def catch_up(self, keys: Iterable[str]) -> None:
        turns = asyncio.Semaphore(_READS_AT_ONCE)

        async def read(key: str) -> None:
            async with turns:
                if key in self.meters:
                    self.meters[key].faults.clear()
                await _catch_up(self.source, self.meter(key), self.sessions.get(key))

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
            changed = await reconcile(self.source.gateway, self.sessions, owners, self.meter)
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
            self.meters[key] = _opened(self.source, key)
        return self.meters[key]

    def bill(self, key: str) -> SessionBill:
        return SessionBill.of(self.source, self.meters[key], self.sessions.get(key))

    def bills(self) -> list[SessionBill]:
        return list(map(self.bill, self.meters))

    def family(self, key: str) -> list[str]:
        """The keys of one session and of the subagents that it spawned."""
        if key not in self.meters:
            raise NoSessionError(key)
        parents = {name: meter.about.parent for name, meter in self.meters.items()}
        return [name for name in self.meters if key in (name, root_of(name, parents))]


def root_of(key: str, parents: Mapping[str, str]) -> str:
    """The session from which a subagent descends, among those in `parents`."""
    seen = {key}
    parent = parents.get(key)
    while parent and parent in parents and parent not in seen:
        key, parent = parent, parents[parent]
        seen.add(key)
    return key


def _opened(source: Source, key: str) -> Meter:
    try:
        return Meter.open(source.store, key)
    except OSError as error:
        raise KeeperError.of(error) from None


async def _catch_up(source: Source, meter: Meter, session: Session | None) -> None:
    """One session's trouble is noted, and leaves the others their figures."""
    try:
        await collect(meter, source.gateway, session)
    except (BusyError, RefusedError, ReplyError) as error:
        meter.faults.append(f"Its newest model calls are not counted: {error}")
    _save(meter)


def _save(meter: Meter) -> None:
    try:
        meter.save()
    except OSError as error:
        meter.faults.append(f"The next run will read it again. {KeeperError.of(error)}")
