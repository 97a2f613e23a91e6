"""The generations that a question may reach: the live one, and the archives that belong with it."""

import io
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import IO

from keeper_core.base.errors import KeeperError
from keeper_core.recall.passages import Entry, Source, entries_of
from keeper_core.state.archive import Archive, ancestors, current_generation
from keeper_core.state.forgotten import forgotten_ids
from keeper_core.state.journal import Journal
from keeper_core.state.manifest import Outline
from keeper_core.state.store import Store
from keeper_core.transcript.lines import OnDamage, read_lines
from keeper_core.transcript.messages import Message, messages_in
from keeper_core.transcript.speech import is_clearing
from keeper_core.transcript.turns import Turn, turns


@dataclass(frozen=True, eq=False)
class Generation(Source):
    stamp: str  # differs once its text does
    size: int
    source: Path | bytes = field(repr=False)  # JSON lines
    forgotten: frozenset[str]
    owner_id: str

    def entries(
        self, on_damage: OnDamage = lambda number: None, *, with_forgotten: bool = False
    ) -> Iterator[tuple[int, Entry]]:
        """What can be recalled of it, each with the offset of its line."""
        for offsets, turn in self.turns(on_damage):
            forgotten = turn.with_their_calls(self.forgotten)
            for entry in entries_of(turn):
                if with_forgotten or entry.message.id not in forgotten:
                    yield offsets[id(entry.message)], entry

    def turns(self, on_damage: OnDamage = lambda number: None) -> Iterator[tuple[dict[int, int], Turn]]:
        """All its turns, each with the offsets of its rows' lines by the rows' identities."""
        offsets: dict[int, int] = {}

        def rows(file: IO[bytes]) -> Iterator[Message]:
            for offset, row in read_lines(file, Message.from_line, on_damage):
                offsets[id(row)] = offset
                yield row.vouched_for(self.owner_id)

        with self._open() as file:
            for turn in turns(rows(file)):
                yield {id(row): offsets.pop(id(row)) for row in turn.rows}, turn

    def entry_at(self, offset: int, seq: int) -> Entry | None:
        with self._open() as file:
            file.seek(offset)
            message = next(messages_in([file.readline()]), None)
        return (
            Entry.of(message.vouched_for(self.owner_id), seq)
            if message and message.id not in self.forgotten
            else None
        )

    def _open(self) -> IO[bytes]:
        return self.source.open("rb") if isinstance(self.source, Path) else io.BytesIO(self.source)


@dataclass(frozen=True)
class Live:
    """A session's current generation, as the Gateway gave it just now."""

    outline: Outline = field(default_factory=Outline)
    lines: bytes = field(default=b"", repr=False)
    ids: frozenset[str] = frozenset()
    session_id: str = ""
    exists: bool = True
    owner_id: str = ""
    is_guests_turn: bool = False  # the agent is answering somebody other than the owner

    @classmethod
    def of(cls, messages: list[Message], session_id: str = "", owner_id: str = "") -> "Live":
        reset = max((place for place, message in enumerate(messages) if message.is_reset_row), default=0)
        if any(map(is_clearing, messages[reset : reset + 2])):
            messages = messages[reset:]
        outline = Outline()
        outline.add_older(messages)
        return cls(
            outline,
            b"".join(map(Message.to_line, messages)),
            frozenset(row.id for row in messages),
            session_id,
            owner_id=owner_id,
            is_guests_turn=_answers_a_guest([row.vouched_for(owner_id) for row in messages]),
        )


def _answers_a_guest(messages: list[Message]) -> bool:
    """Whether a guest began the newest turn, or one that it was steered into."""
    for age, turn in enumerate(reversed(list(turns(messages)))):
        if age and not turn.is_under_way:
            return False
        if turn.is_guests:
            return True
    return False


@dataclass(frozen=True)
class Past:
    """All that is known of one session. `live` is None where the Gateway did not say."""

    store: Store
    key: str
    archives: Sequence[Archive]
    live: Live | None

    @cached_property
    def forgotten(self) -> frozenset[str]:
        return forgotten_ids(self.store, self.key)

    @property
    def current(self) -> Generation | None:
        if not (self.live and self.live.lines):
            return None
        lines = self.live.lines
        return Generation(
            self.key,
            current_generation(self.archives),
            "",
            "live",
            len(lines),
            lines,
            self.forgotten,
            self.live.owner_id,
        )

    def generations(self, on_fault: Callable[[OSError], object] = lambda error: None) -> Iterator[Generation]:
        """Every archive that is no mere copy, marked where it is no longer part of the conversation."""
        standing = {archive.folder: archive.manifest for archive in self.lineage()}
        beginnings = {made.outline.first_id for made in standing.values()}
        beginnings |= {self.live.outline.first_id} if self.live else set()
        for archive in self.archives:
            made, mark = archive.manifest, ""
            if archive.folder not in standing:
                is_branch = made.outline.first_id in beginnings
                is_continued = self.live and made.outline.newest_id in self.live.ids
                if is_branch and (is_continued or made.kind == "rollover"):  # which an undo has brought back
                    continue
                mark = "taken back" if is_branch or made.kind == "undo" else "cleared"
            try:
                file = archive.transcript.stat()
            except OSError as error:
                on_fault(error)
                continue
            stamp = f"{archive.folder.name} {made.sha256} {file.st_size} {file.st_mtime_ns}"
            yield Generation(
                self.key,
                made.generation,
                mark,
                stamp,
                file.st_size,
                archive.transcript,
                self.forgotten,
                made.owner_id,
            )

    def lineage(self) -> list[Archive]:
        """The archives that the present conversation continues, newest first.

        Without the Gateway, the newest archive stands for the present, unless a later ending is on record.
        """
        if self.live:
            linked = list(ancestors(self.archives, *self.live.outline.links(self.live.session_id)))
            return linked or self._awaiting_note(self.live)
        if not self.archives:
            return []
        newest = self.archives[-1]
        later = Journal(self.store).since(self.key, newest.manifest.created_at)
        is_over = any(record.kind == "outside reset" and not record.archive for record in later)
        if is_over or newest.manifest.kind == "cleared":
            return []
        earlier = list(ancestors(self.archives, *newest.manifest.links))
        return earlier if newest.manifest.kind == "undo" else [newest, *earlier]

    def _awaiting_note(self, live: Live) -> list[Archive]:
        """The lineage between a cutover and its note, which is the usual link to the archive.

        Once a person has spoken or cleared it, nothing shows that this is the generation that the keeper began.
        """
        if live.outline.first_user_id or not live.exists:
            return []
        try:
            intent = Journal(self.store).intent(self.key)
        except (KeeperError, FileNotFoundError):  # `doctor` names the damage, or it has just been finished
            return []
        for archive in self.archives:
            is_its_archive = intent and archive.folder.name == intent.archive
            if is_its_archive and archive.manifest.outline.newest_id not in live.ids:
                return [archive, *ancestors(self.archives, *archive.manifest.links)]
        return []
