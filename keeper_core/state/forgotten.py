"""The messages that the user wants in no note and no recall. Only their ids are kept."""

from collections.abc import Iterable
from dataclasses import dataclass

from keeper_core.state.store import Store, load_record, save_record

FORGOTTEN = "forgotten.json"


@dataclass(frozen=True)
class _Forgotten:
    ids: list[str]


def forgotten_ids(store: Store, key: str) -> frozenset[str]:
    """Read the list. A damaged one is an error, as going on without it would bring the messages back."""
    try:
        return frozenset(load_record(store.folder(key) / FORGOTTEN, _Forgotten).ids)
    except (FileNotFoundError, NotADirectoryError):
        return frozenset()


def add_forgotten(store: Store, key: str, ids: Iterable[str]) -> None:
    """Add to the list. The caller holds the session's lock."""
    save_record(store.folder(key) / FORGOTTEN, _Forgotten(sorted(forgotten_ids(store, key).union(ids))))
