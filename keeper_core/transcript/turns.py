"""Rows grouped into turns. A turn is a prompt, and all that the agent does about it."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

from keeper_core.transcript.markers import marker_of
from keeper_core.transcript.messages import Message
from keeper_core.transcript.speech import (
    GUEST,
    JOB_PROMPTS,
    TASK_OPENING,
    Cause,
    Ending,
    cause_of,
    command_in,
    ending_of,
    is_all_is_well,
    is_from_codex,
    is_injected,
    is_keepers_notice,
    is_mirror,
    is_prompt,
    is_restart_prompt,
    speaker_of,
    words_of,
)
from keeper_core.transcript.tools import ToolCall, tool_calls
from keeper_core.transcript.usage import Usage

_BUILT_IN_COMMAND = re.compile(
    r"status|help|commands|whoami|context|usage|models?|think(?:ing)?|fast|verbose|reasoning|elevated|queue"
    r"|compact|stop|new|reset|keeper"
)
_MOST_POSTS = 100
_UNDER_WAY = (Ending.NO_REPLY_YET, Ending.CONTINUES)


class Part(Enum):
    """The part that some of the agent's words play in their turn."""

    ANSWER = auto()
    COMMENTARY = auto()  # said while working, or cut off
    POSTED = auto()  # put in its name by the Gateway


class Speech(NamedTuple):
    """Words of the agent. `recipient` is set where they went to another chat than the session's own."""

    text: str
    part: Part
    row: Message
    recipient: str = ""


class Billed(NamedTuple):
    """One model call. The last of those that a row records has that row's id."""

    id: str
    at: float
    model: str
    usage: Usage
    seconds: float

    @classmethod
    def of(cls, row: Message, usage: Usage) -> "Billed":
        name = row.id or f"{row.at}:{usage.uncached}:{usage.cached}:{usage.output}"
        return cls(name, row.at, row.model, usage, max(0, row.at - row.sent_at))


class TurnBill(NamedTuple):
    """The little that the ledger needs of a turn."""

    cause: Cause
    marker: str
    is_reset: bool
    calls: list[Billed]
    tasked_at: float  # when it gave a subagent its task, if it did
    is_job: bool
    compactions: list[tuple[float, str]]  # the time and id of each


