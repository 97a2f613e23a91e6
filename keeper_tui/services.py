"""What every screen shares: the live sessions, and the one way to act on them."""

from collections.abc import Awaitable
from typing import TypeVar

from keeper_core.base.progress import Progress
from keeper_core.cost.history import History
from keeper_core.gateway.messages import Usage
from keeper_core.keeper import Assessment, Keeper
from keeper_core.live.monitor import Monitor
from keeper_core.live.spending import Spending, caught_up

T = TypeVar("T")

ACTING = "acting"  # the workers that may change a session, which quitting waits for
_HISTORIES_KEPT = 32
_REQUESTS_KEPT = 2_000  # of each, or a slider would lag


class Services:
    def __init__(self, keeper: Keeper, *, auto: bool = False) -> None:
        self.keeper, self.auto = keeper, auto
        self.monitor = Monitor(keeper)
        self.spending = Spending(self.monitor)
        self.under_way: dict[str, Progress] = {}  # the step that this keeper is at, by session key
        self.acted_on: set[str] = set()  # keys with news in the journal, until the History tab has read it
        self._histories: dict[str, tuple[object, History]] = {}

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

    def history(self, key: str) -> History | None:
        """The session's requests to the model as last fetched, which may be a turn behind."""
        return self._histories[key][1] if key in self._histories else None

    def usage(self, key: str) -> list[Usage]:
        return history.usage if (history := self.history(key)) else []

    async def fetch_history(self, one: Assessment) -> None:
        """The Gateway is asked only when the session's count has moved."""
        version = (one.session.session_id, one.session.tokens, one.pricing)
        if one.key not in self._histories or self._histories[one.key][0] != version:
            meter = await caught_up(self.keeper, one.key, one.session)
            self._histories.pop(one.key, None)
            self._histories[one.key] = version, self.keeper.history(meter, one.session).newest(_REQUESTS_KEPT)
            if len(self._histories) > _HISTORIES_KEPT:
                del self._histories[next(iter(self._histories))]
