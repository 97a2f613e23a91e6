"""Collecting model calls into the ledger: from archives, from transcripts and from the Gateway's totals."""

import asyncio
import time
from collections.abc import Iterable, Mapping

from keeper_core.base.errors import BusyError, KeeperError, RefusedError, ReplyError
from keeper_core.bill.reconciliation import UNATTRIBUTED, digest_of, periods, reconcile
from keeper_core.gateway.client import Gateway
from keeper_core.gateway.model_calls import read_calls, read_last_calls
from keeper_core.gateway.sessions import Session
from keeper_core.state.ledger import archived_keys
from keeper_core.state.ledger_file import LedgerFile
from keeper_core.state.ledger_rows import About, Look, Reconciled
from keeper_core.state.meter import Meter, save
from keeper_core.transcript.calls import RULES

_READS_AT_ONCE = 8
_GATEWAY_FAULTS = (BusyError, RefusedError, ReplyError)


class Collector:
    """Brings an open ledger up to date. One session's trouble is noted, and leaves the others their figures."""

    def __init__(self, gateway: Gateway, file: LedgerFile, sessions: Mapping[str, Session]) -> None:
        self._gateway, self._file, self._sessions = gateway, file, sessions
        self.meters: dict[str, Meter] = {}
        self._unread: set[str] = set()

    def meter(self, key: str) -> Meter:
        if key not in self.meters:
            self.meters[key] = Meter(self._file, key)
        return self.meters[key]

    async def update(self) -> None:
        """Read every session that is listed or archived, and then what only the Gateway's totals show."""
        await self.catch_up([*self._sessions, *archived_keys(self._file, self._sessions)])
        await self._reconcile()

    async def catch_up(self, keys: Iterable[str]) -> None:
        waiting = iter(keys)

        async def read_some() -> None:
            for key in waiting:
                try:
                    await collect(self.meter(key), self._gateway, self._sessions.get(key))
                except _GATEWAY_FAULTS as error:
                    self._unread.add(key)
                    self.meter(key).faults.append(f"Its newest model calls are not counted: {error}")

        readers = [asyncio.ensure_future(read_some()) for _ in range(_READS_AT_ONCE)]
        try:
            await asyncio.gather(*readers)
        finally:  # a first reading that is cut short keeps what it has
            for reader in readers:
                reader.cancel()
            self._save()

    async def _reconcile(self) -> None:
        rest, digest = self.meter(UNATTRIBUTED), digest_of(self._sessions.values())
        if rest.reconciled.rows_digest == digest:
            return
        pending = periods(rest.reconciled.settled_until, time.time())
        if pending[1:]:  # once a day
            self._file.verify()
        try:
            for period in pending:
                await reconcile(self._gateway, self._sessions, period, self._file, self._meter_if_read)
                self._save()
        except _GATEWAY_FAULTS as error:
            rest.faults.append(
                f"The Gateway's own totals were not read, so ended runs may be missing: {error}"
            )
            return
        if not (self._unread or any(meter.has_unsaved for meter in self.meters.values())):
            rest.add(Reconciled(digest, pending[-1].since))
            self._save()

    def _meter_if_read(self, key: str) -> Meter | None:
        """What could not be read just now would count twice, once it can."""
        return None if key in self._unread else self.meter(key)

    def _save(self) -> None:
        try:
            save(*self.meters.values())
        except OSError as error:
            fault = f"The next run will read it again. {KeeperError.of(error)}"
            for meter in self.meters.values():
                if meter.has_unsaved and fault not in meter.faults:
                    meter.faults.append(fault)


async def collect(meter: Meter, gateway: Gateway, session: Session | None) -> None:
    """Count the archives, and the live generation if its row has moved. None is a session that is gone."""
    for manifest, changed_ns in meter.uncounted():
        meter.add_archive(*await asyncio.to_thread(meter.read_archive, manifest, changed_ns))
    if session is None:
        return
    last, now = meter.look, Look(session.session_id, session.updated_at, session.tokens, rules=RULES)
    if last and last._replace(newest_id="") == now and not session.running:
        return
    calls, forked_at = await read_calls(gateway, session, meter.find)
    about = About(session.job, session.parent, meter.about.forked_at or forked_at)
    if about != meter.about:
        meter.add(about)
    if last and last.newest_id and all(call.id != last.newest_id for call in calls):
        # That generation has ended, and may have gone on after the last look.
        ended = Session(meter.key, last.session_id)
        meter.add_calls(await read_last_calls(gateway, ended, last.newest_id, meter.find))
    meter.add_calls(calls)
    if calls:
        now = now._replace(newest_id=calls[-1].id)
    if now != last:
        meter.add(now)