@dataclass
class Turn:
    """One turn. What its rows mean is worked out when it is first asked for, as few callers need it all."""

    cause: Cause = Cause.UNKNOWN
    prompt: Message | None = None
    rows: list[Message] = field(default_factory=list)  # the prompt too
    ending: Ending = Ending.NO_REPLY_YET
    last_seq: int = 0
    run_id: str = ""
    has_spoken: bool = False  # the agent has ended it with words

    @property
    def is_under_way(self) -> bool:
        """Whether the transcript shows no end of it."""
        return self.cause is not Cause.UNKNOWN and self.ending in _UNDER_WAY and not self.is_command

    @property
    def is_command(self) -> bool:
        """Whether it is a slash command that the Gateway answered itself. A skill's command is a request."""
        name = command_in(self.prompt) if self.prompt and self.ending is Ending.NO_REPLY_YET else ""
        return bool(name and (_BUILT_IN_COMMAND.fullmatch(name) or any(map(is_injected, self.rows))))

    @property
    def is_request(self) -> bool:
        """Whether a person asked the agent for it."""
        return self.cause is Cause.PERSON and not self.is_command

    @property
    def is_aside(self) -> bool:
        """Whether it is no part of the conversation: the keeper's turn, a command, a silent heartbeat."""
        return (
            self.cause is Cause.KEEPER
            or self.is_command
            or (self.cause is Cause.HEARTBEAT and not self.answer)
        )

    @property
    def words(self) -> str:
        """What a person or another session said. OpenClaw's own prompts are nobody's words."""
        return (
            words_of(self.prompt) if self.prompt and self.cause in (Cause.PERSON, Cause.OTHER_SESSION) else ""
        )

    @property
    def speaker(self) -> str:
        return speaker_of(self.prompt) if self.prompt else ""

    @property
    def is_guests(self) -> bool:
        """Whether somebody other than the owner began it."""
        return self.cause is Cause.PERSON and self.speaker.startswith(GUEST)

    @property
    def marker(self) -> str:
        """The marker of the handover note that began it, if one did."""
        return (self.prompt and marker_of(self.prompt)) or ""

    @property
    def answer(self) -> Speech | None:
        return next((speech for speech in reversed(self.speech) if speech.part is Part.ANSWER), None)

    @cached_property
    def tool_calls(self) -> list[ToolCall]:
        """The calls that did the work. A script that called other tools gives way to those calls."""
        parents = {call.parent_id for call in self._all_calls}
        return [call for call in self._all_calls if call.id not in parents or not call.id]

    @cached_property
    def recall_rows(self) -> list[Message]:
        """The rows that hold what the keeper's own recall gave back."""
        parents = {call.parent_id for call in self._all_calls if call.is_recall} - {""}
        asking = (call for call in self._all_calls if call.is_recall or call.id in parents)
        return [call.result.row for call in asking if call.result]

    @cached_property
    def _all_calls(self) -> list[ToolCall]:
        return tool_calls(self.rows)

    @cached_property
    def speech(self) -> list[Speech]:
        """All that the agent said, in order and each thing once."""
        sent: dict[int, list[Speech]] = {}
        for call in self.tool_calls:
            words = call.sent_words.strip()
            if words and call.worked:
                sent.setdefault(id(call.row), []).append(Speech(words, Part.ANSWER, call.row, call.recipient))
        said: list[Speech] = []
        texts: set[str] = set()
        last_reply = next((row for row in reversed(self.rows) if _is_reply(row) and words_of(row)), None)
        for row in self.rows:
            is_own = row.is_assistant and not (row.is_imported or is_prompt(row) or is_keepers_notice(row))
            words = words_of(row) if is_own else ""
            if words and not (self.cause is Cause.HEARTBEAT and is_all_is_well(words)):
                is_final = row is last_reply and self.ending is ending_of(row) is Ending.FINISHED
                if _is_reply(row):
                    said.append(Speech(words, Part.ANSWER if is_final else Part.COMMENTARY, row))
                elif words not in texts:
                    is_answer = is_mirror(row) and self.cause is not Cause.UNKNOWN
                    said.append(Speech(words, Part.ANSWER if is_answer else Part.POSTED, row))
                texts.add(words)
            by_tool = sent.get(id(row), [])
            said += by_tool
            texts.update(speech.text for speech in by_tool)
        return said

    @cached_property
    def model_calls(self) -> list[Billed]:
        """Each request to the provider. Codex bills a whole turn on its last row, which is split here."""
        replies = [(row, row.usage) for row in self.rows if _is_reply(row) and not is_injected(row)]
        if self.sums_usage and replies:
            rounds = 1 + sum(row.uses_tools for row, _ in replies)
            return [call for row, usage in replies if usage.prompt for call in _split(row, usage, rounds)]
        return [
            Billed.of(row, usage)
            for row, usage in replies
            if any(usage) or (row.model and ending_of(row) not in (Ending.FAILED, Ending.ABORTED))
        ]

    @property
    def sums_usage(self) -> bool:
        """Whether one row holds the usage of all its model calls, as on Codex."""
        last = next((row for row in reversed(self.rows) if _is_reply(row)), None)
        if last is None or is_from_codex(last):
            return last is not None
        usage = last.usage
        if usage.context or not usage.prompt:
            return usage.prompt > usage.context
        first = next(row for row in self.rows if _is_reply(row))
        return ending_of(first) is Ending.CONTINUES and not first.usage.prompt

    @property
    def context_tokens(self) -> int | None:
        """The size of its last prompt. 0 if the context was cleared or compacted since; None if nothing tells."""
        for row in reversed(self.rows):
            if row.is_compaction_row or row.is_reset_row:
                return 0
            if _is_reply(row) and row.usage.prompt:
                return next(call.usage.prompt for call in reversed(self.model_calls) if call.usage.prompt)
        return None

    @property
    def bill(self) -> TurnBill:
        tasked_at = (
            self.rows[0].at
            if self.cause is Cause.OTHER_SESSION and self.words.startswith(TASK_OPENING)
            else 0
        )
        is_job = self.cause is Cause.GATEWAY and words_of(self.prompt or self.rows[0]).startswith(JOB_PROMPTS)
        compactions = [(row.at, row.id) for row in self.rows if row.is_compaction_row]
        return TurnBill(
            self.cause,
            self.marker,
            self.rows[0].is_reset_row,
            self.model_calls,
            tasked_at,
            is_job,
            compactions,
        )

    def with_their_calls(self, ids: Collection[str]) -> set[str]:
        """Those of `ids` that are its rows', and the other rows of the same tool calls, which repeat them."""
        found = {row.id for row in self.rows if row.id in ids}
        if not found:
            return found
        calls = [call for call in self._all_calls if found.intersection(call.row_ids)]
        scripts = {call.parent_id for call in calls} - {""}
        made_by = {call.id for call in calls}
        calls += [call for call in self._all_calls if call.id in scripts or call.parent_id in made_by]
        return found.union(*(call.row_ids for call in calls))

    def without_rows(self) -> "Turn":
        """Just enough of it for `turns` to go on from."""
        return replace(self, rows=[])


