"""Deleting old archives. Nothing else in the keeper deletes a generation that was rolled over."""

from collections.abc import Iterator, Sequence
from itertools import islice

from keeper_core.base.errors import BusyError, KeeperError
from keeper_core.note.earlier import EARLIER, conversation_through
from keeper_core.recall.index import drop_index
from keeper_core.state.archive import Archive, ancestors, own_archives, require_readable
from keeper_core.state.archiving import discard
from keeper_core.state.forgotten import forgotten_ids
from keeper_core.state.journal import Journal
from keeper_core.state.meter import Meter
from keeper_core.state.store import Store


def prune(store: Store, key: str, *, keep: int, made_before: float, delete: bool) -> list[Archive]:
    """The session's archives that are older than both its `keep` newest generations and `made_before`."""
    with store.lock(key):
        if Journal(store).is_unfinished(key):
            raise BusyError("a rollover is unfinished: finish or abandon it first")
        require_readable(store, key)
        archives = own_archives(store, key)
        old = [archive for archive in _beyond(archives, keep) if archive.manifest.created_at < made_before]
        if delete and old:
            _save_what_outlasts(store, key, archives, old)
            for archive in old:
                discard(archive)
            drop_index(store.folder(key))
        return old


def _save_what_outlasts(store: Store, key: str, archives: Sequence[Archive], old: Sequence[Archive]) -> None:
    """Save what the old archives cost, and what later notes would have quoted from them."""
    meter = Meter.open(store, key)
    meter.count_archives()
    meter.save()
    for archive in archives:
        before = list(ancestors(archives, *archive.manifest.links))
        if archive not in old and archive.manifest.kind != "checkpoint" and before[:1] and before[0] in old:
            conversation_through([archive, *before], forgotten_ids(store, key), save=True)
            if not (archive.folder / EARLIER).exists():
                raise KeeperError(
                    f"{archive.folder / EARLIER} cannot be written.", "Check the disk.", code="disk"
                )


def _beyond(archives: Sequence[Archive], keep: int) -> list[Archive]:
    ended = [archive for archive in archives if archive.manifest.kind != "checkpoint"]
    kept = {archive.folder for archive in [*ended[-keep:], *_in_use(ended)]}
    first_kept = ended[-keep:][0].manifest.generation if ended else 0
    return [
        archive
        for archive in archives
        if archive.manifest.generation < first_kept and archive.folder not in kept
    ]


def _in_use(ended: Sequence[Archive]) -> Iterator[Archive]:
    """The newest rollover, and for each undo since, the generation that came back and the one its note names."""
    for archive in reversed(ended):
        if archive.manifest.kind == "rollover":
            yield archive
            return
        yield from islice(ancestors(ended, archive.manifest.outline.began_with), 2)
