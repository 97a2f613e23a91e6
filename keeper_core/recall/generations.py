"""The generations that a question may reach: the live one, and the archives that belong with it."""

import io
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from keeper_core.gateway.messages import Message
from keeper_core.gateway.speech import is_clearing
from keeper_core.recall.passages import Entry, conversation
from keeper_core.state.archive import Archive, current_generation
from keeper_core.state.journal import Journal
from keeper_core.state.manifest import Outline
from keeper_core.state.store import Store


@dataclass(frozen=True, eq=False)
class Generation:
    key: str
    number: int
    stamp: str  # differs once its text does
    size: int
    source: Path | bytes = field(repr=False)  # JSON lines

    @classmethod
    def archived(cls, archive: Archive) -> "Generation":
        made, file = archive.manifest, archive.transcript.stat()
        stamp = f"{archive.folder.name} {made.sha256} {file.st_size} {file.st_mtime_ns}"
        return cls(made.key, made.generation, stamp, file.st_size, archive.transcript)

    def entries(self, on_damage: Callable[[], None] = lambda: None) -> Iterator[tuple[int, Entry]]:
        """Each with the offset of its line. A damaged line costs only itself."""
        return conversation(self._messages(on_damage))

    def entry_at(self, offset: int, seq: int) -> Entry | None:
        with self._open() as file:
            file.seek(offset)
            message = _parsed(file.readline())
        return Entry.of(message, seq) if message else None

    def _messages(self, on_damage: Callable[[], None]) -> Iterator[tuple[int, Message]]:
        offset = 0
        with self._open() as file:
            for line in file:
                if message := _parsed(line):
                    yield offset, message
                elif line.strip():
                    on_damage()
                offset += len(line)

    def _open(self) -> IO[bytes]:
        return self.source.open("rb") if isinstance(self.source, Path) else io.BytesIO(self.source)


def _parsed(line: bytes) -> Message | None:
    try:
        message = Message.from_line(line)
        return message if message.role and message.seq >= 0 and message.blocks is not None else None
    except (ValueError, TypeError, AttributeError, RecursionError):
        return None


@dataclass(frozen=True)
class Live:
    """A session's current generation, as the Gateway gave it just now."""

    outline: Outline = field(default_factory=Outline)
    lines: bytes = field(default=b"", repr=False)
    ids: frozenset[str] = frozenset()
    exists: bool = True

    @classmethod
    def of(cls, messages: list[Message]) -> "Live":
        reset = max((place for place, message in enumerate(messages) if message.is_reset_row), default=0)
        if any(map(is_clearing, messages[reset : reset + 2])):
            messages = messages[reset:]
        outline = Outline()
        outline.add_older(messages)
        return cls(outline, b"".join(map(Message.to_line, messages)), frozenset(one.id for one in messages))


@dataclass(frozen=True)
class Past:
    """All that is known of one session. `live` is None where the Gateway did not say."""

    store: Store
    key: str
    archives: Sequence[Archive]
    live: Live | None

    @property
    def current(self) -> Generation | None:
        lines = self.live.lines if self.live else b""
        return (
            Generation(self.key, current_generation(self.archives), "live", len(lines), lines)
            if lines
            else None
        )

    def lineage(self) -> list[Archive]:
        """The archives since the conversation last began anew. Only notes and shared messages prove a link."""
        known, others = self._present(), [one for one in self.archives if one.manifest.kind != "cleared"]
        count = 0
        while count < len(known):
            count = len(known)
            for signs in map(_signs, reversed(others)):
                known |= signs if known & signs else set()
        return [one for one in others if known & _signs(one)]

    def _present(self) -> set[str]:
        """Without the Gateway, the newest archive stands for the present, unless a later ending is on record."""
        if self.live:
            return {self.live.outline.began_with, self.live.outline.first_id} - {""}
        if not self.archives:
            return set()
        newest = self.archives[-1]
        later = Journal(self.store).since(self.key, newest.manifest.created_at)
        is_over = any(record.kind == "outside reset" and not record.archive for record in later)
        return set() if is_over or newest.manifest.kind == "cleared" else _signs(newest)


def _signs(archive: Archive) -> set[str]:
    """An undo and a checkpoint leave copies, which begin with the same message."""
    made = archive.manifest
    return {made.marker, made.outline.began_with, made.outline.first_id} - {""}
