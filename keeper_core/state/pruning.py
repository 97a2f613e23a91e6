"""Deleting old archives. Nothing else in the keeper deletes a generation that was rolled over."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from keeper_core.base.errors import BusyError
from keeper_core.state.archive import LASTING, Archive, ancestors, own_archives, require_readable
from keeper_core.state.archiving import discard
from keeper_core.state.journal import Journal
from keeper_core.state.meter import Meter
from keeper_core.state.store import Store

INDEX = "recall.sqlite"  # in each session's folder


def prune(store: Store, key: str, *, keep: int, made_before: float, delete: bool) -> list[Archive]:
    """The session's archives that are older than both its `keep` newest generations and `made_before`."""
    with store.lock(key):
        if Journal(store).is_unfinished(key):
            raise BusyError("a rollover is unfinished: finish or abandon it first")
        require_readable(store, key)
        old = [
            one for one in _beyond(own_archives(store, key), keep) if one.manifest.created_at < made_before
        ]
        if delete and old:  # what they cost must outlast them
            meter = Meter.open(store, key)
            meter.count_archives()
            meter.save()
        for archive in old if delete else ():
            (store.folder(key) / LASTING).unlink(missing_ok=True)
            discard(archive)
            drop_index(archive.folder.parent)
        return old


def drop_index(session_folder: Path) -> None:
    """Recall's index holds the words of the archives. The next question builds it again."""
    for name in (f"{INDEX}-journal", INDEX):
        (session_folder / name).unlink(missing_ok=True)


def _beyond(archives: Sequence[Archive], keep: int) -> list[Archive]:
    ended = [one for one in archives if one.manifest.kind != "checkpoint"]
    kept = {one.folder for one in [*ended[-keep:], *_in_use(ended)]}
    first_kept = ended[-keep:][0].manifest.generation if ended else 0
    return [one for one in archives if one.manifest.generation < first_kept and one.folder not in kept]


def _in_use(ended: Sequence[Archive]) -> Iterator[Archive]:
    """The newest rollover, and for each undo since, the generation that came back and the one its note names."""
    for archive in reversed(ended):
        if archive.manifest.kind == "rollover":
            yield archive
            return
        yield from islice(ancestors(ended, archive.manifest.outline.began_with), 2)
