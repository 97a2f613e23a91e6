"""One session's full-text index. It holds word stems and where they stand, and never the text itself."""

import os
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from keeper_core.base.errors import BusyError, KeeperError
from keeper_core.recall.generations import Generation
from keeper_core.recall.passages import Voice
from keeper_core.recall.terms import Term, index_terms

INDEX = "recall.sqlite"  # in each session's folder
_VERSION = 2  # raise it with any change to terms or pieces, and each index is rebuilt
_WAIT_SECONDS = 120  # for another process that is indexing
_MOST_ROWS = 1_500  # read for one term, which bounds a question's time however large the archives are
_SCHEMA = [
    "CREATE TABLE generations (stamp PRIMARY KEY, number, size, damaged)",
    "CREATE TABLE spans (stamp, voice, first, last)",
    *(
        statement
        for voice in Voice
        for statement in (
            f"CREATE TABLE {voice.value} (id INTEGER PRIMARY KEY, offset, seq, start, length)",
            f"CREATE VIRTUAL TABLE {voice.value}_terms USING fts5"
            "(terms, content='', detail=none, columnsize=0, tokenize='porter ascii')",
        )
    ),
    f"PRAGMA user_version = {_VERSION}",
]


class DamagedIndexError(KeeperError):
    code = "index"

    def __init__(self, index: "Index", fault: str) -> None:
        super().__init__(f"Cannot use the index {index.path}: {fault}.", "Check free space and permissions.")
        self.index = index


class Chunk(NamedTuple):
    """Where a row's text is."""

    generation: Generation
    offset: int
    seq: int
    start: int
    length: int

    @property
    def end(self) -> int:
        return self.start + self.length


@dataclass
class Shelf:
    """The rows of one voice that are in reach. They follow the conversation, so neighbours are a row apart."""

    index: "Index"
    voice: Voice
    spans: list[tuple[int, int, Generation]]
    holds: bytearray = field(init=False)

    def __post_init__(self) -> None:
        self.holds = bytearray(max(last for _, last, _ in self.spans) + 1)
        for first, last, _ in self.spans:
            self.holds[first : last + 1] = b"\1" * (last + 1 - first)

    @property
    def size(self) -> int:
        return sum(last + 1 - first for first, last, _ in self.spans)

    def rows_with(self, terms: Sequence[Term]) -> Iterator[tuple[set[int], float]]:
        """For each term its rows, and how many there are. Of a common one, only those that can still win."""
        with self.index.opened() as database:
            newest = {term: self._rows(database, term.query) for term in terms}
            rare = [term.query for term in terms if 0 < len(newest[term]) < _MOST_ROWS]
            common = [term.query for term in terms if len(newest[term]) == _MOST_ROWS]
            with_all = self._rows(database, " AND ".join(common)) if len(common) > 1 else []
            for term, rows in newest.items():
                count: float = len(rows)
                if count == _MOST_ROWS:
                    count *= max(1, self.size / (len(self.holds) - rows[-1]))
                    rows += with_all
                    rows += self._rows(database, f"{term.query} AND ({' OR '.join(rare)})") if rare else []
                yield {row for row in rows if self.holds[row]}, count

    def _rows(self, database: sqlite3.Connection, query: str) -> list[int]:
        table, oldest = f"{self.voice.value}_terms", min(first for first, _, _ in self.spans)
        found = database.execute(
            f"SELECT rowid FROM {table}(?) WHERE rowid BETWEEN ? AND ? ORDER BY rowid DESC LIMIT ?",
            (query, oldest, len(self.holds) - 1, _MOST_ROWS),
        )
        return [row for (row,) in found]

    def pieces(self, rows: Sequence[int]) -> Iterator[tuple[int, Chunk]]:
        marks = ",".join("?" * len(rows))
        with self.index.opened() as database:
            for row, *place in database.execute(
                f"SELECT * FROM {self.voice.value} WHERE id IN ({marks})", rows
            ):
                yield (
                    row,
                    Chunk(
                        next(generation for first, last, generation in self.spans if first <= row <= last),
                        *place,
                    ),
                )


