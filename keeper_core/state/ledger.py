"""Opening a Gateway's ledger, and finding the sessions that only the keeper remembers."""

import os
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

from keeper_core.base.errors import KeeperError
from keeper_core.state.archive import FOLDERS, MANIFEST
from keeper_core.state.ledger_file import DamagedLedgerError, LedgerFile, connect
from keeper_core.state.ledger_rows import keys_in
from keeper_core.state.manifest import Manifest
from keeper_core.state.meter import Meter, save
from keeper_core.state.meter_files import read_meter_file
from keeper_core.state.store import Store, load_readable

METER_FILES = "requests"
T = TypeVar("T")


@contextmanager
def open_ledger(store: Store, *, read_only: bool = False) -> Iterator[LedgerFile]:
    """Open the ledger, with all that earlier releases have stored."""
    with connect(store, read_only=read_only) as file:
        if not read_only or file.is_in_memory:
            _migrate(file)
        yield file


async def using_ledger(store: Store, use: Callable[[LedgerFile], Awaitable[T]]) -> T:
    """Run `use` on the ledger, and once more on a new one if that proves to be damaged."""
    try:
        with suppress(DamagedLedgerError), open_ledger(store) as file:
            return await use(file)
        with open_ledger(store) as file:
            return await use(file)
    except OSError as error:
        raise KeeperError.from_disk(error) from None


def count_archives(store: Store, key: str) -> None:
    """Put a session's archives on record, so that its bill stays whole when they are deleted."""
    with open_ledger(store) as file:
        meter = Meter(file, key)
        for manifest, changed_ns in meter.uncounted():
            meter.add_archive(*meter.read_archive(manifest, changed_ns))
        save(meter)


def erase_job_name(store: Store, key: str) -> None:
    """Erase the ledger's only text about a session, apart from its key."""
    with open_ledger(store) as file, file.transaction() as database:
        database.execute("PRAGMA secure_delete = ON")
        database.execute("UPDATE sessions SET job = '' WHERE key = ?", (key,))


def archived_keys(file: LedgerFile, listed: Iterable[str]) -> set[str]:
    """The sessions that have or had an archive, apart from those `listed`."""
    store, keys = file.store, keys_in(file, "archives") - set(listed)
    known = {store.folder(key).name for key in (*keys, *listed)}
    others = (folder for folder in store.root.glob("*") if folder.name not in known)
    manifests = [path for folder in others for path in folder.glob(f"{FOLDERS}/{MANIFEST}")]
    return keys | {manifest.key for _, manifest in load_readable(manifests, Manifest)}


def remembered_keys(store: Store) -> set[str]:
    """Every session that has a model call or an archive."""
    with open_ledger(store, read_only=True) as file:
        return keys_in(file, "calls", "looks") - {""} | archived_keys(file, ())


def _migrate(file: LedgerFile) -> None:
    """Move the meter files in. They go only after the commit, and reading one twice changes nothing."""
    folder = file.store.root / METER_FILES
    if not os.path.isdir(folder):
        return
    meters = {}
    for path in folder.glob("*.jsonl"):
        with suppress(FileNotFoundError):  # another keeper was quicker
            if meter := read_meter_file(file, path):
                meters[path] = meter
    save(*meters.values())
    if not file.is_in_memory:
        for path in meters:
            path.unlink(missing_ok=True)
        with suppress(OSError):  # a file that names no session stays
            folder.rmdir()
