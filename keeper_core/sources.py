"""Gathering a session's facts, from the Gateway and from what the keeper has stored."""

import asyncio
import math
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

from keeper_core.advice.compaction_rule import CompactionRule
from keeper_core.advice.history import History
from keeper_core.advice.long_cache import long_cache_seconds
from keeper_core.base.errors import BusyError, RefusedError
from keeper_core.bill.collection import collect
from keeper_core.bill.ledger import SessionBill
from keeper_core.config import Config
from keeper_core.config.rules import DEFAULT_LIMIT
from keeper_core.gateway.activity import Activity, failed_size, measured, read_activity
from keeper_core.gateway.client import Gateway
from keeper_core.gateway.compaction import read_notes
from keeper_core.gateway.sessions import Session
from keeper_core.gateway.setup import Setup
from keeper_core.policy.decision import is_failing
from keeper_core.policy.economy import Tuning, economy_choice, move_in_words, turn_sizes
from keeper_core.policy.facts import Facts, Reading
from keeper_core.policy.tokens import count_tokens
from keeper_core.prices.book import PriceBook
from keeper_core.prices.rates import same_unit
from keeper_core.state.archive import FOLDERS, MANIFEST, ancestors, own_archives
from keeper_core.state.journal import Journal, Record
from keeper_core.state.ledger import open_ledger
from keeper_core.state.ledger_file import DamagedLedgerError
from keeper_core.state.manifest import Manifest
from keeper_core.state.meter import Meter, save
from keeper_core.state.names import Names
from keeper_core.state.overflows import Overflow, Overflows
from keeper_core.state.store import Store, load_readable


