"""Every session's live state, kept current from the Gateway's events rather than by polling."""

import asyncio
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal
from weakref import WeakSet

from keeper_core.activity import Activity
from keeper_core.errors import AccessError, BusyError, ConfigError, KeeperError, UnreachableError
from keeper_core.gateway.sessions import Session, SessionEvent
from keeper_core.keeper import Assessment, Keeper

Link = Literal["connecting", "live", "slow", "down"]

_TICK = 0.25
_TICKS_PER_DISK_LOOK = 4
_SLOW_AFTER = 3
_RELIST_GAP = 30
_SLEPT_AFTER = 30
_RECONNECT_PAUSES = (0.25, 0.5, 1, 2, 4, 8)
_ACCESS_PAUSE = 60
_LOOKS_AT_ONCE = 4
_FIRST_SECOND_LOOK, _LAST_SECOND_LOOK = 0.2, 30


@dataclass(eq=False)
class Changes:
    """One reader's view of what has changed. A burst of events arrives as one set of keys."""

    keys: set[str] = field(default_factory=set)
    arrived: asyncio.Event = field(default_factory=asyncio.Event)

    async def next(self) -> set[str]:
        """Empty when only the link or the config's state has changed."""
        await self.arrived.wait()
        self.arrived.clear()
        keys, self.keys = self.keys, set()
        return keys


