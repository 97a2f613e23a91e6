"""Questions to one session's past or to many, and reading on from what they find."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from keeper_core.base.errors import ConfigError, KeeperError
from keeper_core.base.text import plural
from keeper_core.recall.generations import Generation, Past
from keeper_core.recall.index import INDEX, Chunk, DamagedIndexError, Index, Shelf
from keeper_core.recall.passages import Entry, Passage
from keeper_core.recall.scores import Hit, ranked
from keeper_core.recall.terms import Term, pattern_for, question_terms

DEFAULT_CHARS = 6_000
_LONGEST_QUESTION = 2_000
_CHARS_PER_CANDIDATE, _MOST_CANDIDATES = 40, 900
_PHRASE_BONUS = 1.5
_NEIGHBOUR_SAID, _NEIGHBOUR_TOOL = 1_000, 200  # characters of each message around the one that was asked for
_PLACE = re.compile(r"(\d{1,9}):#?(\d{1,9})(?:\+(\d{1,9}))?")

OnIndexing = Callable[[str, int, int], None]  # a session's key, and the bytes done and due


@dataclass
class _Reach:
    """Generations that share an index. It may also hold others of `existing`, which are out of reach."""

    index: Index
    generations: list[Generation]
    existing: list[Generation]


class Recall:
    """Searches the pasts of some sessions.

    It stops where a conversation last began anew, unless `cleared`. Its methods block, one at a time.
    """

    def __init__(
        self, pasts: Sequence[Past], *, cleared: bool = False, on_indexing: OnIndexing = lambda *_: None
    ) -> None:
        self.left_out = 0  # generations that were cleared or taken back
        self.faults: list[str] = []
        self._on_indexing = on_indexing
        self._reaches = [reach for past in pasts for reach in self._reaches_of(past, cleared)]
        self._shelves: list[Shelf] | None = None

    def _reaches_of(self, past: Past, cleared: bool) -> Iterator[_Reach]:
        existing = list(past.generations(lambda error: self.faults.append(str(KeeperError.from_disk(error)))))
        wanted = [generation for generation in existing if cleared or not generation.mark]
        self.left_out += len({generation.number for generation in existing if generation not in wanted})
        if wanted:
            yield _Reach(Index(past.store.folder(past.key) / INDEX), wanted, existing)
        if live := past.current:
            yield _Reach(Index(), [live], [live])

    def ask(self, question: str, room: int = DEFAULT_CHARS, *, is_typing: bool = False) -> list[Passage]:
        """The best passages first, with at most `room` characters of text together.

        While the user `is_typing`, only passages that hold a term themselves.
        """
        question = question[:_LONGEST_QUESTION]
        terms = question_terms(question, is_typing=is_typing)
        hits = self._hits(terms, min(_MOST_CANDIDATES, max(room, DEFAULT_CHARS) // _CHARS_PER_CANDIDATE))
        passages: list[Passage] = []
        for piece, entry in _read([hit for hit in hits if hit.is_match or not is_typing], question, room):
            if passages and piece.length > room:
                continue
            start = piece.start if piece.length <= room else _near_match(entry, piece, terms, room)
            passage = entry.passage(piece.generation, start, room, piece.end)
            if passage.text.strip():
                passages.append(passage)
                room -= len(passage.text)
        return passages

    def _hits(self, terms: list[Term], count: int) -> list[Hit]:
        """Damage can show at any read. An index that is damaged again at once is the disk's fault."""
        rebuilt = set()
        while True:
            try:
                if self._shelves is None:
                    self._shelves = [shelf for reach in self._reaches for shelf in self._shelves_of(reach)]
                return ranked(self._shelves, terms, count)
            except DamagedIndexError as damage:
                if damage.index in rebuilt:
                    raise
                rebuilt.add(damage.index)
                damage.index.drop()
                self._shelves = None

    def _shelves_of(self, reach: _Reach) -> list[Shelf]:
        index, key = reach.index, reach.generations[0].key

        def tell(done: int, due: int) -> None:
            if index.path:
                self._on_indexing(key, done, due)

        index.update(reach.generations, reach.existing, tell)
        damaged = index.damaged()
        self.faults += [
            f"{plural(damaged[generation.stamp], 'damaged line')} of {generation.source!s} left out. "
            "Restore it from a backup."
            for generation in reach.generations
            if generation.stamp in damaged and index.path
        ]
        return index.shelves(reach.generations)

    def around(self, key: str, place: str, room: int = DEFAULT_CHARS) -> list[Passage]:
        """The message at `place` and its neighbours, in the order in which they were said."""
        if not (typed := _PLACE.fullmatch(place.strip())):
            raise ConfigError(f"{place[:40]!r} is not a place.", "Write it like 3:41.", code="usage")
        number, seq, start = (int(part or 0) for part in typed.groups())
        generations = [generation for reach in self._reaches for generation in reach.generations][::-1]
        for generation in sorted(generations, key=lambda generation: bool(generation.mark)):
            if (generation.key, generation.number) == (key, number):
                entries = [entry for _, entry in generation.entries()]
                for at, entry in enumerate(entries):
                    if entry.seq == seq and start < len(entry.text):
                        return _surrounded(generation, entries, at, start, room)
        raise ConfigError(
            f"There is nothing to read at {place.strip()}.",
            "Take a place from a question's results.",
            code="usage",
        )


