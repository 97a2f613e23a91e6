"""What outlives a generation: how the conversation began, and what people laid down for good."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, pairwise
from pathlib import Path

import msgspec

from keeper_core.base.errors import KeeperError
from keeper_core.base.files import write_file
from keeper_core.gateway.messages import Message
from keeper_core.gateway.speech import GUEST, is_request, is_slash_command, speaker_of, words_of
from keeper_core.note import cues
from keeper_core.note.conversation import Kind, Said
from keeper_core.note.quoting import bounded, harmless, shortened
from keeper_core.state.archive import LASTING

STANDING = 3  # the weight from which a statement is taken for a standing instruction
_KEPT = 200
_WHOLE_CHARS, _GIST_CHARS, _OPENING_CHARS = 400, 1_200, 2_000
_GREETING_CHARS, _OPENING_REQUESTS = 40, 3
_LATER_WORDS, _SAME_MATTER, _COMMONPLACE = 2, 1.3, 5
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
    # The earlier ones on the same matter: how surely so, and their numbers.
    touches: tuple[tuple[float, int], ...] = ()


class Lasting(msgspec.Struct, frozen=True):
    opening: tuple[Statement, ...] = ()  # the first request and, if that is only a greeting, the next
    ranked: tuple[Statement, ...] = ()  # most important first
    heard: int = 0

    def after(self, messages: Iterable[Said]) -> "Lasting":
        """With one more generation."""
        opening, statements, number = list(self.opening), list(self.ranked), self.heard
        about: defaultdict[str, list[Statement]] = defaultdict(list)
        for known in statements:
            for topic in known.topics:
                about[topic].append(known)
        for said, following in pairwise(chain(messages, [Said("", "", 0, 0)])):
            if said.kind is not Kind.REQUEST:
                continue
            number += 1
            if number <= _OPENING_REQUESTS and all(len(one.text) < _GREETING_CHARS for one in opening):
                text = shortened(harmless(bounded(said.text, _OPENING_CHARS)), _OPENING_CHARS)
                is_part = len(said.text) > _OPENING_CHARS
                opening.append(Statement(said.speaker, text, said.at, number, is_part=is_part))
            if statement := _statement(said, number, following.text if following.kind is Kind.ANSWER else ""):
                statements.append(statement := _placed(statement, about))
                for topic in statement.topics:
                    about[topic].append(statement)
        return Lasting(tuple(opening), _ranked(statements), number)


def _statement(said: Said, number: int, reply: str) -> Statement | None:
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
    weights = [one.weight for one in readings.values()]
    # An instruction is mostly short, and among many sentences of talk one has a cue by chance.
    talk = min(2 * sum(one < 0 for one in weights), 2 if max(weights) > STANDING else 4)
    weight = max(weights) + (len(text) <= 120) - (len(text) > 240) - talk
    weight -= 2 * said.speaker.startswith(GUEST)
    weight += 3 * cues.is_a_promise(reply)
    change = max(one.change for one in readings.values())
    return Statement(said.speaker, text, said.at, number, weight, change, topics, is_long)


def _placed(new: Statement, about: dict[str, list[Statement]]) -> Statement:
    """Rare words in common make the same matter, the more so in a short statement that sounds like a change."""
    shared: defaultdict[int, float] = defaultdict(float)
    for topic in sorted(new.topics):
        if not (known := about[topic]):  # by rank, and then this generation's
            continue
        rarity = 4 / math.log2(len(known) + 1)
        for old in known if len(known) <= 2 * _COMMONPLACE else known[:_COMMONPLACE] + known[-_COMMONPLACE:]:
            if (old.weight >= 2 or old.change) and old.text != new.text:
                shared[old.number] += rarity / math.sqrt(max(len(old.topics), len(new.topics)))
    is_talk = new.weight < 0 and new.change < 2
    sounds = (0.8 + max(new.change, new.weight >= STANDING)) / (1 + is_talk)
    likely = sorted(
        ((round(likeness * sounds, 3), number) for number, likeness in shared.items()), reverse=True
    )
    touches = tuple(match for match in likely[:3] if match[0] >= _SAME_MATTER)
    # What is said day after day in much the same words is routine work.
    is_routine = sum(len(about[topic]) >= _COMMONPLACE for topic in new.topics) > 0.7 * len(new.topics)
    return msgspec.structs.replace(new, touches=touches, weight=new.weight - 2 * is_routine)


def _ranked(statements: Sequence[Statement]) -> tuple[Statement, ...]:
    """By weight, then newest first. A later word on the same matter goes before the one that it may overrule."""
    in_order = sorted(statements, key=lambda one: one.number)
    distinct = {(one.speaker, one.text): one for one in in_order}.values()
    later_words: defaultdict[int, list[tuple[float, int]]] = defaultdict(list)
    for statement in distinct:
        for likeness, earlier in statement.touches:
            later_words[earlier].append((likeness, statement.number))
    unranked, ranked = {one.number: one for one in distinct}, list[Statement]()
    for statement in sorted(distinct, key=lambda one: (-one.weight, -one.number)):
        matter, pending = [], [statement.number]
        while pending:
            if found := unranked.pop(pending.pop(), None):
                matter.append(found)
                pending += [number for _, number in sorted(later_words[found.number])[-_LATER_WORDS:]]
        ranked += sorted(matter, key=lambda one: -one.number)
    return tuple(ranked[:_KEPT])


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
    """Each request, and an answer that follows it at once. Other lines are not parsed."""
    was_request = False
    try:
        with transcript.open("rb", buffering=2**18) as lines:
            for line in lines:
                if not (was_request or b'"user"' in line):
                    continue
                try:
                    message = Message.from_line(line)
                except ValueError:  # one damaged line must not stop every later rollover
                    continue
                if was_request and message.is_assistant and not message.uses_tools:
                    yield Said("", words_of(message), message.at, 0, kind=Kind.ANSWER)
                if was_request := is_request(message) and not is_slash_command(message):
                    yield Said(speaker_of(message), words_of(message), message.at, 0, kind=Kind.REQUEST)
    except OSError as error:
        raise KeeperError.from_disk(error) from None
