"""Folding a transcript of any size into the little that a note quotes."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from enum import Enum

from keeper_core.gateway.messages import Message
from keeper_core.gateway.speech import (
    Ending,
    Origin,
    ending_of,
    is_injected,
    origin_of,
    speaker_of,
    words_of,
)
from keeper_core.gateway.tools import ToolCall, calls_in, result_in
from keeper_core.note.files import FileLog

AGENT = "you"
_MAX_STEPS = 10
_REMARK_CHARS = 300  # up to this long, words beside a tool call only announce it


class RequestFate(Enum):
    UNANSWERED = "The last request has NOT been answered."
    UNFINISHED = "The last request has NO final answer: its turn stopped part-way, so some work may be done."
    FAILED = "The last request has NOT been answered: its turn failed, perhaps after some of the work."
    ABORTED = "The last request has NOT been answered: its turn was aborted, perhaps on purpose."
    SILENT = "The last request was handled without a visible reply."
    ANSWERED = "The last request was answered."


FATES = {
    Ending.CONTINUES: RequestFate.UNFINISHED,
    Ending.FAILED: RequestFate.FAILED,
    Ending.ABORTED: RequestFate.ABORTED,
    Ending.FINISHED: RequestFate.SILENT,
}


@dataclass(frozen=True)
class Said:
    """One visible message. Places rise with time, across generations too."""

    speaker: str
    text: str
    at: float
    place: int = field(compare=False)
    aside: str = ""


@dataclass(frozen=True)
class ToolUse:
    """One tool call, without its output."""

    call_id: str
    action: str
    result: str = "no result"


@dataclass
class Conversation:
    recent: deque[Said]
    request: Said | None = None  # the last thing that a person said
    fate: RequestFate = RequestFate.UNANSWERED
    answer: Said | None = None  # the last answer to a person, perhaps to an earlier request
    question: Said | None = None  # the request that `answer` is for
    latest: Said | None = None  # the agent's last words, which may answer a subagent or a scheduled job
    ends_mid_turn: bool = False  # nothing in the transcript closes the request's turn
    steps: deque[ToolUse] = field(default_factory=lambda: deque(maxlen=_MAX_STEPS))  # of the request's turn
    files: FileLog = field(default_factory=FileLog)

    @property
    def unfinished_steps(self) -> list[ToolUse]:
        """Where no answer reports on the work, only the calls tell what must not be done twice."""
        return [] if self.fate in (RequestFate.ANSWERED, RequestFate.SILENT) else list(self.steps)

    @property
    def exchange(self) -> list[Said]:
        """By importance. The answer leads, as "the second option" points into it."""
        return [
            said for said in dict.fromkeys((self.answer, self.request, self.latest, self.question)) if said
        ]

    @property
    def is_thin(self) -> bool:
        return self.request is None or self.answer is None or len(self.recent) != self.recent.maxlen

    def after(self, earlier: "Conversation") -> "Conversation":
        """This conversation, filled up from the one before it. After an undo, the two overlap."""
        older = (said for said in earlier.recent if said not in self.recent)
        asked = self if self.request else earlier
        return Conversation(
            recent=deque([*older, *self.recent], self.recent.maxlen),
            request=asked.request,
            fate=asked.fate,
            answer=self.answer or earlier.answer,
            question=(self if self.answer else earlier).question,
            latest=self.latest or earlier.latest,
            ends_mid_turn=self.ends_mid_turn,
            steps=asked.steps,
            files=self.files.after(earlier.files),
        )


def fold(messages: Iterable[Message], keep: int, *, age: int = 0) -> Conversation:
    """Reads once, and holds `keep` messages. `age` is how many generations back these lie."""
    reader = _Reader(Conversation(deque(maxlen=keep)), place=-age * 2**40)
    for message in messages:
        reader.read(message)
    is_open = reader.conversation.fate in (RequestFate.UNANSWERED, RequestFate.UNFINISHED)
    reader.conversation.ends_mid_turn = is_open and reader.origin is Origin.PERSON
    reader.end_turn()
    return reader.conversation


@dataclass
class _Reader:
    """Follows the turns, as what the agent's words mean depends on what prompted them."""

    conversation: Conversation
    place: int
    seq: int = 0
    origin: Origin | None = None  # of the open turn
    answered: bool = False
    remark: Said | None = None  # quoted only if the turn ends on it
    calls: dict[str, ToolCall] = field(default_factory=dict)

    @property
    def is_muted(self) -> bool:
        return self.origin is not None and self.origin.is_aside

    def read(self, message: Message) -> None:
        self.place += 1
        if self.origin is None and 0 < self.seq < message.seq - 1:
            # Older pages of history hide a heartbeat's prompt, and leave only a gap before its reply.
            self.origin = Origin.HEARTBEAT
        self.seq = message.seq
        if result := result_in(message):
            self._read_result(message, *result)
        elif origin := origin_of(message):
            self._read_prompt(message, origin)
        elif message.is_assistant and is_injected(message) and ending_of(message) is Ending.FINISHED:
            self._read_injected(message)
        elif message.is_assistant:
            self._read_reply(message)

    def end_turn(self) -> None:
        if self.remark:
            self._quote(self.remark)
        self.origin, self.remark, self.answered = None, None, False
        self.calls.clear()

    def _read_prompt(self, message: Message, origin: Origin) -> None:
        self.end_turn()
        self.origin = origin
        if origin not in (Origin.PERSON, Origin.OTHER_SESSION):
            return
        said = Said(speaker_of(message), words_of(message), message.at, self.place)
        self._quote(said)
        if self.origin is Origin.PERSON:
            self.conversation.request, self.conversation.fate = said, RequestFate.UNANSWERED
            self.conversation.steps.clear()

    def _read_result(self, message: Message, call_id: str, worked: bool) -> None:
        if (call := self.calls.pop(call_id, None)) is None:
            return
        steps, pending = self.conversation.steps, ToolUse(call.id, call.action)
        if pending in steps:
            steps[steps.index(pending)] = replace(pending, result="ran" if worked else "failed")
        if worked:
            self._took_effect(call, message)

    def _read_injected(self, message: Message) -> None:
        words, latest = words_of(message), self.conversation.latest
        sending = (call.sent_words.strip() for call in self.calls.values())
        # The Gateway also stores a copy of what it delivers.
        if words and words not in sending and not (latest and latest.text == words):
            self.conversation.latest = Said(AGENT, words, message.at, self.place, "posted outside a turn")
            self._quote(self.conversation.latest)

    def _read_reply(self, message: Message) -> None:
        ending, words = ending_of(message), words_of(message)
        if self.origin is not Origin.HEARTBEAT:
            self.calls |= {call.id: call for call in calls_in(message)}
        if self.origin is Origin.PERSON:
            self.conversation.steps.extend(ToolUse(call.id, call.action) for call in calls_in(message))
            finished = self.answered and ending is Ending.FINISHED
            self.conversation.fate = RequestFate.ANSWERED if finished else FATES[ending]
        if words and not self.is_muted:
            said = Said(AGENT, words, message.at, self.place)
            if ending is Ending.FINISHED:
                self._answer(said)
            elif ending is Ending.CONTINUES and len(words) > _REMARK_CHARS:
                self.remark = None
                self._quote(replace(said, aside="while working"))
            else:
                self.remark = replace(
                    said, aside="while working" if ending is Ending.CONTINUES else "cut off"
                )
        if words and ending is Ending.FINISHED:  # after a silent reply, 2026.9 may ask the model again
            self.end_turn()

    def _took_effect(self, call: ToolCall, result: Message) -> None:
        for path, verb in call.files():
            self.conversation.files.touch(path, verb, self.place)
        if call.sent_words and not self.is_muted:
            aside = f"sent to {call.recipient}" if call.recipient else ""
            self._answer(Said(AGENT, call.sent_words.strip(), result.at, self.place, aside))

    def _answer(self, said: Said) -> None:
        self.remark, self.conversation.latest = None, said
        self._quote(said)
        if self.origin is Origin.PERSON:
            # A "Sent." after the message tool does not displace what was sent.
            if not self.answered or len(said.text) > _REMARK_CHARS:
                self.conversation.answer, self.conversation.question = said, self.conversation.request
            self.answered, self.conversation.fate = True, RequestFate.ANSWERED

    def _quote(self, said: Said) -> None:
        self.conversation.recent.append(said)
        self.conversation.files.hear(said.text, said.place)
