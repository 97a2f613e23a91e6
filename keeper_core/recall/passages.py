"""What of a transcript can be recalled, and how a part of a message is cut out to be shown."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from enum import Enum

from keeper_core.base.masking import mask
from keeper_core.gateway.markers import RECALL_OPENING
from keeper_core.gateway.messages import Message
from keeper_core.gateway.speech import (
    Ending,
    Origin,
    ending_of,
    is_injected,
    is_prompt,
    origin_of,
    speaker_of,
    words_of,
)
from keeper_core.gateway.tools import ToolCall, calls_in, results_within
from keeper_core.state.archive import strings_in

PIECE_CHARS = 600
_MASKED_BEFORE, _MASKED_AFTER = 7_000, 300  # a credential is known by its start, and a private key is long


class Voice(Enum):
    SAID = "said"  # by a person or by the agent
    TOOL = "tool"  # calls, their output, and the Gateway's own prompts


@dataclass(frozen=True)
class Passage:
    """`text` is masked, and stands for the characters from `start` to `end` of a message of `length`."""

    key: str
    generation: int
    seq: int
    role: str
    speaker: str
    at: datetime | None
    text: str
    start: int
    end: int
    length: int

    @property
    def place(self) -> str:
        return f"{self.generation}:{self.seq}" + (f"+{self.start}" if self.start else "")

    @property
    def rest(self) -> str | None:
        """The place from which its message goes on."""
        return f"{self.generation}:{self.seq}+{self.end}" if self.end < self.length else None


@dataclass(frozen=True)
class Entry:
    """A message as recall reads it: the first `said` characters of `text` are speech, and the rest is tools'."""

    message: Message
    seq: int
    text: str
    said: int

    @classmethod
    def of(cls, message: Message, seq: int) -> "Entry":
        said, tool = ("\n".join(filter(None, texts)) for texts in _texts(message))
        text = "\n".join(filter(None, (said, tool))).encode(errors="replace").decode()
        return cls(message, seq, text, len(said))

    def pieces(self) -> Iterator[tuple[Voice, int, int]]:
        """Each is ranked by itself, so that a long message yields the part that matched."""
        for voice, start, stop in (
            (Voice.SAID, 0, self.said),
            (Voice.TOOL, self.said + bool(self.said), len(self.text)),
        ):
            while start < stop:
                end = _cut(self.text, start, PIECE_CHARS, stop)
                yield voice, start, end
                start = end

    def passage(self, key: str, generation: int, start: int, room: int, stop: int = 0) -> Passage:
        end = _cut(self.text, start, room, stop or len(self.text))
        text = _masked(self.text, start, end).strip("\n")[:room]
        role, speaker, at = self.message.role, self._speaker(start), self.message.moment
        return Passage(key, generation, self.seq, role, speaker, at, text, start, end, len(self.text))

    def _speaker(self, start: int) -> str:
        if is_prompt(self.message):
            return mask(speaker_of(self.message))[0] if self.said else "OpenClaw"
        if self.message.is_assistant:
            return "agent" if start < self.said else "tool call"
        return "tool output"


def conversation(messages: Iterable[tuple[int, Message]]) -> Iterator[tuple[int, Entry]]:
    """Without the turns of heartbeats and of the keeper, and without the Gateway's copies of what it sent."""
    origin: Origin | None = None
    seq, last_words = 0, ""
    for offset, message in messages:
        if origin is None and 0 < seq < message.seq - 1:
            origin = Origin.HEARTBEAT  # older pages of history hide its prompt, and leave only a gap
        origin, seq = origin_of(message) or origin, message.seq or seq + (not message.is_imported)
        entry = Entry.of(message, seq)
        words = entry.text[: entry.said]
        is_left_out = words == last_words if is_injected(message) else origin and origin.is_aside
        if entry.text and not is_left_out:
            yield offset, entry
        last_words = words or last_words
        if (
            words
            and message.is_assistant
            and not is_prompt(message)
            and ending_of(message) is Ending.FINISHED
        ):
            origin = None


def _texts(message: Message) -> tuple[list[str], list[str]]:
    """Speech, and all else. Recall's own calls and answers are neither, or each question would find the last."""
    if message.is_reset_row or message.is_compaction_row:
        return [], []
    if origin := origin_of(message):
        texts = [words_of(message)]
        return ([], texts) if origin is Origin.GATEWAY else (texts, [])
    if message.is_imported:
        is_own = any(map(_is_recall, calls_in(message))) or not (
            message.uses_tools or results_within(message)
        )
        return [], [] if is_own else list(strings_in(message))
    if not message.is_assistant:
        return [], [] if RECALL_OPENING in message.text[:500] else list(strings_in(message))
    calls = calls_in(message)
    said = [words_of(message), *(call.sent_words.strip() for call in calls)]
    return said, [_spelled(call) for call in calls if not (call.sent_words or _is_recall(call))]


def _spelled(call: ToolCall) -> str:
    return f"{call.name}: " + "\n".join(strings_in(Message({"content": list(call.arguments.values())})))


def _is_recall(call: ToolCall) -> bool:
    return (call.name.endswith("recall") and "handle" in call.arguments) or " recall --handle " in call.action


def _cut(text: str, start: int, room: int, stop: int) -> int:
    """Where a part that begins at `start` ends: after a line, a sentence or a word, if one is near."""
    if stop - start <= room:
        return stop
    for separator in ("\n", ". ", "。", " ", "，"):
        if (found := text.rfind(separator, start + room * 2 // 3, start + room)) >= 0:
            return found + len(separator)
    return start + room


def _masked(text: str, start: int, end: int) -> str:
    """Masked with its surroundings, as either cut may fall inside a credential."""
    first = max(0, start - _MASKED_BEFORE)
    whole, count = mask(text[first : end + _MASKED_AFTER])
    if not count:
        return text[start:end]
    before, through = (mask(text[first:place])[0] for place in (start, end))
    return whole[len(before) : len(through)]
