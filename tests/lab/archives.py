"""Archives as rollovers leave them, written without a Gateway."""

import hashlib
from itertools import count

from keeper_core.recall.generations import Past
from keeper_core.state.archive import TRANSCRIPT, Archive, current_generation, own_archives
from keeper_core.state.manifest import Manifest, Outline
from keeper_core.transcript.markers import NOTE_OPENING, new_marker
from keeper_core.transcript.messages import Message

_ids = count()


def numbered(messages):
    """Each gets its place, and an id and a time unless it has them."""
    for seq, message in enumerate(messages, 1):
        meta = {"id": f"m{next(_ids)}", **message.raw.get("__openclaw", {}), "seq": seq}
        yield Message({"timestamp": 1_790_000_000_000, **message.raw, "__openclaw": meta})


def note_with(marker):
    note = {"role": "user", "content": f"{NOTE_OPENING} {marker}\nQuoted history."}
    return [Message(note), Message({"role": "assistant", "content": "Carrying on."})]


class Lineage:
    """One session's generations, each begun by the note of the one before."""

    def __init__(self, store, key):
        self.store, self.key, self.marker = store, key, ""

    def add(self, messages, kind="rollover"):
        messages = list(numbered([*(note_with(self.marker) if self.marker else ()), *messages]))
        earlier, outline = own_archives(self.store, self.key), Outline()
        outline.add_older(messages)
        generation, lines = current_generation(earlier), b"".join(map(Message.to_line, messages))
        folder = self.store.folder(self.key) / f"{generation:04}-{next(_ids)}"
        folder.mkdir(parents=True)
        (folder / TRANSCRIPT).write_bytes(lines)
        marker = new_marker() if kind == "rollover" else ""
        self.marker = self.marker if kind == "checkpoint" else marker
        sha256 = hashlib.sha256(lines).hexdigest()
        made = Manifest(
            self.key, kind, generation, len(earlier), "", "", None, len(lines), sha256, outline, {}, marker
        )
        return Archive(folder, made).saved(made)

    def past(self, live=None):
        return Past(self.store, self.key, own_archives(self.store, self.key), live)
