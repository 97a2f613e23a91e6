"""What every session of a Gateway has cost."""

import math
import time
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from keeper_core.advice.history import History
from keeper_core.advice.replay import RolloverSavings
from keeper_core.base.errors import NoSessionError
from keeper_core.base.secret_masks import mask
from keeper_core.base.text import one_line
from keeper_core.bill.collection import Collector
from keeper_core.bill.reconciliation import UNATTRIBUTED
from keeper_core.config import Config
from keeper_core.config.rules import DEFAULT_NOTE_TOKENS
from keeper_core.gateway.client import Gateway
from keeper_core.gateway.sessions import Session
from keeper_core.gateway.setup import Setup
from keeper_core.prices.book import PriceBook
from keeper_core.prices.charges import Spend
from keeper_core.state.ledger import using_ledger
from keeper_core.state.ledger_file import LedgerFile, damage_warnings
from keeper_core.state.ledger_rows import parents, totals_since
from keeper_core.state.meter import Meter
from keeper_core.state.names import Names
from keeper_core.state.store import Store
from keeper_core.transcript.calls import ModelCall
from keeper_core.transcript.token_estimate import CHARS_PER_TOKEN

NEWEST_CALLS = 2_000  # that are enough for a trend, a threshold, or a replay to find its stride
ADVICE_DAYS = 90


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
    @property
    def names(self) -> Names: ...
    async def sessions(self) -> list[Session]: ...


@dataclass(frozen=True)
class Account:
    """One session's spend since some time. `saved` is in `unit`, and None before its first rollover."""

    key: str
    spend: Spend
    unit: str
    saved: float | None
    faults: tuple[str, ...] = ()
    name: str = ""
    parent: str = ""
    undercounts: tuple[str, ...] = ()  # why its cost is only a lower bound

    @property
    def agent(self) -> str:
        return "" if self.key == UNATTRIBUTED else Session(self.key).agent


@dataclass(frozen=True)
class SessionBill:
    """One session's model calls since some time, with their prices.

    The history also has up to NEWEST_CALLS before that time, so with an infinite time it has just the newest.
    """

    meter: Meter
    history: History
    undercounts: tuple[str, ...]
    name: str

    @classmethod
    def of(
        cls,
        source: Source,
        meter: Meter,
        session: Session | None,
        since: float,
        and_before: int = NEWEST_CALLS,
    ) -> "SessionBill":
        calls, compacts_at = meter.calls(since, and_before=and_before), 0
        # A window that the model has been seen to exceed is wrong, and says nothing about compaction.
        if (
            session
            and session.window
            and all(call.prompt <= session.window or call.is_metered for call in calls)
        ):
            compacts_at = source.setup.compacts_at(session, session.window)
        note_tokens = (source.config.file.note.budget_chars or 0) // CHARS_PER_TOKEN or DEFAULT_NOTE_TOKENS
        history = History(
            calls, source.prices, meter.resumed, note_tokens, compacts_at, meter.own_compactions
        )
        undercounts = tuple(_undercounts(source, session or Session(meter.key), calls))
        return cls(meter, history, undercounts, _name(source.names, meter))

    @classmethod
    async def read(cls, source: Source, key: str, session: Session | None, since: float) -> "SessionBill":
        """Bring one session up to date from its transcripts. None is a session that the Gateway no longer has."""

        async def read(file: LedgerFile) -> SessionBill:
            collector = Collector(source.gateway, file, {key: session} if session else {})
            await collector.catch_up([key])
            return cls.of(source, collector.meter(key), session, since)

        return await using_ledger(source.store, read)

    @property
    def key(self) -> str:
        return self.meter.key

    def since(self, moment: float = -math.inf, until: float = math.inf) -> Account:
        meter, history = self.meter, self.history
        first, end = (bisect_left(history.calls, at, key=lambda call: call.at) for at in (moment, until))
        is_whole = end - first == len(history.calls)
        spend = history.spend if is_whole else Spend.of(history.calls[first:end], history.charges[first:end])
        savings = RolloverSavings.of(history) if spend.calls else None
        saved = savings.since(moment) - savings.since(until) if savings else None
        return Account(
            meter.key,
            spend,
            history.unit,
            saved,
            tuple(meter.faults),
            self.name,
            meter.about.parent,
            self.undercounts,
        )


@dataclass(frozen=True)
class Ledger:
    """A Gateway's bills since some time: of the sessions that it lists, and of the others that were active."""

    sessions: dict[str, Session]
    bills: dict[str, SessionBill]
    warnings: list[str]

    @classmethod
    async def read(cls, source: Source, since: float, *, also: Iterable[str] = ()) -> "Ledger":
        """Bring the ledger up to date, and read a period. The sessions in `also` are read even if idle in it."""
        sessions = {session.key: session for session in await source.sessions()}

        async def read(file: LedgerFile) -> Ledger:
            collector = Collector(source.gateway, file, sessions)
            await collector.update()
            active = {*totals_since(file, since), *also}
            bills = {}
            for key in sorted({*collector.meters, *active, *parents(file, active)}):
                and_before = NEWEST_CALLS if key in active else 0
                bills[key] = SessionBill.of(
                    source, collector.meter(key), sessions.get(key), since, and_before
                )
            return cls(sessions, bills, damage_warnings(source.store))

        return await using_ledger(source.store, read)

    @property
    def faults(self) -> list[str]:
        """All that is not counted."""
        own = (f"{bill.name}: {fault}" for bill in self.bills.values() for fault in bill.meter.faults)
        return [*self.warnings, *own]

    def family(self, key: str) -> list[SessionBill]:
        """The bills of one session and of the subagents that it spawned."""
        if key not in self.sessions and not (key in self.bills and self.bills[key].history.calls):
            raise NoSessionError(key)
        parents = {name: bill.meter.about.parent for name, bill in self.bills.items()}
        return [bill for name, bill in self.bills.items() if key in (name, root_of(name, parents))]


def _name(names: Names, meter: Meter) -> str:
    if meter.key == UNATTRIBUTED:
        return "Unattributed"
    if meter.about.job and not names.labels.get(meter.key):  # OpenClaw soon deletes a job's session
        return f"Job: {one_line(mask(meter.about.job)[0])}"
    return names.of(meter.key)


def _undercounts(source: Source, session: Session, calls: Sequence[ModelCall]) -> Iterator[str]:
    models = {call.model for call in calls}
    if session.runs_in_cli or any(model.partition("/")[0].endswith("-cli") for model in models):
        yield "a CLI reports only the last model call of a turn, and not all of its output"
    for model in (model for model in models if "claude" in model and not source.prices.users_own(model)):
        if source.setup.params(session.agent, model).get("cacheRetention") == "long":
            writes = (call for call in calls if call.model == model and call.cache_write)
            if any(not (call.cost and source.setup.prices_hour_cache) for call in writes):
                yield "writes to the one-hour cache cost more than the usual price that they are counted at"


def advice_start() -> float:
    """The time from which calls are replayed for advice. Older habits say little about the next bill."""
    return time.time() - ADVICE_DAYS * 86_400


def root_of(key: str, parents: Mapping[str, str]) -> str:
    """The session from which a subagent descends, among those in `parents`."""
    seen = {key}
    parent = parents.get(key)
    while parent and parent in parents and parent not in seen:
        key, parent = parent, parents[parent]
        seen.add(key)
    return key