@dataclass(frozen=True)
class Sources:
    """Where the facts about one Gateway's sessions come from. A change replaces the whole."""

    gateway: Gateway
    config: Config
    setup: Setup = field(default_factory=Setup)
    overflows: Overflows = field(default_factory=Overflows)
    names: Names = field(default_factory=Names)

    @cached_property
    def store(self) -> Store:
        return Store.from_config(self.config)

    @cached_property
    def prices(self) -> PriceBook:
        return PriceBook(self.config.file.prices, self.setup.prices, self.setup.subscriptions)

    @property
    def budget_unit(self) -> str:
        return same_unit(self.config.budget.unit, self.prices.units)

    async def sessions(self) -> list[Session]:
        """List the Gateway's sessions. Learn their names, and which models take more than was thought."""
        sessions = await self.gateway.sessions()
        for session in sessions:
            self.overflows.lift_by(session)
        self.names.learn_all(sessions, self.config)
        self.names.save(self.store)
        return sessions

    async def read(self, key: str, earlier: Reading | None, *, remember: bool) -> tuple[Session, Reading]:
        """Read a session's row, and its transcript from where `earlier` left off. Only `remember` writes."""
        session = await self.gateway.session(key)
        activity = await read_activity(self.gateway, session, earlier.activity if earlier else None)
        if activity.birth and count_tokens(session, replace(activity, context_chars=None)).is_in_doubt:
            activity = await measured(self.gateway, session, activity)
        session = replace(session, running=activity.running)
        await self._learn_limit(session, activity, remember=remember)
        # Nothing is cut during a turn, so its threshold can wait until that has ended.
        tuning = (
            earlier.tuning if earlier and session.running else await self._tuning(session, remember=remember)
        )
        if earlier and earlier.activity.birth == activity.birth:
            return session, replace(earlier, activity=activity, tuning=tuning)
        if (ended := self._rolled_over(key, activity)) is None:
            return session, Reading(activity, tuning)
        was_rewound = (
            self.gateway.can.rewind and ended.session_id != session.session_id
        )  # a reset keeps the id
        return session, Reading(activity, tuning, ended, was_rewound)

    def facts(self, session: Session, reading: Reading | None, now: float) -> Facts:
        """Add what the config and the state folder say, without asking the Gateway."""
        key, rules = session.key, self.config.rules_for(session.key)
        pricing, overflow = self.prices.lookup(session.model), self.overflows.limit(session.model, now)
        self.names.learn(session, rules)
        facts = Facts(
            session,
            rules,
            reading,
            pricing,
            self.setup,
            overflow,
            name=self.names.of(key),
            gateway=self.config.label,
            has_list_price=bool(pricing) and self.prices.is_list_price(session.model),
        )
        if not (rules.managed and reading):
            return facts
        newest = load_readable(self.store.files(f"{FOLDERS}/{MANIFEST}", key)[-1:], Manifest)
        seen = Journal(self.store).seen(key)
        last_archive = next((manifest for _, manifest in newest), None)
        return replace(facts, last_archive=last_archive, is_note_offered=bool(seen and seen.is_offered))

    def _rolled_over(self, key: str, activity: Activity) -> Manifest | None:
        """The archive whose rollover began the live generation."""
        if not (activity.birth and activity.birth.marker):
            return None
        ended = next(ancestors(own_archives(self.store, key), activity.birth.marker), None)
        return ended.manifest if ended else None

    async def _learn_limit(self, session: Session, activity: Activity, *, remember: bool) -> None:
        """Take note of an overflow, or of a success above an earlier one."""
        is_stuck = session.has_overflowed and is_failing(session, activity)
        size = await failed_size(self.gateway, session) if is_stuck else None
        if size:
            at = session.started_at or session.updated_at
            self.overflows.add(session.model, Overflow(size, at))
        self.overflows.lift_by(session)
        if remember:
            with suppress(OSError):  # the rollover will name a full disk
                self.overflows.save(self.store)

    async def _tuning(self, session: Session, *, remember: bool) -> Tuning:
        """Read a managed session's model calls, where they could move its threshold."""
        rules, pricing = self.config.rules_for(session.key), self.prices.lookup(session.model)
        compaction = self.setup.first_compaction(session, session.window)
        has_edge = (pricing and pricing.tiers) or (compaction and compaction.tokens <= DEFAULT_LIMIT)
        tuning = Tuning()
        if not (rules.managed and (rules.economy or (has_edge and not rules.rollover_tokens))):
            return tuning
        # The step that needs the disk will say so, and the next look rebuilds a damaged ledger.
        with suppress(OSError, DamagedLedgerError), open_ledger(self.store, read_only=not remember) as file:
            meter = Meter(file, session.key)
            with suppress(BusyError, RefusedError):  # what is on record will do
                await collect(meter, self.gateway, session)
            history = SessionBill.of(self, meter, session, since=math.inf).history
            tuning = Tuning(turn_sizes(history))
            if rules.economy and history.calls:
                seconds = long_cache_seconds(self.setup, session) or history.cache_seconds
                tuning = replace(tuning, cache_expires_at=history.calls[-1].at + seconds)
                if await self._can_compact(session):
                    rule = CompactionRule.of(history, seconds)
                    tuning = replace(
                        tuning, compacts_from=rule.lowest, is_overdue=rule.is_overdue_in(history)
                    )
                else:
                    tokens = await self._economy_threshold(meter, history, remember=remember)
                    tuning = replace(tuning, economy_tokens=tokens)
            if remember:
                save(meter)
        return tuning

    async def _can_compact(self, session: Session) -> bool:
        return (
            self.setup.compacts_with_note
            and not session.has_own_thread
            and bool(await read_notes(self.gateway))
        )

    async def _economy_threshold(self, meter: Meter, history: History, *, remember: bool) -> int | None:
        """Choose economy's threshold for rollovers, and tell the history when it moves."""
        held = meter.choice
        choice = await asyncio.to_thread(economy_choice, history, held)
        if choice != held:
            meter.add(choice)
        if remember and choice.rollover_tokens != (held.rollover_tokens if held else None):
            save(meter)
            Journal(self.store).record(Record(meter.key, choice.at, "economy", move_in_words(held, choice)))
        return choice.rollover_tokens
