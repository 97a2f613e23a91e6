"""What the screens share of one Gateway: its live sessions, and the one way to act on them."""

from collections.abc import Awaitable
from dataclasses import replace
from typing import NamedTuple, TypeVar

from keeper_core.actions.pins import pin
from keeper_core.advice.history import History
from keeper_core.base.progress import Progress
from keeper_core.bill.ledger import NEWEST_CALLS, SessionBill, advice_start
from keeper_core.keeper import Keeper
from keeper_core.policy.assessment import Assessment
from keeper_core.sessions.forecast import Forecast, forecast
from keeper_core.watch.monitor import Monitor
from keeper_core.watch.spend_monitor import SpendMonitor

T = TypeVar("T")

ACTING = "acting"  # the workers that may change a session, which quitting waits for
_HISTORIES_KEPT = 32


class Sizes(NamedTuple):
    """A session's size at each model call, across generations, and the places that follow a cut."""

    sizes: tuple[int, ...] = ()
    rollovers: tuple[int, ...] = ()
    compactions: tuple[int, ...] = ()

    @classmethod
    def of(cls, history: History) -> "Sizes":
        rolled = {history.calls[index].id for index in history.rollovers}
        calls = [call for call in history.calls if not call.is_apart]
        places = (place for place, call in enumerate(calls) if call.id in rolled)
        compacted = tuple(place for place, call in enumerate(calls) if call.compaction)
        return cls(tuple(call.prompt for call in calls), tuple(places), compacted)


class _Fetched(NamedTuple):
    version: object
    newest: History
    sizes: Sizes


class Services:
    def __init__(self, keeper: Keeper, *, auto: bool = False) -> None:
        self.keeper, self.auto = keeper, auto
        self.monitor = Monitor(keeper)
        self.spending = SpendMonitor(self.monitor, with_savings=True)
        self.under_way: dict[str, Progress] = {}  # the step that this keeper is at, by session key
        self.acted_on: set[str] = set()  # keys with news in the journal, until the History tab has read it
        self._histories: dict[str, _Fetched] = {}

    @property
    def label(self) -> str:
        return self.keeper.config.label

    @property
    def is_watched(self) -> bool:
        return self.auto or self.keeper.presence.protects(self.keeper.clock())

    def forecast(self, assessment: Assessment) -> Forecast:
        """Say what comes next. This keeper's own step is known sooner than its sign shows it."""
        step = self.under_way.get(assessment.key)
        assessment = replace(assessment, step=step) if step else assessment
        key_hint = "" if self.keeper.read_only else "o"
        return forecast(assessment, self.keeper.clock(), is_watched=self.is_watched, key_hint=key_hint)

    def report(self, progress: Progress) -> None:
        if progress.state in ("deferred", "failed"):
            self.under_way.pop(progress.key, None)
        else:
            self.under_way[progress.key] = progress
        self.monitor.announce(progress.key)

    def is_busy_with(self, assessment: Assessment) -> bool:
        return assessment.step is not None or assessment.key in self.under_way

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
        """Save choices for one session. Raises ConfigError if they are refused, or cannot be written."""
        self.keeper.choose(key, **choices)
        self.monitor.touch(key)

    def pin(self, key: str, text: str) -> None:
        self.keeper.reconfigure(pin(self.keeper.config, key, text))
        self.monitor.touch(key)

    def title_of(self, key: str) -> str:
        return self.placed(self.keeper.names.of(key))

    def placed(self, name: str) -> str:
        """A session's name, with its Gateway where there are several."""
        return f"{name} on {self.label}" if self.label else name

    def show_news(self, key: str) -> None:
        self.acted_on.add(key)
        self.monitor.announce(key)

    def history(self, key: str) -> History | None:
        """The session's model calls as last fetched, which may be a turn behind."""
        return self._histories[key].newest if key in self._histories else None

    def sizes(self, key: str) -> Sizes:
        return self._histories[key].sizes if key in self._histories else Sizes()

    async def fetch_history(self, assessment: Assessment) -> None:
        """The Gateway is asked only when the session's count has moved."""
        version = (assessment.session.session_id, assessment.session.tokens, assessment.pricing)
        if assessment.key not in self._histories or self._histories[assessment.key].version != version:
            history = (
                await SessionBill.read(self.keeper, assessment.key, assessment.session, advice_start())
            ).history
            self._histories.pop(assessment.key, None)
            self._histories[assessment.key] = _Fetched(
                version, history.newest(NEWEST_CALLS), Sizes.of(history)
            )
            if len(self._histories) > _HISTORIES_KEPT:
                del self._histories[next(iter(self._histories))]
