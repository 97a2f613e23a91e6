"""Apply the policy continuously, from a monitor's changes."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import closing, suppress

from keeper_core.actions.rollovers import close_orphan, follow_policy
from keeper_core.base.errors import KeeperError, UnreachableError
from keeper_core.base.progress import OnProgress
from keeper_core.base.tasks import Supervisor
from keeper_core.bill.budget import Alert
from keeper_core.bill.quota import IN_BACKGROUND, read_quota
from keeper_core.notify.recipients import deliver, queue_alerts, tell_results, wants_alerts
from keeper_core.policy.assessment import Assessment
from keeper_core.policy.reasons import State
from keeper_core.rollover.outcome import Outcome, Result
from keeper_core.state.presence import RENEW_SECONDS, Beacon, KeeperStatus
from keeper_core.watch.brake import Brake
from keeper_core.watch.external_changes import ExternalChanges
from keeper_core.watch.monitor import Monitor
from keeper_core.watch.spend_monitor import SpendMonitor

ALERT_SECONDS, _RETRY_SECONDS = 2, 60
_log = logging.getLogger(__name__)
_ACTIONS_AT_ONCE = 4
_PAUSE_AFTER_DEFERRAL = 0.5
_PAUSE_AFTER_STOP = 15
_LONGEST_DEFERRAL_PAUSE, _LONGEST_STOP_PAUSE = 30, 1800


class Watcher:
    """Rolls managed sessions over as they fall due.

    Run it beside `Monitor.run`. `on_result` hears of every action, and of every change of decision.
    """

    def __init__(
        self,
        monitor: Monitor,
        on_result: Callable[[Result], None],
        on_progress: OnProgress | None = None,
        *,
        mode: str = "--watch",
        spending: SpendMonitor | None = None,
        on_alert: Callable[[Alert], object] = lambda alert: None,
    ) -> None:
        self.monitor, self.keeper, self._mode = monitor, monitor.keeper, mode
        self._on_result, self._on_progress = on_result, on_progress
        self._spending, self._on_alert = spending, on_alert
        self._deliver_at = 0.0
        self._changes = monitor.changes()
        self._tasks = Supervisor()
        self._acting: set[str] = set()
        self._setbacks: dict[str, tuple[str, int]] = {}  # key -> (how it ended, how often in a row)
        self._stopped_until: dict[str, float] = {}
        self._told: dict[str, tuple[tuple[str, ...], ...]] = {}
        self._turns = asyncio.Semaphore(_ACTIONS_AT_ONCE)

    async def run(self) -> None:
        """Watch until cancelled. A rollover that is past its cutover then hands over first."""
        await self._tasks.run(
            self._follow(),
            self._show_life(),
            ExternalChanges(self.monitor).run(),
            self._raise_alerts(),
            Brake(self.monitor, self._queue, may_stop=not self.keeper.read_only).run(),
        )

    async def _follow(self) -> None:
        waiting = set(self.monitor.sessions)
        while True:
            while waiting and self.monitor.link == "live":
                self._consider(waiting.pop())
            for key in self.monitor.orphans - self._acting:
                self._start(key, None)
            waiting |= await self._changes.next()

    async def _show_life(self) -> None:
        with closing(Beacon(self.keeper.config)) as beacon:
            changes, shown = self.monitor.changes(), None
            while True:
                now = self.monitor.link in ("live", "slow"), self.keeper.clock() // RENEW_SECONDS
                if now != shown:
                    beacon.show(
                        KeeperStatus.of(
                            self.keeper.config,
                            self.keeper.store,
                            self._mode,
                            self.keeper.clock(),
                            is_connected=now[0],
                        )
                    )
                shown = now
                timer = asyncio.get_running_loop().call_later(RENEW_SECONDS, changes.add)
                await changes.next()
                timer.cancel()

    async def _raise_alerts(self) -> None:
        """Follow the spend, unless the caller already does, and post whatever has not been delivered yet."""
        keeper, has_quota = self.keeper, False
        while True:
            await asyncio.sleep(ALERT_SECONDS)
            if self.monitor.link != "live":
                continue
            if self._spending is None and (has_quota or wants_alerts(keeper)):
                self._spending = SpendMonitor(self.monitor)
                self._tasks.start(self._spending.run(lambda *keys: None))
            self._queue(*self._spending.alerts() if self._spending else ())
            if time.monotonic() >= self._deliver_at:
                self._deliver_at = time.monotonic() + _RETRY_SECONDS
                for failure in await deliver(keeper):
                    _log.warning("%s", failure)
                has_quota = not self._spending and bool(
                    await read_quota(keeper, keeper.clock(), IN_BACKGROUND)
                )

    def _queue(self, *raised: Alert) -> None:
        with suppress(KeeperError, OSError):  # a full disk is named elsewhere
            for alert in queue_alerts(self.keeper, raised):
                self._deliver_at = 0
                self._on_alert(alert)

    def _consider(self, key: str) -> None:
        assessment = self.monitor.sessions.get(key)
        if assessment is None or not (assessment.rules.managed or assessment.unfinished):
            for by_key in (self._told, self._setbacks, self._stopped_until):
                by_key.pop(key, None)
            return
        decision, error = assessment.decision, self.monitor.unreadable.get(key)
        if key in self._acting or not (assessment.activity or assessment.unfinished or error):
            return
        if decision.action not in ("rollover", "compact", "checkpoint"):
            self._tell(assessment, Outcome(key, decision.action, decision.reason, error=error))
        else:
            self._start(key, assessment)

    def _start(self, key: str, assessment: Assessment | None) -> None:
        if time.monotonic() >= self._stopped_until.get(key, 0):
            self._acting.add(key)
            self._tasks.start(self._act(key, assessment))

    async def _act(self, key: str, assessment: Assessment | None) -> None:
        async with self._turns:
            if assessment:
                outcome = await follow_policy(self.keeper, assessment, self._on_progress)
            else:
                outcome = await close_orphan(self.keeper, key)
        self._acting.remove(key)
        if assessment:
            self._tell(assessment, outcome)
        else:
            self._on_result(Result(None, outcome))
        self.monitor.touch(key)
        pause = self._pause_after(outcome)
        if (
            outcome.action == "stopped" or not assessment
        ):  # a deferred session may be tried again as soon as it changes
            self._stopped_until[key] = time.monotonic() + pause
        asyncio.get_running_loop().call_later(pause, self._changes.add, key)

    def _pause_after(self, outcome: Outcome) -> float:
        """Doubles while a session keeps ending the same way. A lost Gateway is not the session's fault."""
        how, times = self._setbacks.get(outcome.key, ("", 0))
        times = min(times + 1, 20) if how == outcome.action else 0
        self._setbacks[outcome.key] = outcome.action, times
        if outcome.action == "stopped" and not isinstance(outcome.error, UnreachableError):
            return float(min(_PAUSE_AFTER_STOP * 2**times, _LONGEST_STOP_PAUSE))
        return float(min(_PAUSE_AFTER_DEFERRAL * 2**times, _LONGEST_DEFERRAL_PAUSE))

    def _tell(self, before: Assessment, outcome: Outcome) -> None:
        decision = before.decision
        gist = (
            outcome.action,
            decision.level,
            *before.warnings,
            "" if decision.state in (State.IDLE, State.RUNNING) else decision.state,
        )
        routine = outcome.action in ("none", "deferred") or decision.state is State.UNREADABLE
        # The same wait may be found twice: under the lock, and by the monitor a moment later.
        words = (outcome.reason, *before.warnings)
        told, self._told[outcome.key] = self._told.get(outcome.key, ()), (gist, words)
        if routine and not outcome.warnings and (gist in told or words in told):
            return
        result = Result(before, outcome)
        self._on_result(result)
        self._tasks.start(self._notify(result), must_finish=True)

    async def _notify(self, result: Result) -> None:
        for failure in await tell_results(self.keeper, [result]):
            error = KeeperError(failure, code="webhook")
            self._on_result(Result(result.before, Outcome(result.outcome.key, "none", failure, error=error)))
