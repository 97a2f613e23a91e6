"""What outlives a generation: how the conversation began, and what people laid down for good."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from keeper_core.base.errors import KeeperError
from keeper_core.base.files import write_file
from keeper_core.gateway.messages import Message
from keeper_core.gateway.speech import GUEST, is_request, is_slash_command, speaker_of, words_of
from keeper_core.note import cues
from keeper_core.note.conversation import Said
from keeper_core.note.quoting import bounded, harmless, shortened
from keeper_core.state.archive import LASTING

STANDING = 4  # the weight from which a statement is taken for a standing instruction
_KEPT = 150
_WHOLE_CHARS, _GIST_CHARS, _OPENING_CHARS = 400, 1_200, 2_000
_GREETING_CHARS, _OPENING_REQUESTS = 40, 3
_LATER_WORDS, _SAME_MATTER = 2, 2.0
_VERSION = 1  # raise it when the cues or the ranking change


class Statement(msgspec.Struct, frozen=True, array_like=True):
    """A request, or the sentences of a long one that sound as if they should last."""

    speaker: str
    text: str
    at: float
    number: int  # rises with time
    weight: int = 0
    change: int = 0
    topics: frozenset[str] = frozenset()
    is_part: bool = False


class Lasting(msgspec.Struct, frozen=True):
    opening: tuple[Statement, ...] = ()  # the first request and, if that is only a greeting, the next
    ranked: tuple[Statement, ...] = ()  # most important first
    heard: int = 0

    def after(self, requests: Iterable[Said]) -> "Lasting":
        """With one more generation's requests."""
        opening, statements, number = list(self.opening), list(self.ranked), self.heard
        for said in requests:
            number += 1
            if number <= _OPENING_REQUESTS and all(len(one.text) < _GREETING_CHARS for one in opening):
                text = shortened(harmless(bounded(said.text, _OPENING_CHARS)), _OPENING_CHARS)
                opening.append(Statement(said.speaker, text, said.at, number))
            if statement := _statement(said, number):
                statements.append(statement)
        return Lasting(tuple(opening), _ranked(statements), number)


def _statement(said: Said, number: int) -> Statement | None:
    is_long = len(said.text) > _WHOLE_CHARS
    # Masked before it is taken apart, and without its code blocks.
    text = "\n".join(harmless(bounded(said.text, 0)).split("```")[::2]) if is_long else said.text
    readings = {one: cues.read(one) for one in cues.sentences_in(text) if len(one) <= _WHOLE_CHARS}
    if is_long:
        room, chosen = _GIST_CHARS, set()
        for sentence, reading in sorted(readings.items(), key=lambda pair: -pair[1].weight):
            if (reading.weight >= 2 or reading.change) and len(sentence) <= room:
                chosen.add(sentence)
                room -= len(sentence)
        readings = {sentence: reading for sentence, reading in readings.items() if sentence in chosen}
        text = " […] ".join(readings)
    if not (topics := frozenset[str]().union(*(one.topics for one in readings.values()))):
        return None
    weight = max(one.weight for one in readings.values())
    # An instruction is mostly short, and among many sentences one has a cue by chance.
    weight += (len(text) <= 120) - (len(readings) > 2) - 2 * said.speaker.startswith(GUEST)
    change = max(one.change for one in readings.values())
    return Statement(said.speaker, text, said.at, number, weight, change, topics, is_long)


def _ranked(statements: Sequence[Statement]) -> tuple[Statement, ...]:
    """By weight, then newest first. A later word on the same matter goes before the one that it may overrule."""
    in_order = sorted(statements, key=lambda one: one.number)
    distinct = {(one.speaker, one.text): one for one in in_order}.values()
    about: defaultdict[str, list[Statement]] = defaultdict(list)
    for statement in distinct:
        for topic in statement.topics:
            about[topic].append(statement)
    ranked: dict[int, Statement] = {}
    for statement in sorted(distinct, key=lambda one: (-one.weight, -one.number)):
        if len(ranked) >= _KEPT:
            break
        for later in _later_words(statement, about) if statement.weight >= 2 else ():
            ranked.setdefault(later.number, later)
        ranked.setdefault(statement.number, statement)
    return tuple(ranked.values())


def _later_words(earlier: Statement, about: dict[str, list[Statement]]) -> list[Statement]:
    """Rare words in common count most, and more so in a short statement that sounds like a change."""
    likeness: defaultdict[Statement, float] = defaultdict(float)
    for topic in sorted(earlier.topics):
        for later in about[topic]:
            if later.number > earlier.number:
                likeness[later] += 4 / math.log2(len(about[topic]))
    for later in likeness:
        sounds = 0.6 + max(later.change, later.weight >= STANDING)
        likeness[later] *= sounds / math.sqrt(max(len(later.topics), len(earlier.topics)))
    best = sorted(likeness, key=lambda later: (-likeness[later], -later.number))[:_LATER_WORDS]
    return sorted((one for one in best if likeness[one] >= _SAME_MATTER), key=lambda one: -one.number)


class _Saved(msgspec.Struct):
    version: int
    covers: list[tuple[str, int]]  # each archive's folder and size, oldest first
    lasting: Lasting


def from_archives(transcripts: Sequence[Path], *, save: bool) -> Lasting:
    """Of these generations, oldest first. A cache spares reading them again, and never changes the result."""
    sizes = {}
    for path in transcripts:
        with suppress(FileNotFoundError):  # old archives are the user's to delete
            sizes[path] = path.stat().st_size
    if not sizes:
        return Lasting()
    covers = [(path.parent.name, size) for path, size in sizes.items()]
    cache, lasting, done = transcripts[-1].parent.with_name(LASTING), Lasting(), 0
    with suppress(OSError, ValueError, msgspec.DecodeError):
        saved = msgspec.json.decode(cache.read_bytes(), type=_Saved)
        if saved.version == _VERSION and saved.covers == covers[: len(saved.covers)]:
            lasting, done = saved.lasting, len(saved.covers)
    for path in list(sizes)[done:]:
        lasting = lasting.after(_requests_in(path))
    if save and done < len(covers):
        with suppress(OSError, ValueError):
            write_file(cache, msgspec.json.encode(_Saved(_VERSION, covers, lasting)))
    return lasting


def _requests_in(transcript: Path) -> Iterator[Said]:
    """Most lines are tool output, and are not parsed. A damaged one must not stop every later rollover."""
    try:
        with transcript.open("rb", buffering=2**18) as lines:
            for line in lines:
                if b'"user"' in line:
                    with suppress(ValueError):
                        if is_request(one := Message.from_line(line)) and not is_slash_command(one):
                            yield Said(speaker_of(one), words_of(one), one.at, 0)
    except OSError as error:
        raise KeeperError.from_disk(error) from None