class Index:
    """A full-text index of some generations.

    Without a `path` it lives in memory. On disk it is open only while in use, as there may be thousands.
    """

    def __init__(self, path: Path | None = None) -> None:
        self.path = path
        self._memory = None if path else _connect(":memory:")

    @contextmanager
    def opened(self) -> Iterator[sqlite3.Connection]:
        try:
            if self._memory:
                yield self._memory
            elif self.path:
                os.close(os.open(self.path, os.O_CREAT | os.O_RDONLY, 0o600))
                with closing(_connect(self.path)) as database:
                    yield database
        except sqlite3.DatabaseError as error:
            raise self._explained(str(error)) from None

    def _explained(self, fault: str) -> KeeperError:
        if "locked" in fault:
            return BusyError("Another keeper is indexing this session.", "Ask again when it has finished.")
        if "no such module" in fault:
            return KeeperError("This Python's SQLite lacks FTS5.", "Install the keeper with another Python.")
        return DamagedIndexError(self, fault)

    def drop(self) -> None:
        if self.path:
            drop_index(self.path.parent)

    def update(
        self,
        wanted: Sequence[Generation],
        existing: Sequence[Generation],
        on_next: Callable[[int, int], None],
    ) -> None:
        """Add what it lacks of `wanted`, each in one transaction. `on_next` is told the bytes done and due."""
        indexed = self._indexed()
        if _is_spent(indexed, existing):
            self.drop()
            indexed = self._indexed()
        missing = [generation for generation in wanted if generation.stamp not in indexed]
        done, due = 0, sum(generation.size for generation in missing)
        for generation in missing:
            on_next(done, due)
            with self.opened() as database, database:
                database.execute("BEGIN IMMEDIATE")
                if not database.execute(
                    "SELECT 1 FROM generations WHERE stamp = ?", [generation.stamp]
                ).fetchone():
                    _add(database, generation)
            done += generation.size

    def _indexed(self) -> dict[str, tuple[int, int]]:
        with self.opened() as database, database:
            if _version(database) == 0:
                database.execute("BEGIN IMMEDIATE")
                if _version(database) == 0:  # still, now that no other keeper can write
                    for statement in _SCHEMA:
                        database.execute(statement)
            if _version(database) != _VERSION:
                raise sqlite3.DatabaseError("another release made it")
            rows = database.execute("SELECT stamp, number, size FROM generations")
            return {stamp: (number, size) for stamp, number, size in rows}

    def shelves(self, generations: Sequence[Generation]) -> list[Shelf]:
        by_stamp = {generation.stamp: generation for generation in generations}
        spans: dict[str, list[tuple[int, int, Generation]]] = {}
        with self.opened() as database:
            for stamp, voice, first, last in database.execute("SELECT * FROM spans"):
                if stamp in by_stamp:
                    spans.setdefault(voice, []).append((first, last, by_stamp[stamp]))
        return [Shelf(self, voice, spans[voice.value]) for voice in Voice if voice.value in spans]

    def damaged(self) -> dict[str, int]:
        """How many lines could not be read, by stamp."""
        with self.opened() as database:
            return dict(database.execute("SELECT stamp, damaged FROM generations WHERE damaged"))


def drop_index(session_folder: Path) -> None:
    """Delete a session's index, which holds the words of its archives. The next question builds it again."""
    for name in (f"{INDEX}-journal", INDEX):
        (session_folder / name).unlink(missing_ok=True)


def _connect(path: Path | str) -> sqlite3.Connection:
    return sqlite3.connect(path, timeout=_WAIT_SECONDS, isolation_level=None, check_same_thread=False)


def _version(database: sqlite3.Connection) -> int:
    return int(database.execute("PRAGMA user_version").fetchone()[0])


def _is_spent(indexed: dict[str, tuple[int, int]], existing: Sequence[Generation]) -> bool:
    """Whether the index should be built anew.

    Rows cannot be deleted without their text. Those of a replaced checkpoint may stay until they add up.
    """
    stamps, numbers = (
        {generation.stamp for generation in existing},
        {generation.number for generation in existing},
    )
    dead = [made for stamp, made in indexed.items() if stamp not in stamps]
    is_bloated = sum(size for _, size in dead) * 4 > sum(generation.size for generation in existing)
    return is_bloated or any(number not in numbers for number, _ in dead)


def _add(database: sqlite3.Connection, generation: Generation) -> None:
    before = {
        voice: database.execute(f"SELECT coalesce(max(id), 0) FROM {voice.value}").fetchone()[0]
        for voice in Voice
    }
    rows, damage, outputs = dict(before), list[int](), set()
    for offset, entry in generation.entries(damage.append):
        moment = entry.message.moment
        day = moment.astimezone().date() if moment else None
        for voice, start, end in entry.pieces():
            text = entry.text[start:end]
            if voice is Voice.TOOL:  # an agent reads the same file again and again
                if hash(text) in outputs:
                    continue
                outputs.add(hash(text))
            row = rows[voice] = rows[voice] + 1
            terms = index_terms(text, day)
            place = (row, offset, entry.seq, start, end - start)
            database.execute(f"INSERT INTO {voice.value} VALUES (?, ?, ?, ?, ?)", place)
            database.execute(f"INSERT INTO {voice.value}_terms (rowid, terms) VALUES (?, ?)", (row, terms))
    spans = [
        (generation.stamp, voice.value, before[voice] + 1, rows[voice])
        for voice in Voice
        if rows[voice] > before[voice]
    ]
    database.executemany("INSERT INTO spans VALUES (?, ?, ?, ?)", spans)
    made = (generation.stamp, generation.number, generation.size, len(damage))
    database.execute("INSERT INTO generations VALUES (?, ?, ?, ?)", made)
