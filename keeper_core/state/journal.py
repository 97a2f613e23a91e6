"""The journal: the intent of a rollover that is under way, and a record of all that has ended."""

import os
import time
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any, Literal

from keeper_core.base.errors import KeeperError
from keeper_core.base.files import make_folder, sync_folder
from keeper_core.base.progress import Progress
from keeper_core.gateway.sessions import ProgressCard, Settings
from keeper_core.state.store import Store, load_readable, load_record, save_record

Method = Literal["rewind", "reset", "outside"]
RecordKind = Literal[
    "checkpoint",
    "rollover",
    "compaction",
    "summary",
    "economy",
    "stop",
    "undo",
    "abandon",
    "outside reset",
    "overtaken",
    "resume",
]
_INTENT, _UNDO, _SEEN, _HISTORY = "intent.json", "undo.json", "seen.json", "history/*.json"
_UNASKED, _EVENTS, _SCANNED = "cutover-not-asked", "events.json", "scanned.json"


@dataclass(frozen=True)
class Intent:
    """All that a later run needs to finish a rollover. It is on disk before the cutover is asked for."""

    key: str
    reason: str
    method: Method
    session_id: str
    archive: str  # the folder's name
    sha256: str  # as `note` quotes it
    marker: str
    note: str
    edited: bool = False
    budget: int = 0  # the note's, in characters; the first release did not store it
    settings: Settings = Settings()  # noqa: RUF009 - frozen
    drop_model: bool = False
    card: ProgressCard | None = None
    shown_id: str = ""
    interrupted_before: tuple[str, ...] = ()
    caught: tuple[dict[str, Any], ...] = ()
    sent: bool = False
    attempt: int = 1
    announced: bool = False
    started_at: float = 0
    error: str = ""
    managed: bool = True  # at the time
    reset_to: str = ""  # the session's id, as the answer to our reset gave it
    clearings: tuple[tuple[str, str], ...] = ()  # each /new that raced it: the session's id and its own
    had_goal: bool = False
    name: str = ""  # for a session without one, which OpenClaw would name after the note


@dataclass(frozen=True)
class Record:
    """One entry of a session's history.

    `archive` names a folder in the session's own; a checkpoint's goes when a newer one replaces it.
    """

    key: str
    at: float
    kind: RecordKind
    summary: str
    archive: str | None = None
    steps: tuple[Progress, ...] = ()
    warnings: tuple[str, ...] = ()
    cause: str = ""  # for a stop, `summary` in its two parts
    fix: str = ""
    row_id: str = ""  # of a compaction, in the transcript


@dataclass(frozen=True)
class PendingUndo:
    """An undo under way. It is on disk from the hold until the switch is known to have happened or not."""

    archive: str  # the folder of the generation that it replaces
    was_held: bool
    brings_back: str = ""  # the id of a message that the session holds once it has switched


@dataclass(frozen=True)
class Seen:
    """A managed session's generation when the keeper last looked, and the way to read it once it has ended."""

    session_id: str
    first_id: str
    anchor_id: str = ""
    resumable: str = ""  # the folder of the generation before, while `resume` can make a note from it
    is_offered: bool = False  # no person ended that one, so the keeper suggests `resume`


@dataclass(frozen=True)
class Scanned:
    """How far a generation has been looked through for compactions."""

    first_id: str = ""
    seq: int = 0
    session_id: str = ""  # as a rewind may keep the first row


@dataclass(frozen=True)
class _Events:
    first_seen: dict[str, float]


