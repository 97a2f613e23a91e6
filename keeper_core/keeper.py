"""A Gateway, the config and the saved state, and what they say about a session together."""

import asyncio
import os
import shlex
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import replace

import msgspec

from keeper_core.base.cautions import Caution, Notice
from keeper_core.base.errors import BusyError, ConfigError, KeeperError, RefusedError, UnreachableError
from keeper_core.base.tasks import timeout
from keeper_core.config import Config
from keeper_core.config.rules import DEFAULT_NOTE_TOKENS
from keeper_core.cost.history import History
from keeper_core.cost.prices import PriceBook
from keeper_core.gateway.activity import Activity, Birth, failed_size, measured, read_activity
from keeper_core.gateway.client import Gateway
from keeper_core.gateway.discovery import discover
from keeper_core.gateway.identity import key_path
from keeper_core.gateway.sessions import Session
from keeper_core.gateway.setup import Setup
from keeper_core.policy.assessment import Assessment
from keeper_core.policy.decision import Decision, decide, is_failing
from keeper_core.policy.foresight import about_health, about_setup, about_threshold, kept_context
from keeper_core.policy.limits import limits_for
from keeper_core.policy.tokens import CHARS_PER_TOKEN, count_tokens
from keeper_core.policy.tuning import Tuning, economy_choice, turn_sizes
from keeper_core.policy.wording import Obstacle, State
from keeper_core.state.archive import FOLDERS, MANIFEST, ancestors, own_archives
from keeper_core.state.claiming import claim_proven
from keeper_core.state.journal import Journal
from keeper_core.state.manifest import Manifest
from keeper_core.state.meter import Meter
from keeper_core.state.overflows import Overflow, Overflows
from keeper_core.state.presence import Presence, Sign
from keeper_core.state.store import Store, load_readable

NOTE_STALE_AFTER = 86_400  # seconds after which a conversation has moved on without its note
_LOCATE_SECONDS = 2


