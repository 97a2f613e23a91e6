"""What every screen shares: the live sessions, and the one way to act on them."""

from collections.abc import Awaitable
from typing import TypeVar

from keeper_core.base.progress import Progress
from keeper_core.gateway.messages import Usage
from keeper_core.gateway.usage import read_usage
from keeper_core.keeper import Assessment, Keeper
from keeper_core.live.monitor import Monitor

T = TypeVar("T")

ACTING = "acting"  # the workers that may change a session, which quitting waits for
_USAGES_KEPT = 32


class Services:
    def __init__(self, keeper: Keeper, *, auto: bool = False) -> None:
        self.keeper, self.auto = keeper, auto
        self.monitor = Monitor(keeper)
        self.under_way: dict[str, Progress] = {}  # the step that this keeper is at, by session key
        self.acted_on: set[str] = set()  # keys with news in the journal, until the History tab has read it
        self._usages: dict[str, tuple[object, list[Usage]]] = {}

    def report(self, progress: Progress) -> None:
        if progress.state in ("deferred", "failed"):
            self.under_way.pop(progress.key, None)
        else:
            self.under_way[progress.key] = progress
        self.monitor.announce(progress.key)

    def finish(self, key: str) -> None:
        self.under_way.pop(key, None)
        self.show_news(key)
        self.monitor.touch(key)

    async def perform(self, key: str, operation: Awaitable[T]) -> T:
        try:
            return await operation
        finally:
            self.finish(key)

    def choose(self, key: str, **choices: object) -> None:
        """Raises ConfigError if overrides.toml cannot be written."""
        self.keeper.choose(key, **choices)
        self.monitor.touch(key)

    def title_of(self, key: str) -> str:
        known = self.monitor.sessions.get(key)
        return known.title if known else key

    def show_news(self, key: str) -> None:
        self.acted_on.add(key)
        self.monitor.announce(key)

    def usage(self, key: str) -> list[Usage]:
        """The session's requests to the model as last fetched, which may be a turn behind."""
        return self._usages[key][1] if key in self._usages else []

    async def fetch_usage(self, one: Assessment) -> None:
        """The Gateway is asked only when the session's count has moved."""
        version = (one.session.session_id, one.session.tokens)
        if one.key not in self._usages or self._usages[one.key][0] != version:
            usage = await read_usage(self.keeper.gateway, one.key)
            self._usages.pop(one.key, None)
            self._usages[one.key] = version, usage
            if len(self._usages) > _USAGES_KEPT:
                del self._usages[next(iter(self._usages))]
