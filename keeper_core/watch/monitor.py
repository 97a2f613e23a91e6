"""Every session's live state, kept current from the Gateway's events rather than by polling."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Literal
from weakref import WeakSet

from keeper_core.base.errors import (
    AccessError,
    ConfigError,
    KeeperError,
    NoSessionError,
    UnreachableError,
)
from keeper_core.base.tasks import Supervisor, timeout
from keeper_core.gateway.sessions import Session, SessionEvent
from keeper_core.keeper import Keeper
from keeper_core.policy.assessment import Assessment
from keeper_core.policy.facts import Reading
from keeper_core.watch.changes import Changes
from keeper_core.watch.refresher import Refresher

Link = Literal["connecting", "live", "slow", "down"]

_TICK = 0.25
_TICKS_PER_DISK_LOOK = 4
_SLOW_AFTER = 3
_RELIST_GAP = 30
_SLEPT_AFTER = 30
_RECONNECT_PAUSES = (0.25, 0.5, 1, 2, 4, 8)
_ACCESS_PAUSE = 60
_ROWS_BETWEEN_BREATHS = 250
_log = logging.getLogger(__name__)


class Monitor:
    """Keeps every session's assessment current.

    Call `run` in a task. It reads only; transcripts only for managed sessions and those that are wanted.
    """

    def __init__(self, keeper: Keeper) -> None:
        self.keeper = keeper
        self.sessions: dict[str, Assessment] = {}
        self.link: Link = "connecting"
        self.error: KeeperError | None = None  # why the link is down
        self.config_error: ConfigError | None = None  # why the config on disk is not the one in use
        self.current_until: float | None = None  # when the data was last known to be current, if it is old
        self.unreadable: dict[str, KeeperError] = {}  # sessions whose rows or messages make no sense
        self.listeners: list[Callable[[SessionEvent], None]] = []  # told of each event, once it is applied
        self._readers: WeakSet[Changes] = WeakSet()
        self._wanted: set[str] = set()
        self._unfinished: set[str] = set()
        self._tasks = Supervisor()
        self._refresher = Refresher(self._look, self._revisions, self._tasks)
        self._timers: dict[str, float] = {}
        self._held_back: list[SessionEvent] | None = None
        self._list_wanted = False
        self._wake = asyncio.Event()
        self._applied, self._config_stamp = keeper.config, keeper.config.stamp()

    @property
    def missing(self) -> set[str]:
        """Sessions that the config lists and the Gateway lacks."""
        return self.keeper.config.listed_keys - self.sessions.keys() if self.link == "live" else set()

    @property
    def orphans(self) -> set[str]:
        """Unfinished rollovers whose sessions the Gateway no longer lists."""
        return self._unfinished - self.sessions.keys() if self.link == "live" else set()

    def changes(self) -> Changes:
        """A new reader, which is told of changes for as long as the caller keeps it."""
        reader = Changes()
        self._readers.add(reader)
        return reader

    def want(self, keys: Iterable[str]) -> None:
        """The sessions on screen. Their ages and idle times are fetched, and kept current."""
        self._wanted = set(keys)
        for key in self._wanted & self._refresher.outdated:
            self._refresher.outdate(key)

    def announce(self, *keys: str) -> None:
        """Wake every reader, as if these sessions had changed."""
        for reader in self._readers:
            reader.add(*keys)

    def refresh(self) -> None:
        """List the sessions again, or reconnect now."""
        self._list_wanted = True
        self._wake.set()

    def touch(self, key: str) -> None:
        """The keeper itself has changed this session, its overrides or its journal."""
        self._look_at_disk()
        if key in self.sessions:
            self.reassess(key)
            self._refresher.outdate(key, insist=True)

    async def run(self) -> None:
        """Follow the Gateway through any failure of its own. Raises what ends one of the monitor's tasks."""
        await self._tasks.run(self._keep_linked(), self._keep_time())

    # The link

    async def _keep_linked(self) -> None:
        failures = 0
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
        dropped.result()
        raise UnreachableError("The connection to the Gateway dropped.", "The keeper is reconnecting.")

    async def _woken_within(self, seconds: float) -> bool:
        with suppress(asyncio.TimeoutError):
            async with timeout(seconds):
                await self._wake.wait()
        woken = self._wake.is_set()
        self._wake.clear()
        return woken

    async def _list(self) -> None:
        slow = asyncio.get_running_loop().call_later(_SLOW_AFTER, self._set_link, "slow")
        held_back = self._held_back = []
        try:
            await self.keeper.connect()
            listed = {session.key: session for session in await self.keeper.sessions()}
            with suppress(OSError):
                self._unfinished = self.keeper.journal.unfinished_keys(listed)
            for key in self.sessions.keys() - listed.keys():
                self._drop(key)
            for number, session in enumerate(listed.values(), 1):
                self._put(session, self._reading_of(session))
                self._refresher.outdate(session.key)
                if number % _ROWS_BETWEEN_BREATHS == 0:
                    await asyncio.sleep(0)  # keys and repaints get their turn
        finally:
            slow.cancel()
            self._held_back = None
        for event in held_back:  # they may be newer than the list
            self._apply(event)
        self._set_link("live")

    def _set_link(self, link: Link, error: KeeperError | None = None) -> None:
        if link != self.link:
            _log.info("the link is %s%s", link, f" ({error.code})" if error else "")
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
        self._apply(event)
        for listener in self.listeners:
            listener(event)

    def _apply(self, event: SessionEvent) -> None:
        if (key := event.key) is None:
            self._list_wanted = True
        elif event.deleted:
            self._drop(key)
        else:
            known = self.sessions.get(key)
            session = event.apply(known.session if known else None)
            self.keeper.sources.overflows.lift_by(session)
            self._put(session, self._reading_of(session))
            ended = known is not None and known.session.running and not session.running
            # During a turn, only a model call moves a figure.
            is_telling = event.message is not None and (not session.running or event.message.usage.prompt > 0)
            news = event.settled or ended or is_telling
            lagging = event.settled and (session.is_background or not self.keeper.gateway.can.complete_events)
            if news or known is None or self._refresher.is_under_way(key):
                self._refresher.outdate(key, insist=lagging)
            if event.settled and session.is_background:  # its parent may be waiting for it
                self._refresher.repeat(early=True)

    def _reading_of(self, session: Session) -> Reading | None:
        known = self.sessions.get(session.key)
        return known.facts.reading if known and known.session.session_id == session.session_id else None

    def _put(self, session: Session, reading: Reading | None) -> None:
        key = session.key
        unfinished, error = key in self._unfinished, self.unreadable.get(key)
        assessment = self.keeper.assess(session, reading, unfinished=unfinished, error=error)
        if assessment.decision.changes_at:
            self._timers[key] = assessment.decision.changes_at
        else:
            self._timers.pop(key, None)
        known, self.sessions[key] = self.sessions.get(key), assessment
        if assessment != known:
            self.announce(key)

    def reassess(self, key: str) -> None:
        if known := self.sessions.get(key):
            self._put(known.session, known.facts.reading)

    def _drop(self, key: str) -> None:
        self.sessions.pop(key, None)
        self._timers.pop(key, None)
        self.unreadable.pop(key, None)
        self._refresher.forget(key)
        self.announce(key)

    # Looking at transcripts

    def _revisions(self, key: str) -> bool:
        return key in self.sessions and (key in self._wanted or self.sessions[key].rules.managed)

    async def _look(self, key: str, has_news: bool) -> bool:
        """Read one session. True if it must be read again, as no event need follow the end of a task or turn."""
        if (known := self.sessions.get(key)) is None:
            return False
        gateway, tasks = self.keeper.gateway, known.activity.tasks if known.activity else ()
        try:
            if tasks and not (has_news or known.session.running) and await gateway.tasks(key) == tasks:
                return True
            found = await self.keeper.examine(key, known.facts.reading, remember=True)
        except NoSessionError:
            self._drop(key)
            return False
        except Exception as failure:
            error = KeeperError.of(failure)
            _log.debug("%s: not read (%s)", key, error.code)
            if error.code in ("reply", "internal"):
                self.unreadable[key] = error
                self.reassess(key)
            return True
        self.unreadable.pop(key, None)
        if (latest := self.sessions.get(key)) is None:
            return False
        # An event that came meanwhile is newer than the row that was read, and asks for another look.
        session = latest.session if key in self._refresher.outdated else found.session
        self._put(session, found.facts.reading if session.session_id == found.session.session_id else None)
        lagging = session.running and not gateway.can.complete_events
        return lagging or bool(found.activity and found.activity.tasks)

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
                    self.reassess(key)
                if self.link == "live":
                    self._refresher.repeat()
            self._look_at_disk()

    def _look_at_disk(self) -> None:
        """Other keepers and the user's editor change files, too."""
        with suppress(OSError):
            steps = self.keeper.presence.steps
            self.keeper.read_presence()  # first, or a rollover that ends in between would look unfinished
            moved = {key for key, _ in steps.items() ^ self.keeper.presence.steps.items()}
            before, self._unfinished = self._unfinished, self.keeper.journal.unfinished_keys(self.sessions)
            for key in moved | (before ^ self._unfinished):
                self.reassess(key)
                self.announce(key)
            if (stamp := self.keeper.config.stamp()) != self._config_stamp:
                self._config_stamp = stamp
                self._reload_config()

    def _reload_config(self) -> None:
        self.config_error = None
        try:
            self.keeper.reconfigure(self.keeper.config.reloaded())
        except ConfigError as error:
            self.config_error = error
        old, new = self._applied, self.keeper.config
        self._applied, before, after = new, old.choices, new.choices
        chosen = [key for key in before.keys() | after.keys() if before.get(key) != after.get(key)]
        for key in chosen if old.file == new.file else list(self.sessions):
            self.reassess(key)
            # Other rules may call for a threshold that only a look at its model calls can give.
            if key in self._refresher.outdated or old.rules_for(key) != new.rules_for(key):
                self._refresher.outdate(key)
        self.announce()
