"""Choosing what a note quotes: first what it must hold, then whatever tells the most that is new for its size."""

import heapq
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from keeper_core.note import cues
from keeper_core.note.conversation import Kind, Quote
from keeper_core.note.pieces import Piece, pieces_of
from keeper_core.note.plans import PROGRESS, agreed_plan
from keeper_core.note.quotes import GAP, open_fence
from keeper_core.note.revisions import ROUTINE, Revisions
from keeper_core.note.steps import is_failure
from keeper_core.note.terms import SPECIFIC
from keeper_core.note.thread import frame_size
from keeper_core.transcript.speech import GUEST

_STANDING = 3  # the weight from which a statement is taken for a standing instruction
_GREETING_CHARS, _OPENING_REQUESTS, _NEWEST_REQUESTS = 40, 3, 8
_WORTH = {Kind.REQUEST: 1.2, Kind.ANSWER: 1.0, Kind.WORK: 0.8, Kind.STEP: 0.75, Kind.OTHER: 0.8}
_REPEAT = 0.35  # what a term still counts for, each time that the note already has it


class Selection:
    """The pieces that fit `room` characters. `generation` is the current one, whose requests come first."""

    def __init__(self, conversation: Sequence[Quote], generation: int, room: int) -> None:
        self._said, self._generation, self._room, self._left = conversation, generation, room, room
        self._pieces = pieces_of(conversation)
        self._requests = [own for own in self._pieces if own and own[0].said.kind is Kind.REQUEST]
        self._readings = {piece: _reading(piece) for own in self._requests for piece in _own_words(own)}
        self._revisions = Revisions(self._pieces, self._readings)
        self._frequency = Counter(
            term for own in self._pieces for term in {t for piece in own for t in piece.terms}
        )
        self._worth = {
            term: _term_weight(term, count) * math.log(2 + len(conversation) / count)
            for term, count in self._frequency.items()
        }
        self._taken: set[Piece] = set()
        self._opened: set[int] = set()

    def hold(self, indexes: Iterable[int]) -> None:
        """Count these messages as quoted elsewhere in the note."""
        for index in indexes:
            self._opened.add(index)
            self._mark(self._pieces[index])

    def take_lasting(self) -> None:
        """Take the first request, what takes earlier words back, and what sounds laid down for good."""
        for own in self._requests[:_OPENING_REQUESTS]:
            self._take_each(own[:1], 0.2)
            self._take_each(own if len(own[0].said.text) <= 2_000 else (), 0.1)
            if len(own[0].said.text) >= _GREETING_CHARS:
                break
        self._take_each(
            (piece for piece in reversed(self._readings) if self._readings[piece].change == 2), 0.08
        )
        has_owner = any(not own[0].said.speaker.startswith(GUEST) for own in self._requests)
        weights = {
            piece: self._weight(piece)
            for piece in self._readings
            if not (has_owner and piece.said.speaker.startswith(GUEST))
        }
        standing = (piece for piece, weight in weights.items() if weight >= _STANDING)
        self._take_each(
            sorted(
                standing,
                key=lambda piece: (
                    -weights[piece] / self._size(self._bundle(piece)) ** 0.4
                    if piece not in self._taken
                    else 0
                ),
            ),
            0.3,
        )

    def take_plan(self) -> None:
        """Take the agreed plan whole, the go-ahead, and the newest words on its progress."""
        if agreed := agreed_plan(self._said):
            self.take_messages(dict.fromkeys(agreed), 0.35)
            later = (piece for own in self._pieces[agreed.plan + 1 :] for piece in own)
            progress = [
                piece for piece in later if piece.said.kind is not Kind.STEP and PROGRESS.search(piece.text)
            ]
            self._take_each(reversed(progress), 0.1)

    def take_requests(self) -> None:
        """Take this generation's requests if they leave room for the answers, and else the newest few."""
        current = [own[0] for own in reversed(self._requests) if own[0].said.generation == self._generation]
        size = sum(self._size([piece, *piece.needs[:1]]) for piece in current)
        self._take_each(current if size <= 0.65 * self._room else current[:_NEWEST_REQUESTS], 0.7)

    def take_messages(self, indexes: Iterable[int], share: float) -> None:
        self._take_each((piece for index in indexes for piece in self._pieces[index]), share)

    def take_by_information(self) -> None:
        """Fill the room. A piece's value only falls as others are taken, so few have to be weighed again."""
        rest = [piece for own in self._pieces for piece in own if piece not in self._taken]
        if self._size(rest) <= self._left:
            self._take(rest)
        rest = [piece for piece in rest if piece.said.kind is not Kind.REQUEST or self._may_lift(piece)]
        queue = [(-self._value([piece]), order, piece, False) for order, piece in enumerate(rest)]
        heapq.heapify(queue)
        while queue and self._left > 20 and queue[0][0] < -0.002:
            _, order, piece, is_bundled = heapq.heappop(queue)
            if piece in self._taken or piece.end - piece.start > self._left:
                continue
            # Finding what it needs takes time, so that waits until it would win on its own.
            runner_up = -queue[0][0] if queue else -math.inf
            if not is_bundled:
                value = self._value([piece])
                if value < runner_up:
                    heapq.heappush(queue, (-value, order, piece, False))
                    continue
            bundle = self._bundle(piece)
            value = self._value(bundle)
            if value < runner_up:
                heapq.heappush(queue, (-value, order, piece, True))
            elif self._size(bundle) <= self._left:
                self._take(bundle)

    def excerpts(self) -> dict[int, Quote]:
        """What was chosen of each message, by its index."""
        return {index: self._excerpt(index) for index in sorted(self._opened)}

    def _excerpt(self, index: int) -> Quote:
        said, pieces = self._said[index], self._pieces[index]
        taken = [piece for piece in pieces if piece in self._taken]
        if said.kind is Kind.REQUEST and any(
            self._readings[piece].weight >= 2 for piece in taken if piece in self._readings
        ):
            later = (other.said.place for piece in taken for other in self._revisions.later(piece))
            said = replace(said, later=tuple(dict.fromkeys(later)))
        if len(taken) == len(pieces):
            return said
        text, previous = "", None
        for before, piece in zip([None, *pieces], pieces, strict=False):
            if piece in self._taken:
                follows = before is previous
                text += said.text[before.end if before else 0 : piece.end] if follows else GAP + piece.text
                previous = piece
        if fence := open_fence(text):
            text += f"\n{fence}"
        if previous is not pieces[-1]:
            text += GAP
        return replace(said, text=text.strip(), is_cut=True)

    def _take_each(self, pieces: Iterable[Piece], share: float) -> None:
        floor = max(0, self._left - share * self._room)
        for piece in pieces:
            if self._left - floor <= piece.end - piece.start:
                continue
            bundle = self._bundle(piece)
            if self._left - self._size(bundle) >= floor:
                self._take(bundle)

    def _take(self, bundle: Sequence[Piece]) -> None:
        self._left -= self._size(bundle)
        self._opened.update(piece.index for piece in bundle)
        self._mark(bundle)

    def _mark(self, pieces: Iterable[Piece]) -> None:
        for piece in pieces:
            self._taken.add(piece)
            for term in piece.terms:
                self._worth[term] *= _REPEAT

    def _bundle(self, piece: Piece) -> list[Piece]:
        """The piece with all that it needs and the note lacks. Later words bring theirs only if they may be rules."""
        bundle: dict[Piece, None] = {}
        pending = [(piece, True)]
        while pending:
            piece, is_followed = pending.pop()
            if piece not in bundle and piece not in self._taken:
                bundle[piece] = None
                pending += [(needed, is_followed) for needed in piece.needs]
                if is_followed or (piece in self._readings and self._readings[piece].weight > _STANDING):
                    pending += [(later, False) for later in self._revisions.later(piece)]
        return list(bundle)

    def _size(self, bundle: Sequence[Piece]) -> int:
        new = [piece for piece in dict.fromkeys(bundle) if piece not in self._taken]
        frames = sum(frame_size(self._said[index]) for index in {piece.index for piece in new} - self._opened)
        gaps = sum(len(GAP) for piece in new if len(self._pieces[piece.index]) > 1)
        return frames + gaps + sum(piece.end - piece.start for piece in new)

    def _value(self, bundle: Sequence[Piece]) -> float:
        """New information for each character. A constant keeps scraps from winning on their size alone."""
        news = {
            term: self._worth[term] * self._prior(piece) for piece in reversed(bundle) for term in piece.terms
        }
        return math.fsum(news.values()) / (self._size(bundle) + 45)

    def _prior(self, piece: Piece) -> float:
        """How much a piece counts for by its kind, its age and its wording."""
        if not piece.prior:
            said, text = piece.said, piece.text
            age = self._generation - said.generation
            piece.prior = (
                _WORTH[said.kind] * (0.8 + 0.4 * piece.index / len(self._said)) * (0.75 if age else 1)
            )
            if reading := self._readings.get(piece):
                for_change = 0.3 if reading.change > 0 else 0
                for_weight = 0.2 if reading.weight > 0 else 0
                piece.prior *= 1 + for_change + for_weight
            elif said.kind is Kind.REQUEST:
                piece.prior *= 0.5
            elif said.kind is Kind.STEP and is_failure(text):
                piece.prior *= 1.7
            elif text.rstrip("*").endswith((":", "?")) or (
                cues.ANNOUNCEMENT.match(text) and said.kind is Kind.WORK
            ):
                piece.prior *= 0.4
            elif cues.FINDING.search(text):
                piece.prior *= 1.7
        return piece.prior

    def _may_lift(self, piece: Piece) -> bool:
        """Whether a sentence may be taken from the middle of its request: never from an old paste."""
        return piece in self._readings or piece.start == 0 or piece.said.generation == self._generation

    def _weight(self, piece: Piece) -> int:
        """How much a request sounds laid down for good. What is said day after day is routine work."""
        reply = self._said[piece.index + 1 : piece.index + 2]
        is_promised = any(said.kind is Kind.ANSWER and cues.is_a_promise(said.text) for said in reply)
        weight = self._readings[piece].weight
        if is_promised and piece.start == 0:
            weight += 3
        if self._revisions.novelty(piece) < ROUTINE:
            weight -= 2
        return weight


def _own_words(request: Sequence[Piece]) -> Iterator[Piece]:
    """The pieces of a request that may be the speaker's own: of a paste, only the start and the end."""
    is_pasted = len(request) > 1 and cues.FORWARDED.search(request[0].said.text)
    yield from (request[0], request[-1]) if is_pasted else request


def _reading(piece: Piece) -> cues.Wording:
    """An instruction is mostly short, and among many sentences of talk one has a cue by chance."""
    readings = [cues.read(sentence) for sentence in cues.sentences_in(piece.text)] or [cues.read("")]
    weight, size = max(reading.weight for reading in readings), piece.end - piece.start
    talk = min(2 * sum(reading.weight < 0 for reading in readings), 2 if weight > _STANDING else 4)
    return cues.Wording(
        weight + (size <= 120) - (size > 240) - talk,
        max(reading.change for reading in readings),
        any(reading.names_language for reading in readings),
    )


def _term_weight(term: str, count: int) -> float:
    if term[0] == SPECIFIC:
        return 2.5
    return 1.0 if count > 1 else 0.5
