"""One session's part of the ledger. It outlasts the archives and generations that held its model calls."""

import math
import os
import sqlite3
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from operator import attrgetter
from pathlib import Path

from keeper_core.base.errors import KeeperError
from keeper_core.state import ledger_rows
from keeper_core.state.archive import MANIFEST, Archive
from keeper_core.state.ledger_file import LedgerFile
from keeper_core.state.ledger_rows import (
    About,
    Choice,
    Counted,
    Fact,
    Look,
    OwnCompaction,
    Owned,
    Reconciled,
    Remainder,
)
from keeper_core.transcript.calls import RULES, ModelCall, calls_among
from keeper_core.transcript.messages import Message

_BY_TIME = attrgetter("at")


class Meter:
    """One session in an open ledger. What is added counts at once, but stays in memory until `save`.

    So a dry run and a full disk still have their figures. `faults` name what could not be counted.
    """

    def __init__(self, file: LedgerFile, key: str) -> None:
        self.file, self.key = file, key
        self.about, self.reconciled = About(), Reconciled()
        self.archives: dict[str, Counted] = {}
        self.own_compactions: set[str] = set()
        self.choice: Choice | None = None
        self.look: Look | None = None
        self.faults: list[str] = []
        self._new_calls: dict[str, ModelCall] = {}
        self._new_facts: list[Fact] = []
        self._new_remainders: list[Remainder] = []
        for fact in ledger_rows.facts_of(file, key):
            self._take(fact)

    @property
    def resumed(self) -> set[str]:
        """The markers of notes that followed no rollover, but a reset by OpenClaw."""
        return {
            counted.marker for counted in self.archives.values() if counted.kind == "reset" and counted.marker
        }

    @property
    def has_unsaved(self) -> bool:
        return bool(self._new_calls or self._new_facts or self._new_remainders)

    def find(self, call_id: str) -> ModelCall | None:
        """Look a call up, unless older rules counted it."""
        condition = "key = ? AND id = ? AND rules >= ?"
        stored = ledger_rows.calls_where(self.file, condition, self.key, call_id, RULES)
        return stored[0] if stored else self._new_calls.get(call_id)

    def calls(self, since: float = -math.inf, *, and_before: int = 0) -> list[ModelCall]:
        """The calls that it has paid for since then, and so many before those, oldest first."""
        # A fork's totals hold even its parent's cleared generations, so the remainders need this too.
        first = self.about.forked_at
        calls = ledger_rows.calls_where(
            self.file, "key = ? AND at >= ? ORDER BY at", self.key, max(since, first)
        )
        condition = "key = ? AND at >= ? AND at < ? ORDER BY at DESC, rowid DESC LIMIT ?"
        earlier = ledger_rows.calls_where(self.file, condition, self.key, first, since, and_before)
        calls, unsaved = [*reversed(earlier), *calls], list(self._new_calls.values())
        for remainder in self._new_remainders:
            calls = [call for call in calls if not remainder.replaces(call)]
            unsaved += remainder.calls
        return _merged(calls, [call for call in unsaved if call.at >= first])

    def known_calls(self, since: float, until: float, but_for: Container[str]) -> list[ModelCall]:
        """The calls of a period, oldest first, but for some remainders.

        They include those that a fork began with.
        """
        stored = ledger_rows.calls_where(
            self.file, "key = ? AND at BETWEEN ? AND ? ORDER BY at", self.key, since, until
        )
        kept = [call for call in stored if call.id.partition("@")[0] not in but_for]
        return _merged(kept, [call for call in self._new_calls.values() if since <= call.at <= until])

    def add_calls(self, calls: Iterable[ModelCall]) -> None:
        for call in calls:
            if not self.find(call.id):
                self._new_calls[call.id] = call

    def add_remainder(self, remainder: Remainder) -> None:
        self._new_remainders.append(remainder)
        self.add(Owned(remainder.session_id))

    def add(self, fact: Fact) -> None:
        self._new_facts.append(fact)
        self._take(fact)
        if isinstance(fact, Look | Counted) and fact.session_id:
            self.add(Owned(fact.session_id))

    def uncounted(self) -> list[tuple[Path, int]]:
        """The manifests of archives that are new or have changed, each with its time of change."""
        folder = self.file.store.folder(self.key)
        names = os.listdir(folder) if os.path.isdir(folder) else []  # noqa: PTH208 - glob is slow
        found = []
        for name in sorted(name for name in names if name[0].isdigit()):
            with suppress(FileNotFoundError, NotADirectoryError):
                path = folder / name / MANIFEST
                changed_ns = path.stat().st_mtime_ns
                counted = self.archives.get(name)
                if not counted or (counted.changed_ns, counted.rules) != (changed_ns, RULES):
                    found.append((path, changed_ns))
        return found

    def read_archive(self, manifest: Path, changed_ns: int) -> tuple[list[ModelCall], Counted | None]:
        """Read an archive's calls, and say that it is counted if it was whole. This may run in a thread."""
        try:
            archive = Archive.open(manifest.parent)
        except FileNotFoundError:  # a newer checkpoint has just replaced it
            return [], None
        except KeeperError as error:
            self.faults.append(f"An archive is not counted: {error}")
            return [], None
        made, name, faults = archive.manifest, archive.folder.name, len(self.faults)
        earlier, calls = self.archives.get(name), []
        if not (earlier and (earlier.sha256, earlier.rules) == (made.sha256, RULES)):
            calls = calls_among(self._readable(archive))
        if len(self.faults) > faults:
            return calls, None
        return calls, Counted(name, changed_ns, made.sha256, made.kind, made.marker, RULES, made.session_id)

    def add_archive(self, calls: Iterable[ModelCall], counted: Counted | None) -> None:
        self.add_calls(calls)
        if counted:
            self.add(counted)

    def write(self, database: sqlite3.Connection) -> None:
        """Write what is new, within the caller's transaction."""
        calls = list(self._new_calls.values())
        ledger_rows.write_calls(database, self.key, calls)
        if own := [call.at for call in calls if call.at >= self.about.forked_at]:
            ledger_rows.unsettle(database, min(own))
        for remainder in self._new_remainders:
            ledger_rows.write_remainder(database, self.key, remainder)
        for fact in self._new_facts:
            ledger_rows.write_fact(database, self.key, fact)

    def mark_saved(self) -> None:
        self._new_calls, self._new_facts, self._new_remainders = {}, [], []

    def _take(self, fact: Fact) -> None:
        match fact:
            case Look():
                self.look = fact
            case About():
                self.about = fact
            case Counted():
                self.archives[fact.folder] = fact
            case OwnCompaction():
                self.own_compactions.add(fact.row_id)
            case Choice():
                self.choice = fact
            case Reconciled():
                self.reconciled = fact

    def _readable(self, archive: Archive) -> Iterator[Message]:
        try:
            yield from archive.messages(
                lambda number: self.faults.append(
                    f"Line {number} of {archive.transcript} is damaged, and not counted."
                )
            )
        except OSError as error:
            self.faults.append(f"{archive.transcript} is not counted: {error.strerror}.")


def save(*meters: Meter) -> None:
    """Store what is new in these meters of one ledger: all of it, or none."""
    if changed := [meter for meter in meters if meter.has_unsaved]:
        with changed[0].file.transaction() as database:
            for meter in changed:
                meter.write(database)
        for meter in changed:
            meter.mark_saved()


def _merged(stored: list[ModelCall], unsaved: list[ModelCall]) -> list[ModelCall]:
    if not unsaved:
        return stored
    return sorted({call.id: call for call in (*stored, *unsaved)}.values(), key=_BY_TIME)
