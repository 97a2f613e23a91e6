"""Keeping each session's recent spend current, beside a monitor."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from keeper_core.base.errors import KeeperError, UnreachableError
from keeper_core.base.tasks import timeout
from keeper_core.bill.budget import Alert, alerts
from keeper_core.bill.collection import Collector
from keeper_core.bill.ledger import Account, SessionBill
from keeper_core.bill.quota import IN_BACKGROUND, Window, quota_alerts, read_quota, with_heaviest
from keeper_core.bill.recent import RecentSpend, recent_start
from keeper_core.bill.reconciliation import digest_of
from keeper_core.gateway.sessions import Session
from keeper_core.prices.charges import RECORDED_UNIT, Spend, day_of
from keeper_core.sessions.savings import recent_spend
from keeper_core.state.ledger import using_ledger
from keeper_core.state.ledger_file import LedgerFile
from keeper_core.state.ledger_rows import totals_since
from keeper_core.watch.monitor import Monitor

PAUSE_SECONDS = 0.4  # between two rounds, so that a storm of events costs few reads
RECONCILE_SECONDS = 60
_log = logging.getLogger(__name__)


class SpendMonitor:
    """Keeps each session's recent spend current.

    Run it beside `Monitor.run`. It reads one session at a time, the most recently active first.
    """

    def __init__(self, monitor: Monitor, *, with_savings: bool = False) -> None:
        self.recent: dict[str, RecentSpend] = {}
        self.quota: list[Window] = []
        self.version = 0  # rises whenever `recent` or `quota` changes
        self.is_reconciled = False  # with the Gateway's own totals, at least once
        self._monitor, self._changes, self._with_savings = monitor, monitor.changes(), with_savings
        self._totals: dict[str, tuple[int, float]] = {}  # the calls and tokens behind each of `recent`
        self._rows_digest = ""
        self._pending: set[str] = set()
        self._read_at: dict[str, object] = {}
        self._today, self._reconcile_at = "", 0.0

    @property
    def is_current(self) -> bool:
        """Whether it has read all that the link allows."""
        waiting = (self._pending | self._changes.keys) if self._monitor.link == "live" else ()
        is_read = all(self._read_at.get(key) == self._state_of(key) for key in waiting)
        return is_read and (self.is_reconciled or self._monitor.link != "live")

    def spenders(self) -> list[RecentSpend]:
        """The sessions that have made a model call in the last month, listed by the Gateway or not."""
        return [spend for spend in self.recent.values() if spend.account.spend.calls]

    def alerts(self) -> list[Alert]:
        """All that holds now, once the figures are whole."""
        keeper = self._monitor.keeper
        if not self.is_reconciled:
            return []
        budget, now = keeper.config.budget, keeper.clock()
        return [*alerts(budget, self.spenders(), now), *quota_alerts(self.quota, now)]

    async def run(self, on_news: Callable[..., object]) -> None:
        """Follow the monitor for ever. `on_news` is given the keys whose figures have changed."""
        monitor = self._monitor
        while True:
            if (
                today := day_of(monitor.keeper.clock())
            ) != self._today:  # at midnight every figure is out of date
                self._today = today
                self._pending |= {*monitor.sessions, *self.recent}
                self._read_at.clear()
            has_read = False
            if monitor.link == "live":
                has_read = await self._read_pending(on_news)
                if not self._pending and time.monotonic() >= self._reconcile_at:
                    on_news(*await self._reconcile())
                    await self._read_quota(on_news)
            await asyncio.sleep(PAUSE_SECONDS if has_read else 0)
            with suppress(asyncio.TimeoutError):
                async with timeout(RECONCILE_SECONDS):
                    self._pending |= await self._changes.next()

    async def _read_pending(self, on_news: Callable[..., object]) -> bool:
        has_read, sessions = False, self._rows()
        for key in sorted(self._pending, key=lambda key: -sessions[key].updated_at if key in sessions else 0):
            if self._monitor.link != "live":
                break
            state = self._state_of(key)
            if self._read_at.get(key, ()) != state:
                has_read = True
                try:
                    await self._sum_up(key)
                except UnreachableError:
                    break
                except Exception as error:  # its next change brings another try
                    _log.debug("%s: its spend was not read (%s)", key, KeeperError.of(error).code)
                    self.recent.setdefault(
                        key, RecentSpend(Account(key, Spend(1, {}, {"": 1}), RECORDED_UNIT, None))
                    )
                self._read_at[key] = state
                on_news(key)
            if state is None:
                self._read_at.pop(key, None)
            self._pending.discard(key)
        return has_read

    async def _reconcile(self) -> set[str]:
        """Take in the sessions that are gone, and what only the Gateway's totals show."""
        keeper, sessions, changed = self._monitor.keeper, self._rows(), set[str]()
        self._reconcile_at = time.monotonic() + RECONCILE_SECONDS

        async def update(file: LedgerFile) -> dict[str, tuple[int, float]]:
            await Collector(keeper.gateway, file, sessions).update()
            return totals_since(file, recent_start(self._today))

        try:
            if (digest := digest_of(sessions.values())) != self._rows_digest:
                totals = await using_ledger(keeper.store, update)
                changed = {key for key, total in totals.items() if self._totals.get(key) != total}
                for key in changed:
                    await self._sum_up(key)
                self._rows_digest = digest
        except Exception as error:
            _log.debug("the Gateway's totals were not read (%s)", KeeperError.of(error).code)
        self.version += not self.is_reconciled
        self.is_reconciled = True
        return changed

    async def _read_quota(self, on_news: Callable[..., object]) -> None:
        keeper = self._monitor.keeper
        quota = with_heaviest(keeper, await read_quota(keeper, keeper.clock(), IN_BACKGROUND))
        if quota != self.quota:
            self.quota, self.version = quota, self.version + 1
            on_news()

    async def _sum_up(self, key: str) -> None:
        keeper, found = self._monitor.keeper, self._monitor.sessions.get(key)
        session, since = found.session if found else None, recent_start(self._today)
        bill = await SessionBill.read(keeper, key, session, since)
        # Finding the savings takes longest, so during a turn the earlier ones stand.
        earlier = self.recent.get(key) if session and session.running else None
        savings_of = session if self._with_savings and not earlier else None
        recent = await asyncio.to_thread(recent_spend, keeper, bill, self._today, savings_of)
        if earlier:
            recent = replace(recent, savings=earlier.savings)
        calls = [call for call in bill.history.calls if call.at >= since]
        self.recent[key] = recent
        self._totals[key] = (len(calls), sum(call.prompt + call.output for call in calls))
        if not (session or calls):  # or a year's subagents would pile up
            del self.recent[key], self._totals[key]
        self.version += 1

    def _rows(self) -> dict[str, Session]:
        return {key: found.session for key, found in self._monitor.sessions.items()}

    def _state_of(self, key: str) -> object:
        """What must change for a session to be read again. A turn that is off screen is read once a minute."""
        if (found := self._monitor.sessions.get(key)) is None:
            return None
        row, rules = found.session, found.rules
        moved: object = (row.updated_at, row.tokens)
        if row.running:
            moved = (time.monotonic() // RECONCILE_SECONDS, found.activity and found.activity.total)
        return (
            found.pricing,
            self._monitor.keeper.config.budget.unit,
            rules.managed,
            rules.economy,
            rules.is_declined,
            found.facts.setup.setting("agents"),
            row.session_id,
            moved,
        )
