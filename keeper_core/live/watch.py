"""Apply the policy continuously, from a monitor's changes."""

import asyncio
import time
from collections.abc import Callable

from keeper_core.base.errors import UnreachableError
from keeper_core.keeper import Assessment
from keeper_core.live.monitor import Monitor
from keeper_core.live.one_pass import Result, act, notice_generation
from keeper_core.live.webhook import notify
from keeper_core.rollover.operation import OnProgress
from keeper_core.rollover.outcome import Outcome

_ACTIONS_AT_ONCE = 4
_PAUSE_AFTER_DEFERRAL = 0.5
_PAUSE_AFTER_STOP = 15
_LONGEST_DEFERRAL_PAUSE, _LONGEST_STOP_PAUSE = 30, 1800


class Watcher:
    """Run it beside `Monitor.run`. `on_result` hears of every action, and of every change of decision."""

    def __init__(
        self, monitor: Monitor, on_result: Callable[[Result], None], on_progress: OnProgress | None = None
    ) -> None:
        self.monitor, self.keeper = monitor, monitor.keeper
        self._on_result, self._on_progress = on_result, on_progress
        self._changes = monitor.changes()
        self._acting: dict[str, asyncio.Task[None]] = {}
        self._notifying: set[asyncio.Task[None]] = set()
        self._setbacks: dict[str, tuple[str, int]] = {}  # key -> (how it ended, how often in a row)
        self._stopped_until: dict[str, float] = {}
        self._told: dict[str, tuple[str, ...]] = {}
        self._turns = asyncio.Semaphore(_ACTIONS_AT_ONCE)

    async def run(self) -> None:
        """When cancelled, it lets a rollover that is past its cutover hand over first."""
        self._wake(*self.monitor.sessions)
        waiting: set[str] = set()
        try:
            while True:
                waiting |= await self._changes.next()
                for key in [key for key, task in self._acting.items() if task.done()]:
                    self._acting.pop(key).result()
                while waiting and self.monitor.link == "live":
                    self._consider(waiting.pop())
        finally:
            for task in self._acting.values():
                task.cancel()
            await asyncio.gather(*self._acting.values(), *self._notifying, return_exceptions=True)

    def _wake(self, *keys: str) -> None:
        self._changes.keys.update(keys)
        self._changes.arrived.set()

    def _consider(self, key: str) -> None:
        assessment = self.monitor.sessions.get(key)
        if assessment is None or not (assessment.rules.managed or assessment.unfinished):
            for by_key in (self._told, self._setbacks, self._stopped_until):
                by_key.pop(key, None)
            return
        if key in self._acting or (assessment.activity is None and not assessment.unfinished):
            return
        decision = assessment.decision
        if decision.action not in ("rollover", "checkpoint"):
            notice_generation(self.keeper, assessment)
            self._tell(Result(assessment, Outcome(key, decision.action, decision.reason)))
        elif time.monotonic() >= self._stopped_until.get(key, 0):
            task = self._acting[key] = asyncio.create_task(self._act(assessment))
            task.add_done_callback(lambda _: self._wake())

    async def _act(self, assessment: Assessment) -> None:
        key = assessment.key
        async with self._turns:
            outcome = await act(self.keeper, assessment, on_progress=self._on_progress)
        self._tell(Result(assessment, outcome))
        self.monitor.touch(key)
        pause = self._pause_after(outcome)
        if outcome.action == "stopped":  # a deferred session may be tried again as soon as it changes
            self._stopped_until[key] = time.monotonic() + pause
        asyncio.get_running_loop().call_later(pause, self._wake, key)

    def _pause_after(self, outcome: Outcome) -> float:
        """Doubles while a session keeps ending the same way. A lost Gateway is not the session's fault."""
        how, times = self._setbacks.get(outcome.key, ("", 0))
        times = min(times + 1, 20) if how == outcome.action else 0
        self._setbacks[outcome.key] = outcome.action, times
        if outcome.action == "stopped" and not isinstance(outcome.error, UnreachableError):
            return float(min(_PAUSE_AFTER_STOP * 2**times, _LONGEST_STOP_PAUSE))
        return float(min(_PAUSE_AFTER_DEFERRAL * 2**times, _LONGEST_DEFERRAL_PAUSE))

    def _tell(self, result: Result) -> None:
        outcome = result.outcome
        assert result.before is not None
        decision = result.before.decision
        gist = (
            outcome.action,
            decision.level,
            "" if decision.state in ("idle", "running") else decision.state,
        )
        routine = outcome.action in ("none", "deferred") and not outcome.warnings
        if routine and self._told.get(outcome.key) == gist:
            return
        self._told[outcome.key] = gist
        self._on_result(result)
        task = asyncio.create_task(self._notify(result))
        self._notifying.add(task)
        task.add_done_callback(self._notifying.discard)

    async def _notify(self, result: Result) -> None:
        if failure := await notify(self.keeper, result):
            self._on_result(Result(result.before, Outcome(result.outcome.key, "none", failure)))