def turns(rows: Iterable[Message], after: Turn | None = None) -> Iterator[Turn]:
    """Group rows, oldest first, holding one turn at a time. The first may go on with `after`."""
    turn = after.without_rows() if after else Turn()
    number = turn.last_seq
    for row in rows:
        row.number = number = row.seq or number + (not row.is_imported)
        if cause := _begins(row, turn):
            if turn.rows:
                yield turn
            turn = Turn(cause, row if is_prompt(row) else None, last_seq=turn.last_seq)
        turn.rows.append(row)
        turn.last_seq = row.seq or turn.last_seq
        if _is_reply(row):
            turn.ending, turn.run_id = ending_of(row), row.run_id
            turn.has_spoken = turn.ending is Ending.FINISHED and bool(words_of(row))
        elif (
            is_mirror(row)
            and turn.ending is Ending.NO_REPLY_YET
            and not (turn.is_command or is_keepers_notice(row))
        ):
            turn.ending, turn.has_spoken = Ending.FINISHED, True
    if turn.rows:
        yield turn


def _begins(row: Message, turn: Turn) -> Cause | None:
    """The cause of the turn that `row` begins. None if it belongs to `turn`."""
    if row.is_reset_row:
        return Cause.UNKNOWN
    if cause := cause_of(row):
        resumes = cause is Cause.GATEWAY and turn.ending is not Ending.FINISHED and is_restart_prompt(row)
        return None if resumes and turn.prompt else cause
    if not row.is_assistant or row.is_imported:
        return None
    is_over = turn.ending not in _UNDER_WAY
    if not _is_reply(row):
        if len(turn.rows) >= _MOST_POSTS and all(map(is_injected, turn.rows[-_MOST_POSTS:])):
            return Cause.UNKNOWN  # or a job's posts would be one turn, and all in memory at once
        if not is_over or (is_mirror(row) and turn.cause is Cause.PERSON and not turn.has_spoken):
            return None
        is_copy = words_of(row) in (speech.text for speech in replace(turn).speech)
        return None if is_copy else Cause.UNKNOWN
    # Pages of history hide a heartbeat's prompt and silent replies, and leave only a gap in the numbers.
    hidden = row.seq - turn.last_seq - 1 if row.seq and turn.last_seq else 0
    is_other_run = bool(row.run_id and turn.run_id and row.run_id != turn.run_id)
    has_paused = is_over or turn.cause is Cause.UNKNOWN or turn.is_command
    if row.meta.get("turnBoundary") or hidden > 1 or (hidden > 0 and (has_paused or is_other_run)):
        return Cause.HEARTBEAT
    return Cause.UNKNOWN if is_over and is_other_run else None


def _is_reply(row: Message) -> bool:
    """Whether the model said it. The Gateway also stores the start of a reply that was aborted."""
    if not row.is_assistant or row.is_imported or is_prompt(row):
        return False
    return not is_injected(row) or ending_of(row) is not Ending.FINISHED


def _split(row: Message, usage: Usage, rounds: int) -> Iterator[Billed]:
    """The calls behind a summed usage. Without the context's size, there was one for each round of tools."""
    whole = Billed.of(row, usage)
    *earlier, last = usage.divided(usage.context or -(-usage.prompt // rounds))
    yield from (
        whole._replace(id=f"{whole.id}#{number}", usage=part) for number, part in enumerate(earlier, 1)
    )
    yield whole._replace(usage=last)
