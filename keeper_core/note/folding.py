"""Folding a transcript of any size into the words that a note may quote."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from keeper_core.gateway.markers import BRIEF_REQUEST
from keeper_core.gateway.messages import Message
from keeper_core.gateway.speech import (
    Ending,
    Origin,
    ending_of,
    is_built_in_command,
    is_injected,
    is_slash_command,
    origin_of,
    speaker_of,
    words_of,
)
from keeper_core.gateway.tools import ToolCall, calls_in, process_after, result_in, results_within
from keeper_core.note.conversation import AGENT, FATES, Conversation, Kind, RequestFate, Said, ToolUse
from keeper_core.note.quoting import bounded, harmless, shortened

_REMARK_CHARS = 300  # up to this long, words beside a tool call only announce it
_ANNOUNCEMENT = re.compile(
    r"(?:^|(?<=[.!?:] )|(?<=[。！]))(?:(?:now|first|next|ok|okay|good),? )?"
    r"(?:let me|let's|i'll|i will|i need to|i'm going to|now|让我|我来|我先|接下来)[^\n]*",
    re.I | re.M,
)
_FINDING_CHARS = 30  # less is only "Good." or "I see."
_HELD_CHARS, _AGED_CHARS = 1_000_000, 600


def fold(messages: Iterable[Message], *, age: int = 0) -> Conversation:
    """Reads once. `age` is how many generations back these lie."""
    reader = _Reader(Conversation(), place=-age * 2**40)
    for message in messages:
        reader.read(message)
    reader.settle_command(None)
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
    remark: Said | None = None  # quoted whole only if the turn ends on it
    findings: list[Said] = field(default_factory=list)  # of the open turn
    command: Message | None = None  # until the next message shows whether the agent got it
    wants_brief: bool = False
    held: int = 0  # characters in the messages that have not been aged
    aged: int = 0
    calls: dict[str, ToolCall] = field(default_factory=dict)

    @property
    def is_muted(self) -> bool:
        return self.origin is not None and self.origin.is_aside

    def read(self, message: Message) -> None:
        self.place += 1
        if message.is_imported:  # its words, if it has any, are in the transcript too
            self._read_calls(calls_in(message))
            for outcome in results_within(message):
                self._read_result(message, *outcome)
            return
        if self.origin is None and 0 < self.seq < message.seq - 1:
            # Older pages of history hide a heartbeat's prompt, and leave only a gap before its reply.
            self.origin = Origin.HEARTBEAT
        self.seq = message.seq
        if self.command and (message.is_user or message.is_assistant) and self.settle_command(message):
            return
        if is_slash_command(message):
            self.command = message
        elif result := result_in(message):
            self._read_result(message, *result)
        elif origin := origin_of(message):
            self._read_prompt(message, origin)
        elif message.is_assistant and is_injected(message) and ending_of(message) is Ending.FINISHED:
            self._read_injected(message)
        elif message.is_assistant:
            self._read_reply(message)

    def settle_command(self, following: Message | None) -> bool:
        """`/status` is no request, but a skill's command is. True if `following` is the Gateway's own reply."""
        command, self.command = self.command, None
        if command is None:
            return False
        is_reply = following is not None and following.is_assistant
        if following and is_reply and is_injected(following):
            return True
        if (is_reply or not is_built_in_command(command)) and (origin := origin_of(command)):
            self._read_prompt(command, origin)
            self.place += 1
        return False

    def end_turn(self) -> None:
        if self.remark:
            self.findings = [one for one in self.findings if one.place != self.remark.place]
        self._quote_findings()
        if self.remark:
            self._quote(self.remark)
        self.origin, self.remark, self.answered = None, None, False
        self.calls.clear()

    def _read_prompt(self, message: Message, origin: Origin) -> None:
        self.end_turn()
        self.origin = origin
        self.wants_brief = origin is Origin.KEEPER and message.text.endswith(BRIEF_REQUEST)
        if origin not in (Origin.PERSON, Origin.OTHER_SESSION):
            return
        kind = Kind.REQUEST if origin is Origin.PERSON else Kind.OTHER
        said = Said(speaker_of(message), words_of(message), message.at, self.place, kind=kind)
        self._quote(said)
        if self.origin is Origin.PERSON:
            self.conversation.request, self.conversation.fate = said, RequestFate.UNANSWERED
            self.conversation.steps.clear()

    def _read_result(self, message: Message, call_id: str, worked: bool) -> None:
        if (call := self.calls.pop(call_id, None)) is None:
            return
        steps, pending = self.conversation.steps, ToolUse(call.id, call.action)
        if pending in steps:
            steps[steps.index(pending)] = ToolUse(call.id, pending.action, "ran" if worked else "failed")
        if worked:
            self._took_effect(call, message)

    def _read_injected(self, message: Message) -> None:
        words, latest = words_of(message), self.conversation.latest
        sending = (call.sent_words.strip() for call in self.calls.values())
        # The Gateway also stores a copy of what it delivers.
        if words and words not in sending and not (latest and latest.text == words):
            self.conversation.latest = Said(AGENT, words, message.at, self.place, "posted outside a turn")
            self._quote(self.conversation.latest)

    def _read_calls(self, calls: list[ToolCall]) -> None:
        if self.origin is not Origin.HEARTBEAT:
            self.calls |= {call.id: call for call in calls}
        if self.origin is Origin.PERSON:
            self.conversation.steps.extend(ToolUse(call.id, call.action) for call in calls)

    def _read_reply(self, message: Message) -> None:
        ending, words = ending_of(message), words_of(message)
        self._read_calls(calls_in(message))
        if self.origin is Origin.PERSON:
            finished = self.answered and ending is Ending.FINISHED
            self.conversation.fate = RequestFate.ANSWERED if finished else FATES[ending]
        if words and self.wants_brief and ending is Ending.FINISHED:
            self.conversation.brief = Said(AGENT, words, message.at, self.place)
        elif words and not self.is_muted:
            said = Said(AGENT, words, message.at, self.place)
            if ending is Ending.FINISHED:
                self._answer(said)
            else:
                self._remark(said, "while working" if ending is Ending.CONTINUES else "cut off")
        if words and ending is Ending.FINISHED:  # after a silent reply, 2026.9 may ask the model again
            self.end_turn()

    def _took_effect(self, call: ToolCall, result: Message) -> None:
        for path, verb in call.files():
            self.conversation.files.touch(path, verb, self.place)
        if change := process_after(call, result):
            self.conversation.processes[change[0]] = change[1]
        if call.sent_words and not self.is_muted:
            aside = f"sent to {call.recipient}" if call.recipient else ""
            self._answer(Said(AGENT, call.sent_words.strip(), result.at, self.place, aside))

    def _remark(self, said: Said, aside: str) -> None:
        """What it found out is kept, and "let me look" is not."""
        found = said.text if len(said.text) > _REMARK_CHARS else _ANNOUNCEMENT.sub("", said.text).strip()
        if len(found) >= _FINDING_CHARS:
            self.findings.append(replace(said, text=found))
        # In a turn that the user interrupts, this is all the answer there is.
        self.remark = replace(said, aside=aside, kind=self._kind_of_answer)

    @property
    def _kind_of_answer(self) -> Kind:
        return Kind.ANSWER if self.origin is Origin.PERSON else Kind.OTHER

    def _quote_findings(self) -> None:
        if self.findings:
            text = "\n[…]\n".join(one.text for one in self.findings)
            self._quote(replace(self.findings[0], text=text, aside="while working", kind=Kind.WORK))
            self.findings = []

    def _answer(self, said: Said) -> None:
        said = replace(said, kind=self._kind_of_answer)
        self.remark, self.conversation.latest = None, said
        self._quote_findings()
        self._quote(said)
        if self.origin is Origin.PERSON:
            # A "Sent." after the message tool does not displace what was sent.
            if not self.answered or len(said.text) > _REMARK_CHARS:
                self.conversation.answer, self.conversation.question = said, self.conversation.request
            self.answered, self.conversation.fate = True, RequestFate.ANSWERED

    def _quote(self, said: Said) -> None:
        """Memory stays small, as the oldest messages are cut to what a note that full could show of them."""
        held = self.conversation.said
        held.append(said)
        self.conversation.files.hear(said.text, said.place)
        self.held += len(said.text)
        while self.held > _HELD_CHARS:
            old = held[self.aged]
            if len(old.text) > _AGED_CHARS:
                excerpt = shortened(harmless(bounded(old.text, _AGED_CHARS)), _AGED_CHARS)
                held[self.aged] = replace(old, text=excerpt)
            self.held, self.aged = self.held - len(old.text), self.aged + 1
