"""The whole notes of compactions. OpenClaw stores only a short form, and the companion reads the rest from here."""

from dataclasses import dataclass, replace
from pathlib import Path

from keeper_core.state.store import Store, load_readable, save_record
from keeper_core.transcript.messages import Message

NOTES = "notes"
ROWS_BETWEEN = 3  # that may be stored after a note is written, and before its compaction is
_LONGEST_SECONDS = 300  # from writing a note to storing its compaction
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
        return (
            0 < compaction.seq - self.after_seq <= ROWS_BETWEEN and compaction.at - self.at < _LONGEST_SECONDS
        )

    def is_for_time(self, compacted_at: float) -> bool:
        """Whether it was written just before a compaction of which only the time is known."""
        return 0 <= compacted_at - self.at < _LONGEST_SECONDS


def saved_notes(store: Store, key: str | None = None) -> list[SavedNote]:
    """List the notes of one session or of all, oldest first."""
    found = load_readable(sorted((store.root / NOTES).glob("*.json")), SavedNote)
    return sorted((note for _, note in found if key in (None, note.key)), key=lambda note: note.at)


def save_note(store: Store, note: SavedNote) -> None:
    save_record(_path(store, note), note)


def delete_note(store: Store, note: SavedNote) -> None:
    _path(store, note).unlink(missing_ok=True)


def drop_old_notes(store: Store, key: str) -> None:
    """Keep the newest few, and the last of the generation before, which an undo would bring back."""
    notes = saved_notes(store, key)
    earlier = [note for note in notes if note.first_id != notes[-1].first_id]
    for note in notes[:-_KEPT]:
        if note not in earlier[-1:]:
            delete_note(store, note)


def erase_notes(store: Store, key: str) -> None:
    """Leave only each note's first and last line. By those the companion still keeps OpenClaw's excerpt out."""
    for note in saved_notes(store, key):
        lines = note.text.split("\n")
        save_note(store, replace(note, text=f"{lines[0]}\n{lines[-1]}"))


def _path(store: Store, note: SavedNote) -> Path:
    return store.root / NOTES / f"{note.marker}.json"
