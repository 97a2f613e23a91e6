"""The whole notes of compactions. OpenClaw stores only a short form, and the companion reads the rest from here."""

from dataclasses import dataclass
from pathlib import Path

from keeper_core.state.store import Store, load_readable, save_record
from keeper_core.transcript.messages import Message

NOTES = "notes"
ROWS_BETWEEN = 3  # that may be stored after a note is written, and before its compaction is
_KEPT = 3  # of each session, as a rewind or an undo may bring an earlier compaction back


@dataclass(frozen=True)
class SavedNote:
    key: str
    marker: str
    text: str
    first_id: str  # of its generation
    after_seq: int  # the newest message when it was written
    at: float
    reason: str
    is_keepers: bool  # else OpenClaw or the user began the compaction

    def is_for(self, compaction: Message) -> bool:
        return 0 < compaction.seq - self.after_seq <= ROWS_BETWEEN


def saved_notes(store: Store, key: str | None = None) -> list[SavedNote]:
    """List the notes of one session or of all, oldest first."""
    found = load_readable(sorted((store.root / NOTES).glob("*.json")), SavedNote)
    return sorted((note for _, note in found if key in (None, note.key)), key=lambda note: note.at)


def save_note(store: Store, note: SavedNote) -> None:
    save_record(_path(store, note), note)


def delete_note(store: Store, note: SavedNote) -> None:
    _path(store, note).unlink(missing_ok=True)


def drop_old_notes(store: Store, key: str, keep: int = _KEPT) -> None:
    notes = saved_notes(store, key)
    for note in notes[: max(0, len(notes) - keep)]:
        delete_note(store, note)


def _path(store: Store, note: SavedNote) -> Path:
    return store.root / NOTES / f"{note.marker}.json"
