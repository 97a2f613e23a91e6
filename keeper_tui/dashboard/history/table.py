"""The journal as a table: unfinished rollovers first, then all that has ended, newest first."""

import asyncio
import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from keeper_core.advice.replay import RolloverSavings
from keeper_core.base.errors import KeeperError
from keeper_core.base.text import local_time
from keeper_core.bill.ledger import SessionBill
from keeper_core.gateway.sessions import Session
from keeper_core.keeper import Keeper
from keeper_core.state.archive import Archive, own_archives
from keeper_core.state.journal import Record
from keeper_tui.dashboard.services import Services
from keeper_tui.dashboard.widgets.chart import short
from keeper_tui.dashboard.widgets.spans import (
    ALARM,
    CALM,
    GOOD,
    MUTED,
    WARNING,
    Line,
    line,
    safe_line,
)
from keeper_tui.dashboard.widgets.table import Column, Table

CUTS = ("rollover", "compaction")
_WIDE = 100  # columns, from which a summary has room beside what a cut saved
_KIND_STYLES = {
    "rollover": GOOD,
    "compaction": GOOD,
    "economy": CALM,
    "checkpoint": CALM,
    "in progress": CALM,
    "stop": ALARM,
    "unfinished": f"bold reverse {ALARM}",
}


@dataclass(frozen=True)
class Unfinished(Record):
    """An intent that is still open, as a row beside those that have ended."""

    kind: Literal["unfinished", "in progress"]  # type: ignore[assignment]  # never stored, so no kind of the journal's


def open_archive(record: Record, keeper: Keeper) -> Archive | None:
    if record.archive is None:
        return None
    places = [store.folder(record.key) / record.archive for store in keeper.store.with_shared]
    try:
        return Archive.open(next(filter(os.path.exists, places), places[0]))
    except FileNotFoundError:
        if record.kind == "compaction" and (later := _successor(record, keeper)):
            return later
        why = "a newer archive has replaced it" if record.kind == "checkpoint" else "it was pruned or moved"
        raise KeeperError(f"Its archive is gone: {why}.") from None
    except OSError as error:
        raise KeeperError.from_disk(error) from None


def _successor(record: Record, keeper: Keeper) -> Archive | None:
    """The archive that has replaced a compaction's. It is of the same generation, and so holds the same messages."""
    generation = str(record.archive).partition("-")[0]
    archives = own_archives(keeper.store, record.key)
    return next((each for each in archives if each.folder.name.startswith(f"{generation}-")), None)


class Listed(NamedTuple):
    services: Services
    record: Record


def read_history(gateways: Sequence[Services]) -> dict[str, Listed]:
    """Read the history's entries, by a name that stays the same as others are added."""
    found = [
        Listed(services, record)
        for services in gateways
        for record in (*_unfinished(services.keeper), *services.keeper.journal.history())
    ]
    if gateways[1:]:
        found.sort(key=lambda entry: (not isinstance(entry.record, Unfinished), -entry.record.at))
    named: dict[str, Listed] = {}
    for listed in reversed(found):
        name = f"{listed.record.at} {listed.record.kind} {listed.services.label} {listed.record.key}"
        while name in named:
            name += "+"
        named[name] = listed
    return dict(reversed(named.items()))


async def read_effects(keeper: Keeper, key: str, session: Session | None) -> dict[str, Line]:
    """What each cut did to a session's size and its bill, by a rollover's folder or a compaction's id."""
    bill = await SessionBill.read(keeper, key, session, since=-math.inf)
    history = bill.history
    cuts = await asyncio.to_thread(lambda: RolloverSavings(history).cuts())
    # A pruned archive no longer says how large its generation was.
    archives = await asyncio.to_thread(own_archives, keeper.store, key)
    sizes_before = {archive.folder.name: archive.manifest.tokens for archive in archives}
    found = {
        counted.folder: (sizes_before.get(counted.folder), cut)
        for counted in bill.meter.archives.values()
        if (cut := cuts.get(counted.marker))
    }
    compacted = (history.calls[index] for index in history.compactions)
    found |= {call.compaction: (call.before, cuts[call.compaction]) for call in compacted}
    effects = {}
    for name, (before, cut) in found.items():
        amount = safe_line(history.money(abs(cut.saved)))
        gain = (f" saved {amount}", GOOD) if cut.saved > 0 else (f" cost {amount}", WARNING)
        change = " → ".join(short(round(size, -3) or size) if size else "?" for size in (before, cut.after))
        effects[name] = line(change, *([gain] if history.bill else []))
    return effects


def _unfinished(keeper: Keeper) -> Iterator[Record]:
    journal, steps = keeper.journal, keeper.presence.steps
    for key in sorted(journal.unfinished_keys()):
        try:
            intent = journal.intent(key)
        except (KeeperError, FileNotFoundError):  # it ended while we looked, or the Sessions tab shows it
            continue
        if intent and key in steps:
            yield Unfinished(
                key, intent.started_at, "in progress", f"at step {steps[key].place}", intent.archive
            )
        elif intent:
            yield Unfinished(
                key, intent.started_at, "unfinished", intent.error or "interrupted", intent.archive
            )


class HistoryTable(Table):
    def __init__(self) -> None:
        super().__init__()
        self.entries: dict[str, Listed] = {}
        self.effects: dict[tuple[Services, str], dict[str, Line]] = {}  # as `read_effects` gives them

    def narrow(self, words: Sequence[str]) -> None:
        def matches(services: Services, entry: Record) -> bool:
            text = f"{services.title_of(entry.key)} {entry.key} {entry.kind} {entry.summary}".casefold()
            return all(word in text for word in words)

        nothing = "Nothing yet. Checkpoints, rollovers, compactions and undos will be listed here."
        self.when_empty = "No entry matches. Esc clears the filter." if self.entries else nothing
        self.show([name for name, entry in self.entries.items() if matches(*entry)])

    def columns_for(self, width: int) -> list[Column]:
        return [
            Column("When", 17),
            Column("Event", 14),
            Column("Session", width // 4),
            Column("Summary", 0),
        ]

    def cells(self, key: str, columns: Sequence[Column]) -> tuple[Line, ...]:
        services, entry = self.entries[key]
        effect = (
            self.effects.get((services, entry.key), {}).get(entry.row_id or entry.archive or "")
            if entry.kind in CUTS
            else None
        )
        summary = effect or line(safe_line(entry.summary))
        if effect and self.size.width >= _WIDE:
            summary = (*effect, (f"  {safe_line(entry.summary)}", MUTED))
        return (
            line((local_time(entry.at), MUTED)),
            line((entry.kind, _KIND_STYLES.get(entry.kind, WARNING))),
            line(safe_line(services.title_of(entry.key))),
            line(("! " if entry.warnings else "", f"bold {WARNING}"), *summary),
        )
