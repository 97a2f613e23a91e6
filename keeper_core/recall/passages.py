"""What of a transcript can be recalled, and how a part of a message is cut out to be shown."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from enum import Enum

from keeper_core.base.secret_masks import mask
from keeper_core.transcript.markers import RECALL_OPENING
from keeper_core.transcript.messages import Message
from keeper_core.transcript.speech import Cause, cause_of, is_injected, is_prompt, speaker_of, words_of
from keeper_core.transcript.tools import ToolCall, calls_in, results_in
from keeper_core.transcript.turns import Turn

PIECE_CHARS = 600
_MASKED_BEFORE, _MASKED_AFTER = 7_000, 300  # a credential is known by its start, and a private key is long


class Voice(Enum):
    SAID = "said"  # by a person or by the agent
    TOOL = "tool"  # calls, their output, and the Gateway's own prompts


@dataclass(frozen=True)
class Passage:
    """One result of recall.

    `text` is masked, and stands for the characters from `start` to `end` of a message of `length`.
    """

    key: str
    generation: int
    seq: int
    id: str
    role: str
    speaker: str
    at: datetime | None
    text: str
    start: int
    end: int
    length: int
    mark: str = ""  # why it no longer stands, if it does not

    @property
    def place(self) -> str:
        return f"{self.generation}:{self.seq}" + (f"+{self.start}" if self.start else "")

    @property
    def rest(self) -> str | None:
        """The place from which its message goes on."""
        return f"{self.generation}:{self.seq}+{self.end}" if self.end < self.length else None


@dataclass(frozen=True, eq=False)
class Source:
    """The generation that a passage comes from."""

    key: str
    number: int
    mark: str  # "cleared" or "taken back", where it is no longer part of the conversation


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
        """Split it into spans that are ranked by themselves, so that a long message yields what matched."""
        for voice, start, stop in (
            (Voice.SAID, 0, self.said),
            (Voice.TOOL, self.said + bool(self.said), len(self.text)),
        ):
            while start < stop:
                end = _cut(self.text, start, PIECE_CHARS, stop)
                yield voice, start, end
                start = end

    def passage(self, source: Source, start: int, room: int, stop: int = 0) -> Passage:
        end = _cut(self.text, start, room, stop or len(self.text))
        text = _masked(self.text, start, end).strip("\n")[:room]
        role, speaker, at = self.message.role, self._speaker(start), self.message.moment
        place = source.key, source.number, self.seq, self.message.id
        return Passage(*place, role, speaker, at, text, start, end, len(self.text), source.mark)

    def _speaker(self, start: int) -> str:
        if is_prompt(self.message):
            return mask(speaker_of(self.message))[0] if self.said else "OpenClaw"
        if self.message.is_assistant:
            return "agent" if start < self.said else "tool call"
        return "tool output"


def entries_of(turn: Turn) -> Iterator[Entry]:
    """What can be recalled of a turn: no aside, no copy of what was sent, and nothing that recall gave back."""
    if turn.is_aside and not turn.is_command:
        return
    left_out = {id(row) for row in turn.recall_rows}
    for row in turn.rows:
        is_copy = is_injected(row) and not any(speech.row is row for speech in turn.speech)
        if is_copy or id(row) in left_out:
            continue
        entry = Entry.of(row, row.number)
        if entry.text:
            yield entry


def _texts(message: Message) -> tuple[list[str], list[str]]:
    """Split a message into its speech and all else.

    Recall's own calls and answers are neither, or each question would find the last.
    """
    if message.is_reset_row or message.is_compaction_row:
        return [], []
    if cause := cause_of(message):
        texts = [] if cause is Cause.HEARTBEAT else [words_of(message)]
        return ([], texts) if cause is Cause.GATEWAY else (texts, [])
    calls = list(calls_in(message))
    said = [words_of(message)] if message.is_assistant and not message.is_imported else []
    outputs = [
        output for result in results_in(message) if RECALL_OPENING not in (output := result.output)[:2_000]
    ]
    used = [_spelled(call) for call in calls if not (call.sent_words or call.is_recall)]
    return said + [call.sent_words.strip() for call in calls], used + outputs


def _spelled(call: ToolCall) -> str:
    """A call with its arguments, which keep their names: masking knows a password by that."""
    return f"{call.name}: " + "\n".join(_arguments(call.arguments))


def _arguments(value: object, name: str = "") -> Iterator[str]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else ((name, item) for item in value):
            yield from _arguments(item, key)
    elif isinstance(value, str | int | float) and name != "data":
        yield str(value) if name in ("command", "code", "") else f"{name}: {value}"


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
