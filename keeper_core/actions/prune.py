"""Deleting old archives. Nothing else in the keeper deletes a generation that was rolled over."""

import errno
from collections.abc import Iterator, Sequence
from itertools import islice

from keeper_core.base.errors import BusyError, KeeperError
from keeper_core.base.text import plural
from keeper_core.note.conversation import Conversation
from keeper_core.note.earlier import conversation_through, keep_beside
from keeper_core.recall.index import drop_index
from keeper_core.state.archive import Archive, ancestors, discard, own_archives, require_readable
from keeper_core.state.forgotten import forgotten_ids
from keeper_core.state.journal import Journal
from keeper_core.state.ledger import count_archives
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
            _delete(store, key, archives, old)
        return old


def _delete(store: Store, key: str, archives: Sequence[Archive], old: Sequence[Archive]) -> None:
    """Delete the old archives, and keep what they cost and what later notes would have quoted from them."""
    outlasting = list(_outlasting(store, key, archives, old))
    drop_index(store.folder(key))
    remaining = list(old)
    while True:
        try:
            count_archives(store, key)
            for archive, conversation in outlasting:
                keep_beside(archive, conversation)
            break
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT) and remaining:
                discard(remaining.pop(0))  # on a full disk, only this makes the room
            elif deleted := len(old) - len(remaining):
                raise KeeperError(
                    f"The disk still cannot be written after {plural(deleted, 'archive')} went to make room. "
                    "Later notes and the spend may lack what they held.",
                    "Free more space. Pin any standing rule that the next note lacks.",
                    code="disk",
                ) from None
            else:
                raise KeeperError.from_disk(error) from None
    for archive in remaining:
        discard(archive)


def _outlasting(
    store: Store, key: str, archives: Sequence[Archive], old: Sequence[Archive]
) -> Iterator[tuple[Archive, Conversation]]:
    """Each archive that follows an old one, with the words of all that led up to it."""
    for archive in archives:
        before = list(ancestors(archives, *archive.manifest.links))
        if archive not in old and archive.manifest.kind != "checkpoint" and before[:1] and before[0] in old:
            yield archive, conversation_through([archive, *before], forgotten_ids(store, key), save=False)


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
