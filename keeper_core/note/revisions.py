"""Later words on the same matter. An old statement is quoted with them, or not at all."""

import math
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache

from keeper_core.note import cues
from keeper_core.note.conversation import Kind
from keeper_core.note.pieces import Piece
from keeper_core.note.terms import SPECIFIC, terms_in

ROUTINE = 0.3  # the novelty below which a request is like many others
_LATER_WORDS = 3
_MOST_COMPARED = 30  # for one term: of a commonplace one, the nearest and the newest
_LANGUAGE = " language"  # "in English again" shares no word with "answer in German"


class Revisions:
    """Finds what revises a piece, by what both name. A term counts for more the fewer pieces have it."""

    def __init__(self, pieces: Sequence[Sequence[Piece]], readings: Mapping[Piece, cues.Wording]) -> None:
        self._readings = readings
        self._by_place = {
            own[0].said.place: own for own in pieces if own and own[0].said.kind is Kind.REQUEST
        }
        self._terms = {piece: piece.terms for own in pieces for piece in own}
        reply: Sequence[Piece] = ()
        for own in reversed(pieces):
            for piece in (piece for piece in own if piece in readings):
                # "Understood, no more reminders about the tablets" names what the user only hinted at.
                echo = reply[0].terms if reply and len(own) == 1 and len(reply[0].said.text) < 300 else ()
                language = [_LANGUAGE] if readings[piece].names_language else []
                self._terms[piece] = piece.terms.union(echo, language)
            reply = own if own and own[0].said.kind is Kind.ANSWER else ()
        self._in_requests = Counter(term for piece in readings for term in piece.terms)
        self.later, self.novelty = cache(self._later), cache(self._novelty)
        self._having: dict[tuple[bool, str], list[Piece]] = defaultdict(list)
        for piece, terms in self._terms.items():
            # Routine work withdraws nothing, and would bury what does.
            if piece in readings and self.novelty(piece) < ROUTINE and not readings[piece].change:
                continue
            for term in terms:
                self._having[piece.said.kind is Kind.REQUEST, term].append(piece)

    def _later(self, piece: Piece) -> list[Piece]:
        """What may withdraw a person's statement, mend a failed step, or give a figure's final value."""
        if piece.said.kind is Kind.STEP:
            return self._next_try(piece) if " → FAILED" in piece.text else []
        if piece.said.kind is not Kind.REQUEST:
            return self._final_value(piece) if any(term[1:2].isdigit() for term in piece.terms) else []
        likely = {
            other: likeness * self._weight_as_later_word(other)
            for other, likeness in self._likeness(piece, self._terms[piece]).items()
            if other in self._readings and other.text != piece.text
        }
        # Any word in common will do for what sounds like a rule. Mere talk takes more.
        least = 0.12 if piece in self._readings and self._readings[piece].weight >= 2 else 0.6
        for place in piece.said.later:  # found while more of the conversation was at hand
            likely |= {other: max(least, likely.get(other, 0)) for other in self._by_place.get(place, ())[:1]}
        best = sorted(likely, key=lambda other: (-likely[other], -other.index))[:_LATER_WORDS]
        return [other for other in best if likely[other] >= max(least, 0.4 * likely[best[0]])]

    def _weight_as_later_word(self, piece: Piece) -> float:
        """More for what is out of the ordinary or sounds like a change, and less the more else it is about."""
        breadth = max(1, len(piece.terms) / 10) + len(piece.needs)
        return self.novelty(piece) * (1 + self._readings[piece].change) / breadth

    def _next_try(self, failed: Piece) -> list[Piece]:
        """The next step much like a failed one that worked."""
        command = terms_in(failed.text.partition(" → ")[0])
        tries = [
            other
            for other in self._likeness(failed, command)
            if other.said.kind is Kind.STEP
            and " → ok" in other.text
            and len(command & other.terms) > 0.6 * len(command)
        ]
        return [min(tries, key=lambda other: other.index)] if tries else []

    def _final_value(self, piece: Piece) -> list[Piece]:
        subject = frozenset(term for term in piece.terms if not term[1:2].isdigit())
        about_it = [
            other
            for other in self._likeness(piece, subject)
            if len(subject & other.terms) >= max(2, 0.6 * len(subject))
            and any(term[0] == SPECIFIC and term[1:2].isdigit() for term in other.terms - piece.terms)
        ]
        return [max(about_it, key=lambda other: (other.index, other.start))] if about_it else []

    def _likeness(self, piece: Piece, terms: Iterable[str]) -> dict[Piece, float]:
        """How much each later piece from the same side has in common with it."""
        shared: dict[Piece, float] = defaultdict(float)
        for term in sorted(terms):
            having = self._having[piece.said.kind is Kind.REQUEST, term]
            start = bisect_right(having, piece.index, key=lambda other: other.index)
            later = (
                having[start : start + _MOST_COMPARED]
                + having[max(start + _MOST_COMPARED, len(having) - _MOST_COMPARED) :]
            )
            for other in later:
                shared[other] += 1 / math.log2(1 + len(having))
        return shared

    def _novelty(self, piece: Piece) -> float:
        """Near 1 for a request whose words are its own, and near 0 for routine work."""
        counts = [self._in_requests[term] for term in piece.terms if term[0] != SPECIFIC]
        return sum(count**-0.5 for count in counts) / len(counts) if counts else 0.1
