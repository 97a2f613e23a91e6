"""The SQLite file that holds one Gateway's model calls. It has ids, times and counts, and nothing that was said.

Several keepers may have it open. Each write is one transaction, and none lasts across a call to the Gateway.
"""

import errno
import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from keeper_core.base.errors import KeeperError
from keeper_core.base.files import make_folder
from keeper_core.state.store import FORMAT, Store, newer_format

LEDGER = "ledger.sqlite"
_SET_ASIDE = f"{LEDGER}.damaged-"
_WAIT_SECONDS = 10  # for another keeper's transaction, of which a year's migration is the longest
_DISK_FAULTS = {  # any other failure is damage
    "disk is full": (errno.ENOSPC, "the disk is full"),
    "disk I/O": (errno.EIO, "the disk reports an error"),
    "is locked": (errno.EBUSY, "another program keeps it locked"),
    "locking protocol": (errno.ENOLCK, "its disk offers no locks"),
    "readonly": (errno.EROFS, "it is read-only"),
    "unable to open": (errno.EACCES, "it cannot be opened"),
}
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS calls (
    key TEXT, id TEXT, at REAL, model TEXT, uncached INT, output INT, cached INT, cache_write INT, cost REAL,
    on_input REAL, on_output REAL, on_reads REAL, on_writes REAL,
    cause TEXT, opens_turn INT, context_before INT, note TEXT, is_metered INT, rules INT, seconds REAL,
    transcript TEXT, PRIMARY KEY (key, id));
CREATE INDEX IF NOT EXISTS calls_by_time ON calls (at);
CREATE INDEX IF NOT EXISTS calls_by_session ON calls (key, at);
CREATE INDEX IF NOT EXISTS calls_by_transcript ON calls (transcript) WHERE transcript IS NOT NULL;
CREATE TABLE IF NOT EXISTS sessions (key TEXT PRIMARY KEY, job TEXT, parent TEXT, forked_at REAL);
CREATE TABLE IF NOT EXISTS transcripts (key TEXT, session_id TEXT PRIMARY KEY);
CREATE TABLE IF NOT EXISTS archives (
    key TEXT, folder TEXT, changed_ns INT, sha256 TEXT, kind TEXT, marker TEXT, rules INT, session_id TEXT,
    PRIMARY KEY (key, folder));
CREATE TABLE IF NOT EXISTS compactions (key TEXT, row_id TEXT, PRIMARY KEY (key, row_id));
CREATE TABLE IF NOT EXISTS looks (
    key TEXT PRIMARY KEY, session_id TEXT, updated_at REAL, tokens INT, newest_id TEXT, rules INT);
CREATE TABLE IF NOT EXISTS economy (key TEXT PRIMARY KEY, rollover_tokens INT, at REAL);
CREATE TABLE IF NOT EXISTS reconciled (key TEXT PRIMARY KEY, rows_digest TEXT, settled_until REAL);
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class DamagedLedgerError(KeeperError):
    """The ledger could not be read. Unless it was opened read-only, the next use starts a new one."""

    code = "damaged"

    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} is damaged.", "The keeper rebuilds it: run the command again.")


@dataclass(frozen=True)
class LedgerFile:
    """An open ledger. A failure of the disk is an OSError, as it is for any other file."""

    store: Store
    database: sqlite3.Connection
    is_in_memory: bool

    def rows(self, query: str, *values: object) -> list[Any]:
        return self.database.execute(query, values).fetchall()

    def verify(self) -> None:
        """Read all of it, as some damage gives wrong answers and no error."""
        if self.rows("PRAGMA integrity_check(1)") != [("ok",)]:
            raise sqlite3.DatabaseError("it fails its check")

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with _disk_errors(self.store.root / LEDGER), self.database:
            self.database.execute("BEGIN IMMEDIATE")
            yield self.database


@contextmanager
def connect(store: Store, *, read_only: bool) -> Iterator[LedgerFile]:
    """Open the ledger, and create it if need be. With `read_only`, a missing one is made in memory."""
    path = store.root / LEDGER
    is_in_memory = read_only and not os.path.exists(path)
    if not (read_only or os.path.exists(path)):
        make_folder(store.root)
        # Never open and close one that exists: that drops the locks of this process's other connections.
        path.touch(0o600)
    opened = None if is_in_memory else path.stat()
    try:
        if opened and not opened.st_size and opened.st_mtime < time.time() - _WAIT_SECONDS:
            raise sqlite3.DatabaseError("it is empty, and nobody is creating it")
        with _disk_errors(path), closing(_database(":memory:" if is_in_memory else path)) as database:
            [(written_in,)] = database.execute("PRAGMA user_version")
            if written_in > FORMAT:
                raise newer_format(path)
            if not written_in:
                database.executescript(_SCHEMA)
            yield LedgerFile(store, database, is_in_memory)
    except sqlite3.DatabaseError as error:
        if type(error) not in (sqlite3.DatabaseError, sqlite3.OperationalError):  # a mistake in a query
            raise
        if opened and not read_only:
            _set_aside(path, opened)
        raise DamagedLedgerError(path) from None


def damage_warnings(store: Store) -> list[str]:
    """Say what a rebuilt ledger may lack, for as long as the damaged one is kept."""
    return [
        "The ledger was damaged, and has been rebuilt from the archives and the Gateway. Calls that neither has "
        "any more could not be recovered: those of pruned archives, and of transcripts that OpenClaw has "
        f"deleted. To end this warning, delete {path}"
        for path in sorted(store.root.glob(f"{_SET_ASIDE}*"))[-1:]
    ]


def _database(path: Path | str) -> sqlite3.Connection:
    return sqlite3.connect(path, timeout=_WAIT_SECONDS, isolation_level=None)


def _set_aside(path: Path, opened: os.stat_result) -> None:
    with suppress(FileNotFoundError):
        if os.path.samestat(opened, path.stat()):  # else another keeper has begun the new one
            path.rename(path.with_name(f"{_SET_ASIDE}{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}"))


@contextmanager
def _disk_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.OperationalError as error:
        for sign, (number, words) in _DISK_FAULTS.items():
            if sign in str(error):
                raise OSError(number, words, str(path)) from None
        raise
