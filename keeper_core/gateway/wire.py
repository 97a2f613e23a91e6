"""The shapes of the Gateway's replies and events. A field has a default only where its absence is harmless."""

from datetime import datetime
from typing import Any, TypeAlias, TypeVar

import msgspec
from msgspec import UNSET, UnsetType, field

from keeper_core.base.errors import ReplyError
from keeper_core.transcript.messages import Message

T = TypeVar("T")
Json = dict[str, Any]
Maybe: TypeAlias = T | UnsetType | None  # in a row, an omitted field is unchanged and null clears it


class Wire(msgspec.Struct, rename="camel", frozen=True):
    pass


def decode(kind: type[T], payload: object, source: str) -> T:
    """The error names the field and its place, and never quotes a value."""
    try:
        return msgspec.convert(payload, kind, dec_hook=_checked_message)
    except msgspec.ValidationError as error:
        raise ReplyError(source, str(error)) from None


class _Position(Wire, frozen=True):
    id: str = ""
    seq: int = 0


class _MessageShape(Wire, frozen=True):
    role: str
    position: _Position | None = field(name="__openclaw", default=None)
    usage: Json | None = None


def _checked_message(_: type, raw: Any) -> Message:
    """A message keeps the Gateway's own JSON, since that is what gets archived."""
    msgspec.convert(raw, _MessageShape)
    return Message(raw)


class Identity(Wire, frozen=True):
    device_id: str


class Goal(Wire, frozen=True):
    objective: str = ""
    status: str = "active"


class Route(Wire, frozen=True):
    """The chat that a session's replies go to."""

    channel: str = ""
    to: str = ""
    account_id: str | None = None
    thread_id: str | int | None = None


class Runtime(Wire, frozen=True):
    id: str = ""


class Row(Wire, frozen=True):
    key: str
    session_id: Maybe[str] = UNSET
    label: Maybe[str] = UNSET
    display_name: Maybe[str] = UNSET
    tokens: Maybe[int] = field(name="totalTokens", default=UNSET)
    tokens_fresh: Maybe[bool] = field(name="totalTokensFresh", default=UNSET)
    window: Maybe[int] = field(name="contextTokens", default=UNSET)
    running: Maybe[bool] = field(name="hasActiveRun", default=UNSET)
    subagent_running: Maybe[bool] = field(name="hasActiveSubagentRun", default=UNSET)
    run_status: Maybe[str] = field(name="status", default=UNSET)
    chat_type: Maybe[str] = UNSET
    aborted_last_run: Maybe[bool] = UNSET
    provider: Maybe[str] = field(name="modelProvider", default=UNSET)
    model_name: Maybe[str] = field(name="model", default=UNSET)
    model_source: Maybe[str] = field(name="modelOverrideSource", default=UNSET)
    thinking: Maybe[str] = field(name="thinkingLevel", default=UNSET)
    fast: Maybe[bool | str] = field(name="fastMode", default=UNSET)
    archived: Maybe[bool] = UNSET
    last_error: Maybe[str] = field(name="lastRunError", default=UNSET)
    permission_mode: Maybe[str] = UNSET
    tool_overrides: Maybe[Json] = UNSET
    agent_runtime: Runtime | None = None
    is_fork: Maybe[bool] = field(name="forkedFromParent", default=UNSET)
    parent: Maybe[str] = field(name="spawnedBy", default=UNSET)
    created_at: float | None = None
    started_at: float | None = None
    updated_at: float | None = None
    goal: Maybe[Goal] = UNSET
    delivery_context: Route | None = None


class Described(Wire, frozen=True):
    session: Row | None


class Listing(Wire, frozen=True):
    sessions: list[Json]  # decoded one by one, so that a bad row spoils no other
    has_more: bool = False
    next_offset: int | None = None


class Event(Wire, frozen=True):
    session_key: str | None = None
    session: Json | None = None
    reason: str | None = None
    phase: str | None = None
    message: Message | None = None


class Tail(Wire, frozen=True):
    messages: list[Message]


class _SessionInfo(Wire, frozen=True):
    has_active_run: bool


class _PendingInput(Wire, frozen=True):
    state: str
    message: Message


class _PendingInputs(Wire, frozen=True):
    items: list[_PendingInput]


class Page(Wire, frozen=True):
    """Displayed messages, oldest first. Heartbeats and silent replies count in `total` but are left out."""

    rows: list[Message] = field(name="messages")
    session_info: _SessionInfo
    total_messages: int = 0
    has_more: bool = False
    next_offset: int | None = None
    pending_inputs: _PendingInputs | None = None

    @property
    def messages(self) -> list[Message]:
        """Its messages, without those imported from a CLI's own thread, which are not in the transcript."""
        return [row for row in self.rows if not row.is_imported]

    @property
    def total(self) -> int:
        return max(0, self.total_messages - sum(row.is_imported for row in self.rows))

    @property
    def older_at(self) -> int | None:
        """The offset of the page before this one."""
        return self.next_offset if self.has_more else None

    def inputs(self, state: str) -> tuple[Message, ...]:
        items = self.pending_inputs.items if self.pending_inputs else []
        return tuple(item.message for item in items if item.state == state)


class OneMessage(Wire, frozen=True):
    message: Message | None = None


class Task(Wire, frozen=True):
    """Work that a session started and that has not ended, such as a subagent."""

    kind: str = "task"
    title: str = ""
    status: str = "running"
    source_id: str | None = None
    created_at: float | None = None

    @property
    def is_process(self) -> bool:
        """A command in the background, such as a dev server. It outlives every cutover, so it delays none."""
        return self.kind == "exec"

    @property
    def began(self) -> float:
        return (self.created_at or 0) / 1000


class Tasks(Wire, frozen=True):
    tasks: tuple[Task, ...]


class Branch(Wire, frozen=True):
    """Its leaf is its last message, or an entry after that which no call shows."""

    leaf_entry_id: str
    active: bool
    updated_at: datetime | None = None


class Branches(Wire, frozen=True):
    branches: list[Branch]


class _Side(Wire, frozen=True):
    session_id: str = ""


class _Compaction(Wire, frozen=True):
    pre_compaction: _Side = _Side()
    post_compaction: _Side = _Side()

    @property
    def moved(self) -> bool:
        return self.pre_compaction != self.post_compaction


class Compactions(Wire, frozen=True):
    checkpoints: tuple[_Compaction, ...] = ()


class _StoredEntry(Wire, frozen=True):
    session_id: str = ""
    model_override: str | None = None
    model_override_source: str | None = None


class Changed(Wire, frozen=True):
    entry: _StoredEntry = _StoredEntry()


class Started(Wire, frozen=True):
    run_id: str


class Awaited(Wire, frozen=True):
    status: str


class _CardStep(Wire, frozen=True):
    step: str
    status: str


class _Card(Wire, frozen=True):
    markdown: str | None = None
    steps: list[_CardStep] | None = None


class Carded(Wire, frozen=True):
    card: _Card | None = None


def without_blanks(**params: object) -> Json:
    return {name: value for name, value in params.items() if value}