def _read(hits: list[Hit], question: str, room: int) -> list[tuple[Chunk, Entry]]:
    """Best first, without copies. The index knows no word order, so a piece with the very phrase gains here."""
    phrase = " ".join(question.casefold().split()).strip("?？\"'` ")
    entries: dict[tuple[Generation, int], Entry | None] = {}
    best: dict[tuple[str, str], tuple[float, float, Chunk, Entry]] = {}
    hits = sorted(hits, key=lambda hit: (-hit.score, -hit.piece.generation.number))
    for score, piece, is_match in hits:
        if score < hits[0].score and sum(len(text) for _, text in best) > 2 * room:
            break
        if (line := (piece.generation, piece.offset)) not in entries:
            entries[line] = piece.generation.entry_at(piece.offset, piece.seq)
        elif not is_match:
            continue  # of a long message, only the parts that matched
        if entry := entries[line]:
            text = entry.text[piece.start : piece.end]
            bonus = _PHRASE_BONUS if phrase in " ".join(text.casefold().split()) else 1
            # People may well say a thing twice, and the dates matter. The same output twice is only noise.
            same = (entry.message.id if piece.start < entry.said else piece.generation.key, text)
            if same not in best or (best[same][2].generation.mark and not piece.generation.mark):
                best[same] = score * bonus, entry.message.at, piece, entry
    return [
        (piece, entry)
        for *_, piece, entry in sorted(best.values(), key=lambda entry: entry[:2], reverse=True)
    ]


def _near_match(entry: Entry, piece: Chunk, terms: list[Term], room: int) -> int:
    """Where to begin when even the best piece does not fit."""
    pattern = pattern_for(terms)
    found = pattern and pattern.search(entry.text, piece.start, piece.end)
    return max(piece.start, found.start() - room // 4) if found else piece.start


def _surrounded(
    generation: Generation, entries: list[Entry], at: int, start: int, room: int
) -> list[Passage]:
    shown = {at: entries[at].passage(generation, start, max(1, room * 2 // 3))}
    room -= len(shown[at].text)
    outwards = zip_longest(range(at + 1, len(entries)), range(at - 1, -1, -1))
    for place in (place for pair in outwards for place in pair if place is not None):
        entry = entries[place]
        passage = entry.passage(generation, 0, min(max(entry.said, _NEIGHBOUR_TOOL), _NEIGHBOUR_SAID))
        if (room := room - len(passage.text)) < 0:
            break
        shown[place] = passage
    return [shown[place] for place in sorted(shown)]
