"""The words of a conversation that a note may quote, and how its last request stands."""

from collections import deque
from dataclasses import dataclass, field
from enum import Enum

from keeper_core.gateway.speech import (
    Ending,
)
from keeper_core.gateway.wire import Task
from keeper_core.note.files import FileLog

AGENT = "you"
_MAX_STEPS = 10
_ENOUGH_MESSAGES = 12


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


class Kind(Enum):
    REQUEST = "request"
    ANSWER = "answer"
    WORK = "working note"  # what the agent said between its tool calls
    OTHER = "other message"  # from another session, or outside a person's turn


@dataclass(frozen=True)
class Said:
    """One visible message. Places rise with time, across generations too."""

    speaker: str
    text: str
    at: float
    place: int = field(compare=False)
    aside: str = ""
    kind: Kind = field(default=Kind.OTHER, compare=False)


@dataclass(frozen=True)
class ToolUse:
    """One tool call, without its output."""

    call_id: str
    action: str
    result: str = "no result"


@dataclass
class Conversation:
    said: list[Said] = field(default_factory=list)  # oldest first
    request: Said | None = None  # the last thing that a person said
    fate: RequestFate = RequestFate.UNANSWERED
    answer: Said | None = None  # the last answer to a person, perhaps to an earlier request
    question: Said | None = None  # the request that `answer` is for
    latest: Said | None = None  # the agent's last words, which may answer a subagent or a scheduled job
    brief: Said | None = None  # the agent's answer when the keeper asked for one
    ends_mid_turn: bool = False  # nothing in the transcript closes the request's turn
    steps: deque[ToolUse] = field(default_factory=lambda: deque(maxlen=_MAX_STEPS))  # of the request's turn
    files: FileLog = field(default_factory=FileLog)
    processes: dict[str, Task | None] = field(default_factory=dict)  # by id; None once it has ended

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
    def requests(self) -> list[Said]:
        return [said for said in self.said if said.kind is Kind.REQUEST]

    def is_thin(self, wanted: int | None) -> bool:
        enough = _ENOUGH_MESSAGES if wanted is None else wanted
        return self.request is None or self.answer is None or len(self.said) < enough

    def after(self, earlier: "Conversation", wanted: int) -> "Conversation":
        """This conversation, filled up from the one before it. After an undo, the two overlap."""
        known = set(self.said)
        older = [said for said in earlier.said if said not in known][-2 * _ENOUGH_MESSAGES - wanted :]
        asked = self if self.request else earlier
        return Conversation(
            said=[*older, *self.said],
            request=asked.request,
            fate=asked.fate,
            answer=self.answer or earlier.answer,
            question=(self if self.answer else earlier).question,
            latest=self.latest or earlier.latest,
            brief=self.brief,
            ends_mid_turn=self.ends_mid_turn,
            steps=asked.steps,
            files=self.files.after(earlier.files),
            processes=earlier.processes | self.processes,
        )
