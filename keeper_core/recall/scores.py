"""A passage scores by how rare the terms are that it holds, counted over any number of indexes at once.

SQLite's own bm25() counts per table, so its scores for two sessions, or for the archives and the live
generation, cannot be compared. It also scores every row that holds a common word.
"""

import heapq
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from keeper_core.recall.index import Chunk, Shelf
from keeper_core.recall.passages import Voice
from keeper_core.recall.terms import Term

# An answer seldom repeats the words of its question, so a match also counts for the rows around it.
_SHARE_BY_DISTANCE = {0: 1.0, 1: 0.7, 2: 0.6, -1: 0.5, -2: 0.5, 3: 0.3, -3: 0.3, 4: 0.3, -4: 0.3}
_MOST_SHARED = 1_000  # rows; a commoner term says little about their neighbours
_TOOL_WEIGHT = 0.75


class Hit(NamedTuple):
    score: float
    piece: Chunk
    is_match: bool  # else only its neighbours hold a term


def ranked(shelves: Sequence[Shelf], terms: Sequence[Term], count: int) -> list[Hit]:
    """The best `count` pieces, in no order."""
    found = [list(shelf.rows_with(terms)) for shelf in shelves]
    total = sum(shelf.size for shelf in shelves)
    weights = [
        term.weight * _rarity(sum(of_shelf[place][1] for of_shelf in found), total)
        for place, term in enumerate(terms)
    ]
    best = heapq.nlargest(
        count,
        (
            (score, place, row)
            for place, (shelf, of_shelf) in enumerate(zip(shelves, found, strict=True))
            for row, score in _scores(shelf, [rows for rows, _ in of_shelf], weights).items()
        ),
    )
    by_shelf: dict[int, dict[int, float]] = defaultdict(dict)
    for score, place, row in best:
        by_shelf[place][row] = score
    return [
        Hit(scores[row], piece, any(row in rows for rows, _ in found[place]))
        for place, scores in by_shelf.items()
        for row, piece in shelves[place].pieces(list(scores))
    ]


def _rarity(rows: float, total: int) -> float:
    """BM25's inverse document frequency, plus one so that holding more of the terms always counts."""
    return 1 + math.log(1 + (max(0, total - rows) + 0.5) / (rows + 0.5))


def _scores(shelf: Shelf, rows_by_term: list[set[int]], weights: list[float]) -> dict[int, float]:
    is_said, end = shelf.voice is Voice.SAID, len(shelf.holds)
    alone = {0: 1 if is_said else _TOOL_WEIGHT}
    scores: dict[int, float] = defaultdict(float)
    for rows, weight in zip(rows_by_term, weights, strict=True):
        counted: set[int] = set()
        for distance, share in (
            _SHARE_BY_DISTANCE if is_said and len(rows) < _MOST_SHARED else alone
        ).items():
            near = {row + distance for row in rows} - counted
            counted |= near
            for row in near:
                scores[row] += weight * share
    return {row: score for row, score in scores.items() if 0 < row < end and shelf.holds[row]}
