"""Putting each compaction in the history once, as the transcript shows it, whoever began it."""

from contextlib import suppress
from dataclasses import replace

from keeper_core.base.progress import Progress
from keeper_core.gateway.activity import Activity, read_activity
from keeper_core.gateway.history import read_tail
from keeper_core.keeper import Keeper
from keeper_core.state.archive import Archive
from keeper_core.state.compaction_notes import ROWS_BETWEEN, drop_old_notes, saved_notes
from keeper_core.state.journal import Record, Scanned
from keeper_core.state.ledger import open_ledger
from keeper_core.state.ledger_file import DamagedLedgerError
from keeper_core.state.ledger_rows import OwnCompaction
from keeper_core.state.meter import Meter, save
from keeper_core.transcript.messages import Message

_SUMMARY = "OpenClaw compacted it with a summary of its own, and not with the note."


async def look_for_compactions(keeper: Keeper, key: str, activity: Activity) -> None:
    """Look through a managed session's new messages. It is locked only if they hold a compaction."""
    rows, scanned = await _new_rows(keeper, key, activity)
    if any(row.is_compaction_row for row in rows):
        with keeper.store.lock(key):
            await record_compactions(keeper, key)
    elif rows:
        keeper.journal.set_scanned(key, scanned)


async def record_compactions(
    keeper: Keeper, key: str, archive: Archive | None = None, steps: tuple[Progress, ...] = ()
) -> list[str]:
    """Record those that are new, and return the markers of their notes. The caller holds the lock.

    `archive` and `steps` belong to the one that the caller has just made.
    """
    activity = await read_activity(keeper.gateway, await keeper.gateway.session(key))
    rows, scanned = await _new_rows(keeper, key, activity)
    born_at, markers = activity.birth.at if activity.birth else 0, []
    notes = [note for note in saved_notes(keeper.store, key) if note.at >= born_at]
    for row in (row for row in rows if row.is_compaction_row):
        if any(record.row_id == row.id for record in keeper.journal.since(key, row.at)):
            continue
        note = next((note for note in reversed(notes) if note.is_for(row)), None)
        if note is None:
            keeper.journal.record(Record(key, row.at, "summary", _SUMMARY, row_id=row.id))
            continue
        markers.append(note.marker)
        record = Record(key, row.at, "compaction", note.reason, row_id=row.id)
        if archive and archive.manifest.marker == note.marker:
            record = replace(record, archive=archive.folder.name, steps=steps)
        keeper.journal.record(record)
        if note.is_keepers:
            _credit(keeper, key, row)
    keeper.journal.set_scanned(key, scanned)
    drop_old_notes(keeper.store, key)
    return markers


async def _new_rows(keeper: Keeper, key: str, activity: Activity) -> tuple[list[Message], Scanned]:
    """Read the messages that were not looked through, and say how far they reach."""
    scanned, first_id = keeper.journal.scanned(key), activity.birth.first_id if activity.birth else ""
    session_id = activity.birth.session_id if activity.birth else ""
    is_same = (scanned.first_id, scanned.session_id) == (first_id, session_id)
    after = min(scanned.seq, activity.total) if is_same else 0
    if after == activity.total:
        return [], Scanned(first_id, after, session_id)
    tail = await read_tail(keeper.gateway, key, activity.total - after)
    if tail and tail[0].seq > after + 1:  # more have come meanwhile
        tail = await read_tail(keeper.gateway, key, tail[-1].seq - after + ROWS_BETWEEN)
    return [row for row in tail if row.seq > after], Scanned(
        first_id, tail[-1].seq if tail else after, session_id
    )


def _credit(keeper: Keeper, key: str, row: Message) -> None:
    """Let what it saves count as the keeper's."""
    with suppress(DamagedLedgerError), open_ledger(keeper.store) as file:
        meter = Meter(file, key)
        meter.add(OwnCompaction(row.id))
        save(meter)
