"""Rereads sessions for the monitor: only those that matter, a few at a time, one per session."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from keeper_core.base.tasks import Supervisor

_AT_ONCE = 4
_FIRST_PAUSE, _LONGEST_PAUSE = 0.2, 30


class Refresher:
    """Schedules the reading of sessions.

    `look(key, has_news)` reads one session, and says whether to look again though no event comes.
    """

    def __init__(
        self,
        look: Callable[[str, bool], Awaitable[bool]],
        revisions: Callable[[str], bool],
        tasks: Supervisor,
    ) -> None:
        self.outdated: set[str] = set()  # keys whose transcript has moved on since it was looked at
        self._look, self._revisions, self._tasks = look, revisions, tasks
        self._insisted: set[str] = set()
        self._running: set[str] = set()
        self._again: dict[str, tuple[float, float]] = {}  # key -> (when, after which pause)
        self._turns = asyncio.Semaphore(_AT_ONCE)

    def is_under_way(self, key: str) -> bool:
        return key in self._running

    def outdate(self, key: str, *, insist: bool = False) -> None:
        """A session that does not matter now is looked at once it does, unless we `insist`."""
        self.outdated.add(key)
        if insist:
            self._insisted.add(key)
        if insist or self._revisions(key):
            self._start(key)

    def repeat(self, *, early: bool = False) -> None:
        """Start the second looks whose time has come, or all of them."""
        for key, (at, _) in self._again.items():
            if early or at <= time.monotonic():
                self._start(key)

    def forget(self, key: str) -> None:
        self.outdated.discard(key)
        self._insisted.discard(key)
        self._again.pop(key, None)

    def _start(self, key: str) -> None:
        if key not in self._running:
            self._running.add(key)
            self._tasks.start(self._keep_looking(key))

    async def _keep_looking(self, key: str) -> None:
        try:
            while True:
                async with self._turns:
                    # It may have been scrolled past while it waited for its turn.
                    if not (key in self._insisted or key in self._again or self._revisions(key)):
                        return
                    has_news = key in self.outdated
                    self.outdated.discard(key)
                    self._insisted.discard(key)
                    self._plan_again(key, await self._look(key, has_news))
                if key not in self.outdated:
                    return
        finally:
            self._running.remove(key)

    def _plan_again(self, key: str, needed: bool) -> None:
        _, pause = self._again.pop(key, (0, 0))
        if needed:
            pause = min(2 * pause or _FIRST_PAUSE, _LONGEST_PAUSE)
            self._again[key] = (time.monotonic() + pause, pause)