@dataclass(frozen=True)
class Journal:
    store: Store

    def unfinished_keys(self, known: Iterable[str] = ()) -> set[str]:
        """A damaged intent does not say whose it is, so it is looked for among the `known` keys."""
        paths = self.store.files(_INTENT)
        keys = {intent.key for _, intent in load_readable(paths, Intent)}
        return keys if len(keys) == len(paths) else keys | set(filter(self.is_unfinished, known))

    def damage(self, key: str | None = None) -> dict[Path, str]:
        """The files that listings leave out, and why."""
        found = {}
        for pattern, kind in ((_INTENT, Intent), (_HISTORY, Record)):
            for path in self.store.files(pattern, key):
                try:
                    load_record(path, kind)
                except KeeperError as error:
                    found[path] = str(error)
        return found

    def is_unfinished(self, key: str) -> bool:
        """Whether the session has an intent on disk, even a damaged one."""
        return os.path.exists(self.store.folder(key) / _INTENT)

    def intent(self, key: str) -> Intent | None:
        return load_record(self.store.folder(key) / _INTENT, Intent) if self.is_unfinished(key) else None

    def save(self, intent: Intent) -> Intent:
        save_record(self.store.folder(intent.key) / _INTENT, intent)
        return intent

    def clear(self, key: str, *, keep_as: str | None = None) -> None:
        path = self.store.folder(key) / _INTENT
        if keep_as:
            path.rename(path.with_name(keep_as))
        path.unlink(missing_ok=True)
        sync_folder(path.parent)
        path.with_name(_UNASKED).unlink(missing_ok=True)

    def was_asked(self, key: str) -> bool:
        """Whether the request for the intent's cutover may have reached the Gateway."""
        return not os.path.exists(self.store.folder(key) / _UNASKED)

    def set_asked(self, key: str, asked: bool) -> None:
        """Record whether the cutover has been requested.

        Not synced, as nothing slow may come between the last check and the cutover.
        """
        if asked:
            (self.store.folder(key) / _UNASKED).unlink(missing_ok=True)
        else:
            (self.store.folder(key) / _UNASKED).touch(0o600)

    def take_over(self, key: str) -> None:
        """Move in the shared records and the shared intent that name one of this Gateway's archives."""
        assert self.store.shared is not None
        old, new = self.store.shared.folder(key), self.store.folder(key)
        paths = [*self.store.shared.files(_HISTORY, key), old / _INTENT]
        for path, fields in load_readable(paths, dict):
            target = new / path.relative_to(old)
            place = old / str(fields.get("archive"))
            if place.is_symlink() and place.resolve().parent == new.resolve() and not target.exists():
                make_folder(target.parent)
                path.rename(target)

    def pending_undo(self, key: str) -> PendingUndo | None:
        return next((undo for _, undo in load_readable([self.store.folder(key) / _UNDO], PendingUndo)), None)

    def set_pending_undo(self, key: str, undo: PendingUndo | None) -> None:
        path = self.store.folder(key) / _UNDO
        if undo:
            save_record(path, undo)
        else:
            path.unlink(missing_ok=True)

    def history(self, key: str | None = None) -> list[Record]:
        """List the records of one session or of all, newest first."""
        found = (path for store in self.store.with_shared for path in store.files(_HISTORY, key))
        paths = sorted(found, key=lambda path: path.name, reverse=True)
        return [record for _, record in load_readable(paths, Record)]

    def newest(self, key: str, kinds: Collection[RecordKind]) -> Record | None:
        return next((record for record in self._newest_first(key) if record.kind in kinds), None)

    def since(self, key: str, moment: float) -> list[Record]:
        return list(takewhile(lambda record: record.at >= moment, self._newest_first(key)))

    def _newest_first(self, key: str) -> Iterator[Record]:
        return (record for _, record in load_readable(self.store.files(_HISTORY, key)[::-1], Record))

    def record(self, record: Record) -> None:
        """A stop that repeats the last one replaces it, or a cron job would write one every minute."""
        last = load_readable(self.store.files(_HISTORY, record.key)[-1:], Record)
        repeated = [path for path, old in last if (old.kind, old.summary) == ("stop", record.summary)]
        save_record(self.store.folder(record.key) / f"history/{time.time_ns()}.json", record)
        for path in repeated:
            path.unlink()

    def seen(self, key: str) -> Seen | None:
        return next((seen for _, seen in load_readable([self.store.folder(key) / _SEEN], Seen)), None)

    def see(self, key: str, seen: Seen) -> None:
        save_record(self.store.folder(key) / _SEEN, seen)

    def forget_generation(self, key: str) -> None:
        """The keeper is about to change it."""
        (self.store.folder(key) / _SEEN).unlink(missing_ok=True)

    def scanned(self, key: str) -> Scanned:
        return next(
            (found for _, found in load_readable([self.store.folder(key) / _SCANNED], Scanned)), Scanned()
        )

    def set_scanned(self, key: str, scanned: Scanned) -> None:
        save_record(self.store.folder(key) / _SCANNED, scanned)

    def see_events(self, key: str, digests: Iterable[str], turn: float) -> dict[str, float]:
        """Record which events are pending, and return the turn after which each was first seen."""
        path = self.store.folder(key) / _EVENTS
        known = next((events.first_seen for _, events in load_readable([path], _Events)), {})
        first_seen = {digest: known.get(digest, turn) for digest in digests}
        if first_seen != known:
            save_record(path, _Events(first_seen))
        return first_seen

    def has_happened(self, key: str, what: str, generation_id: str) -> bool:
        path = self.store.folder(key) / f"{what}.json"
        return any(done.get("generation") == generation_id for _, done in load_readable([path], dict))

    def first_time(self, key: str, what: str, generation_id: str) -> bool:
        """Record that `what` has happened in this generation, and return whether that is new."""
        if self.has_happened(key, what, generation_id):
            return False
        save_record(self.store.folder(key) / f"{what}.json", {"generation": generation_id})
        return True
