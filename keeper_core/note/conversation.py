"""The words of a conversation that a note may quote, and how its last request stands."""

from collections.abc import Collection
from enum import Enum

from msgspec import Struct
from msgspec.structs import replace

from keeper_core.gateway.wire import Task

AGENT, TOOL = "you", "ran"


class RequestFate(Enum):
    UNANSWERED = "unanswered"
    UNFINISHED = "unfinished"
    BROKEN_OFF = "broken off"
    FAILED = "failed"
    ABORTED = "aborted"
    SILENT = "silent"
    ANSWERED = "answered"
    UNDER_WAY = "under way"  # as when a compaction falls inside its turn

    @property
    def is_settled(self) -> bool:
        return self in (RequestFate.SILENT, RequestFate.ANSWERED)

    @property
    def sentence(self) -> str:
        return {
            "unanswered": "The last request has NOT been answered.",
            "unfinished": "The last request has NO final answer: its turn stopped part-way, so some work may be done.",
            "broken off": "The last request is NOT finished: your reply broke off, perhaps after some of the work.",
            "failed": "The last request has NOT been answered: its turn failed, perhaps after some of the work.",
            "aborted": "The last request has NOT been answered: its turn was aborted, perhaps on purpose.",
            "silent": "The last request was handled without a visible reply.",
            "answered": "The last request was answered.",
            "under way": "You are still working on the last request, and the messages after this note go on with it.",
        }[self.value]


class Kind(Enum):
    REQUEST = "request"
    ANSWER = "answer"
    WORK = "remark"  # what the agent said between its tool calls
    STEP = "step"  # a tool call with its outcome
    OTHER = "other message"  # from another session, or outside a person's turn


class Quote(Struct, frozen=True, omit_defaults=True):
    """One message or step. Its text is masked, and cannot pose as the note's structure."""

    kind: Kind
    speaker: str
    text: str
    at: float = 0
    place: str = ""  # GENERATION:SEQ
    ids: tuple[str, ...] = ()  # of the rows that it comes from
    aside: str = ""
    is_cut: bool = False
    later: tuple[str, ...] = ()  # the places of later words on the same matter
    fate: RequestFate = RequestFate.ANSWERED  # of a request

    @property
    def generation(self) -> int:
        return int(self.place.partition(":")[0] or 0)

    @property
    def seq(self) -> int:
        return int(self.place.partition(":")[2] or 0)


class Conversation(Struct):
    """All that a note could quote.

    It is stored beside an archive, and outlasts those that are pruned: a new field needs a default.
    """

    said: list[Quote] = []  # oldest first
    files: dict[str, str] = {}  # what was last done to each path, oldest first
    processes: dict[str, Task] = {}  # the commands left in the background, by id
    sources: dict[
        str, tuple[str, ...]
    ] = {}  # for each of those paths and commands, the ids of its last call's rows
    has_guests: bool = False  # somebody other than the owner has spoken
    brief: Quote | None = None  # the agent's answer when the keeper asked for one
    goes_on: bool = False  # with a newer request, which stays in the context

    @property
    def request(self) -> Quote | None:
        """The last thing that a person said."""
        return next((said for said in reversed(self.said) if said.kind is Kind.REQUEST), None)

    @property
    def fate(self) -> RequestFate:
        return self.request.fate if self.request else RequestFate.UNANSWERED

    def leave_tail(self, generation: int, first_seq: int, *, is_running: bool) -> None:
        """Take out the newest messages, which a compaction keeps word for word."""
        request = self.request
        self.said = [said for said in self.said if (said.generation, said.seq) < (generation, first_seq)]
        self.goes_on = request is not self.request
        if request and is_running and not (self.goes_on or request.fate.is_settled):
            self.said[self.said.index(request)] = replace(request, fate=RequestFate.UNDER_WAY)

    def remove(self, ids: Collection[str]) -> None:
        """Take out these messages, and the files and background commands that they tell of."""

        def is_removed(rows: tuple[str, ...]) -> bool:
            return any(name in ids for name in rows)

        self.said = [said for said in self.said if not is_removed(said.ids)]
        self.files = {
            path: verb for path, verb in self.files.items() if not is_removed(self.sources.get(path, ()))
        }
        self.processes = {
            name: task for name, task in self.processes.items() if not is_removed(self.sources.get(name, ()))
        }
        self.sources = {
            name: rows for name, rows in self.sources.items() if name in self.files or name in self.processes
        }