class Keeper:
    """Use as `async with Keeper(load_config()) as keeper`. With `read_only` it can change no session."""

    def __init__(
        self, config: Config, *, read_only: bool = False, clock: Callable[[], float] = time.time
    ) -> None:
        self.config, self.read_only, self.clock = config, read_only, clock
        self.gateway = Gateway.from_config(config, read_only=read_only)
        self.store = Store.from_config(config)  # of the Gateway that last answered here, until `identify`
        self.is_identified = False
        self._identifying = asyncio.Lock()
        self.setup = Setup()
        self.prices = PriceBook(config.file.prices, {})
        self.overflows, self.presence = Overflows(), Presence()
        self._tunings: dict[str, Tuning] = {}
        self._sizes_before: dict[str, int | None] = {}  # of a rollover, by its note's marker

    @property
    def journal(self) -> Journal:
        return Journal(self.store)

    async def __aenter__(self) -> "Keeper":
        try:
            await self.connect()
        except BaseException:
            await self.close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def identify(self) -> None:
        """Connect, and take up the state of the Gateway that answers. The connection then accepts no other."""
        hello = await self.gateway.connection.open()
        async with self._identifying:
            if not self.is_identified:
                self.config = replace(self.config, gateway_id=hello.identity)
                self.store = Store.from_config(self.config)
                if os.path.isdir(self.store.root.parent):  # a first dry run is to write nothing
                    self.config.addresses.remember(hello.identity)
                await claim_proven(self.store, self.gateway)
                self.is_identified = True

    async def connect(self) -> None:
        await self.identify()
        self.setup, self.overflows = await self.gateway.setup(), Overflows.load(self.store)
        self.look_around()
        self.prices = PriceBook(self.config.file.prices, self.setup.prices)

    def look_around(self) -> None:
        """Bring `presence` up to date."""
        self.presence = Presence.read(self.config, self.store, self.clock())

    def sign(self, mode: str = "", **facts: object) -> Sign:
        return msgspec.structs.replace(Sign.of(self.config, self.store, mode, self.clock()), **facts)

    async def close(self) -> None:
        await self.gateway.connection.close()

    def rediscover(self) -> None:
        """The same Gateway may have come back on another port, or with another token."""
        self.gateway.connection.endpoint = discover(self.config)

    def reconfigure(self, config: Config) -> None:
        def places(one: Config) -> object:
            profiles = {label: table.profile for label, table in one.file.gateways.items()}
            return one.file.gateway, profiles, one.state_dir

        if places(config) != places(self.config):
            raise ConfigError(
                f"{config.path}: a change to [gateway], [gateways] or state_dir needs a restart of the keeper."
            )
        self.config = replace(config, gateway_id=self.config.gateway_id)
        self.prices = PriceBook(config.file.prices, self.setup.prices)

    def choose(self, key: str, **choices: object) -> None:
        """Save choices for one session in overrides.toml, named as in `Rules`. None takes one back."""
        self.config = self.config.with_override(key, **choices)

    async def examine(
        self, key: str, earlier: Activity | None = None, *, remember: bool = False
    ) -> Assessment:
        """Assess a session from its row and its transcript as they are now. Only `remember` writes anything."""
        await self.identify()
        session = await self.gateway.session(key)
        activity = await read_activity(self.gateway, session, earlier)
        if activity.birth and count_tokens(session, replace(activity, context_chars=None)).is_in_doubt:
            activity = await measured(self.gateway, session, activity)
        session = replace(session, running=activity.running)
        if session.has_overflowed and is_failing(session, activity):
            await self._learn_limit(session, remember=remember)
        await self._tune(session, remember=remember)
        if unfinished := self.journal.is_unfinished(key):
            self.look_around()
        return self.assess(session, activity, unfinished=unfinished)

    def history(self, meter: Meter, session: Session | None) -> History:
        """A window that the model has been seen to exceed is wrong, and says nothing about compaction."""
        requests, window = meter.requests, (session and session.window) or 0
        outgrown = any(one.prompt > window and not one.is_metered for one in requests)
        compacts_at = self.setup.compacts_at(session, window) if session and not outgrown else 0
        note_tokens = (self.config.file.note.budget_chars or 0) // CHARS_PER_TOKEN or DEFAULT_NOTE_TOKENS
        return History(requests, self.prices, meter.resumed, note_tokens, compacts_at)

    async def _learn_limit(self, session: Session, *, remember: bool) -> None:
        if size := await failed_size(self.gateway, session):
            tokens, added_bytes = size
            overflow = Overflow(tokens + added_bytes // CHARS_PER_TOKEN, session.started_at or self.clock())
            self.overflows = self.overflows.with_one(session.model, overflow)
            saved = Overflows.load(self.store)
            if remember and (merged := saved.with_one(session.model, overflow)) != saved:
                with suppress(OSError):  # the rollover will name a full disk
                    merged.save(self.store)

    async def _tune(self, session: Session, *, remember: bool) -> None:
        """Reads a managed session's requests, where they could move its threshold."""
        rules, pricing = self.config.rules_for(session.key), self.prices.lookup(session.model)
        if not (
            rules.managed and (rules.economy or (pricing and pricing.tiers and not rules.rollover_tokens))
        ):
            self._tunings.pop(session.key, None)
            return
        with suppress(OSError):  # the step that needs the disk will say so
            meter = Meter.open(self.store, session.key)
            with suppress(BusyError, RefusedError):  # what is on record will do
                await meter.catch_up(self.gateway, session)
            history = self.history(meter, session)
            tuning = Tuning(turn_sizes(history.requests))
            if rules.economy and history.requests:
                choice = await asyncio.to_thread(economy_choice, history, meter.choice)
                if choice != meter.choice:
                    meter.add(choice)
                expires_at = history.requests[-1].at + history.cache_seconds
                tuning = replace(tuning, economy_tokens=choice.rollover_tokens, cache_expires_at=expires_at)
            self._tunings[session.key] = tuning
            if remember:
                meter.save()

    def assess(
        self, session: Session, activity: Activity | None = None, *, unfinished: bool = False
    ) -> Assessment:
        """Makes no request."""
        rules = self.config.rules_for(session.key)
        count = count_tokens(session, activity)
        pricing = self.prices.lookup(session.model)
        # A confirmed count beyond the window shows that the row's window is wrong.
        outgrown = count.trust == "confirmed" and count.tokens != session.window
        window = None if outgrown else session.window
        birth = activity.birth if activity else None
        start, overflow = birth.tokens if birth else None, self.overflows.limit(session.model, self.clock())
        limits = limits_for(
            rules,
            pricing,
            window,
            start,
            self._tunings.get(session.key, Tuning()),
            compacted_at=self.setup.provider_compacts_at(session, window),
            overflowed_at=overflow,
        )
        last_archive = futility = kept = None
        if rules.managed:
            last_archive = self._last_archive(session.key) if activity else None
            kept = kept_context(self._size_before(session.key, birth), start, limits, self.setup)
            futility = Obstacle.UNSUPPORTED if self.setup.is_acp(session) else kept and Obstacle.KEPT_CONTEXT
        decision = decide(
            session, activity, count, rules, limits, self.clock(), last_archive, futility or None
        )
        step = self.presence.steps.get(session.key)
        if unfinished and step:
            decision = Decision(
                "rollover", decision.level, State.IN_PROGRESS, f"a keeper is at step {step.place}"
            )
        elif unfinished:
            decision = Decision(
                "rollover", decision.level, State.UNFINISHED, "an earlier rollover is unfinished"
            )
        warnings: tuple[Notice, ...] = ()
        if rules.managed:
            warnings = (
                *about_health(session, decision.state),
                *filter(None, [kept, self._lack_of_note(session.key, activity)]),
                *about_setup(session, self.setup),
                *about_threshold(
                    session, self.setup, limits.rollover, window, None if kept else start, overflow
                ),
            )
        verdict = decision, self.setup.model_override(session), unfinished, warnings
        return Assessment(session, activity, rules, count, pricing, limits, *verdict, step, self.config.label)

    def _size_before(self, key: str, birth: Birth | None) -> int | None:
        if not (birth and birth.tokens):
            return None
        if birth.marker not in self._sizes_before:
            ended = next(ancestors(own_archives(self.store, key), birth.marker), None)
            self._sizes_before[birth.marker] = ended.manifest.tokens if ended else None
        return self._sizes_before[birth.marker]

    def _last_archive(self, key: str) -> Manifest | None:
        newest = self.store.files(f"{FOLDERS}/{MANIFEST}", key)[-1:]
        return next((manifest for _, manifest in load_readable(newest, Manifest)), None)

    def _lack_of_note(self, key: str, activity: Activity | None) -> Notice | None:
        is_young = activity and not (activity.birth and self.clock() - activity.birth.at > NOTE_STALE_AFTER)
        if is_young and (seen := self.journal.seen(key)) and seen.resumable:
            return Caution.NO_NOTE.about(key=shlex.quote(key))
        return None


async def locate(config: Config) -> Config:
    """For what needs no Gateway. One that answers at once says whose state is meant; else the last did."""
    if config.file.gateway.name or not os.path.isdir(config.state_dir / "gateways"):
        return config
    with suppress(KeeperError):
        async with answering(config) as keeper:
            return keeper.config
    return config


@asynccontextmanager
async def answering(config: Config, seconds: float = _LOCATE_SECONDS) -> AsyncIterator[Keeper]:
    """An identified keeper, for a look that can do without a Gateway that is slow to let it in."""
    keeper = Keeper(config, read_only=not os.path.exists(key_path(config.state_dir, read_only=False)))
    try:
        try:
            async with timeout(seconds):
                await keeper.gateway.connection.open()
        except asyncio.TimeoutError:
            raise UnreachableError(f"The Gateway did not answer within {seconds:g} seconds.") from None
        await keeper.identify()
        yield keeper
    finally:
        await keeper.close()