class Monitor:
    """Call `run` in a task. It reads only; transcripts only for managed sessions and those that are wanted."""

    def __init__(self, keeper: Keeper) -> None:
        self.keeper = keeper
        self.sessions: dict[str, Assessment] = {}
        self.link: Link = "connecting"
        self.error: KeeperError | None = None  # why the link is down
        self.config_error: ConfigError | None = None  # why the config on disk is not the one in use
        self.current_until: float | None = None  # when the data was last known to be current, if it is old
        self._readers: WeakSet[Changes] = WeakSet()
        self._wanted: set[str] = set()
        self._unfinished: set[str] = set()
        self._outdated: set[str] = set()  # keys whose transcript has moved on since it was looked at
        self._looking: dict[str, asyncio.Task[None]] = {}
        self._second_looks: dict[str, tuple[float, float]] = {}  # key -> (when, after which pause)
        self._timers: dict[str, float] = {}
        self._held_back: list[SessionEvent] | None = None
        self._list_wanted = False
        self._wake = asyncio.Event()
        self._turns = asyncio.Semaphore(_LOOKS_AT_ONCE)
        self._config_stamp = keeper.config.stamp()

    @property
    def missing(self) -> set[str]:
        """Sessions that the config lists and the Gateway lacks."""
        return self.keeper.config.listed_keys - self.sessions.keys() if self.link == "live" else set()

    def changes(self) -> Changes:
        self._readers.add(reader := Changes())
        return reader

    def want(self, keys: Iterable[str]) -> None:
        """The sessions on screen. Their ages and idle times are fetched, and kept current."""
        self._wanted = set(keys)
        for key in self._wanted & self._outdated:
            self._look_soon(key)

    def refresh(self) -> None:
        """List the sessions again, or reconnect now."""
        self._list_wanted = True
        self._wake.set()

    def touch(self, key: str) -> None:
        """The keeper itself has changed this session, its overrides or its journal."""
        self._look_at_disk()
        if key in self.sessions:
            self._reassess(key)
            self._look_soon(key)

    async def run(self) -> None:
        clock = asyncio.create_task(self._keep_time())
        failures = 0
        try:
            while True:
                try:
                    await self._follow()
                except KeeperError as error:
                    failures = 0 if self.link == "live" else failures + 1
                    self._set_link("down", error)
                    pause = _RECONNECT_PAUSES[min(failures, len(_RECONNECT_PAUSES) - 1)]
                    await self._woken_within(_ACCESS_PAUSE if isinstance(error, AccessError) else pause)
                    with suppress(ConfigError):
                        self.keeper.rediscover()
        finally:
            for task in [clock, *self._looking.values()]:
                task.cancel()

    # The link

    async def _follow(self) -> None:
        connection = self.keeper.gateway.connection
        await connection.open()
        dropped = connection.dropped()
        dropped.add_done_callback(lambda _: self._wake.set())
        async with self.keeper.gateway.events(self._on_event):
            while not dropped.done():
                self._list_wanted = False
                await self._list()
                listed_at = time.monotonic()
                while not (dropped.done() or await self._woken_within(_RELIST_GAP)):
                    if self._list_wanted and time.monotonic() - listed_at >= _RELIST_GAP:
                        break
        raise UnreachableError("The connection to the Gateway dropped. The keeper is reconnecting.")

    async def _woken_within(self, seconds: float) -> bool:
        with suppress(asyncio.TimeoutError):
            await asyncio.wait_for(self._wake.wait(), seconds)
        woken = self._wake.is_set()
        self._wake.clear()
        return woken

    async def _list(self) -> None:
        slow = asyncio.get_running_loop().call_later(_SLOW_AFTER, self._set_link, "slow")
        held_back = self._held_back = []
        try:
            await self.keeper.connect()
            listed = await self.keeper.gateway.sessions()
        finally:
            slow.cancel()
            self._held_back = None
        self._unfinished = self.keeper.journal.unfinished_keys()
        for key in self.sessions.keys() - {session.key for session in listed}:
            self._drop(key)
        for session in listed:
            self._put(session, self._activity_of(session))
            self._outdate(session.key)
        for event in held_back:  # they may be newer than the list
            self._on_event(event)
        self._set_link("live")

    def _set_link(self, link: Link, error: KeeperError | None = None) -> None:
        if link == "live":
            self.current_until = None
        elif self.link == "live":
            self.current_until = self.keeper.clock()
        self.link, self.error = link, error
        self.announce()

    # Events

    def _on_event(self, event: SessionEvent) -> None:
        if self._held_back is not None:
            self._held_back.append(event)
        if (key := event.key) is None:
            self._list_wanted = True
        elif event.deleted:
            self._drop(key)
        else:
            known = self.sessions.get(key)
            session = event.apply(known.session if known else None)
            self._put(session, self._activity_of(session))
            ended = known is not None and known.session.running and not session.running
            news = event.settled or ended or (event.message is not None and not session.running)
            if news or known is None or key in self._looking:
                self._outdate(key)
            if event.settled and not self.keeper.gateway.events_are_complete:
                self._look_soon(key)
            if event.settled and session.is_background:
                for parent in list(self._second_looks):
                    self._look_soon(parent)

    def _activity_of(self, session: Session) -> Activity | None:
        known = self.sessions.get(session.key)
        return known.activity if known and known.session.session_id == session.session_id else None

    def _put(self, session: Session, activity: Activity | None) -> None:
        key = session.key
        assessment = self.keeper.assess(session, activity, unfinished=key in self._unfinished)
        if assessment.decision.changes_at:
            self._timers[key] = assessment.decision.changes_at
        else:
            self._timers.pop(key, None)
        if assessment != self.sessions.get(key):
            self.sessions[key] = assessment
            self.announce(key)

    def _reassess(self, key: str) -> None:
        if known := self.sessions.get(key):
            self._put(known.session, known.activity)

    def _drop(self, key: str) -> None:
        for by_key in (self.sessions, self._timers, self._second_looks):
            by_key.pop(key, None)
        self._outdated.discard(key)
        self.announce(key)

    def announce(self, *keys: str) -> None:
        for reader in self._readers:
            reader.keys.update(keys)
            reader.arrived.set()

    # Looking at transcripts

    def _outdate(self, key: str) -> None:
        self._outdated.add(key)
        if key in self._wanted or self.sessions[key].rules.managed:
            self._look_soon(key)

    def _look_soon(self, key: str) -> None:
        self._outdated.add(key)
        if key not in self._looking:
            self._looking[key] = asyncio.create_task(self._look(key))

    async def _look(self, key: str) -> None:
        try:
            while key in self._outdated and (known := self.sessions.get(key)):
                async with self._turns:
                    self._outdated.discard(key)
                    found = await self.keeper.examine(key, known.activity)
                if key in self.sessions:
                    self._put(found.session, found.activity)
                    # No event need follow the end of a task, or on 2026.7 the true end of a turn.
                    lagging = found.session.running and not self.keeper.gateway.events_are_complete
                    self._plan_second_look(key, lagging or bool(found.activity and found.activity.tasks))
        except KeeperError as error:
            if error.code == "no_session":
                self._drop(key)
            elif self.link == "live" or isinstance(error, BusyError):
                self._plan_second_look(key, True)
        finally:
            del self._looking[key]

    def _plan_second_look(self, key: str, needed: bool) -> None:
        _, pause = self._second_looks.pop(key, (0, 0))
        if needed:
            pause = min(2 * pause or _FIRST_SECOND_LOOK, _LAST_SECOND_LOOK)
            self._second_looks[key] = (time.monotonic() + pause, pause)

    # Time and the disk

    async def _keep_time(self) -> None:
        while True:
            for _ in range(_TICKS_PER_DISK_LOOK):
                before = time.time()
                await asyncio.sleep(_TICK)
                if time.time() - before > _SLEPT_AFTER:  # the machine slept, and the socket may be dead
                    await self.keeper.close()
                now = self.keeper.clock()
                for key in [key for key, at in self._timers.items() if at <= now]:
                    self._reassess(key)
                for key, (at, _) in list(self._second_looks.items()):
                    if at <= time.monotonic() and self.link == "live" and key not in self._looking:
                        self._look_soon(key)
            with suppress(OSError):
                self._look_at_disk()

    def _look_at_disk(self) -> None:
        """Other keepers and the user's editor change files, too."""
        before, self._unfinished = self._unfinished, self.keeper.journal.unfinished_keys()
        for key in before ^ self._unfinished:
            self._reassess(key)
        if (stamp := self.keeper.config.stamp()) == self._config_stamp:
            return
        self._config_stamp, self.config_error = stamp, None
        try:
            self.keeper.reconfigure(self.keeper.config.reloaded())
        except ConfigError as error:
            self.config_error = error
        for key in list(self.sessions):
            self._reassess(key)
            if key in self._outdated:
                self._outdate(key)
        self.announce()
