"""Sessions, and what goes on in them, as the Gateway describes them."""

import logging
import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace

from msgspec import UNSET
from msgspec.structs import asdict

from keeper_core.base.errors import ReplyError
from keeper_core.gateway.scope import global_agent, global_key
from keeper_core.gateway.wire import Event, Json, Route, Row, Task, decode
from keeper_core.transcript.messages import Message
from keeper_core.transcript.speech import Ending

_log = logging.getLogger(__name__)
_ENDINGS = {"killed": Ending.ABORTED, "failed": Ending.FAILED, "timeout": Ending.FAILED}
_CONVERTED = (
    "key",
    "updated_at",
    "created_at",
    "started_at",
    "goal",
    "delivery_context",
    "agent_runtime",
    "tool_overrides",
)
_NO_QUOTA = re.compile(r"quota|usage limit|rate.limit|billing|credit", re.I)
_OWN_RUNTIMES = ("", "auto", "openclaw", "pi")
_SETTLING = ("reset", "new", "rewind", "branch-switch", "compact", "patch", "abort")


@dataclass(frozen=True)
class Session:
    """One row of the session list. `thinking` and `fast` are None while unset."""

    key: str
    session_id: str = ""
    label: str = ""
    display_name: str = ""
    tokens: int | None = None
    tokens_fresh: bool = False
    window: int | None = None
    running: bool = False
    subagent_running: bool = False
    provider: str = ""
    model_name: str = ""
    model_source: str | None = None  # "user" or "auto"; 2026.7 never says
    thinking: str | None = None
    fast: bool | str | None = None
    updated_at: float = 0
    goal: str = ""
    route: Route | None = None
    run_status: str = ""
    aborted_last_run: bool = False
    archived: bool = False
    chat_type: str = ""
    last_error: str = field(default="", repr=False)
    runtime: str = ""
    started_at: float = 0  # of its latest turn
    created_at: float = 0
    is_fork: bool = False  # it began with copies of another session's messages
    parent: str = ""  # the session that spawned it
    permission_mode: str = "full"
    has_tool_overrides: bool = False

    def updated(self, row: Row) -> "Session":
        changes = {
            name: getattr(Session, name) if value is None else value
            for name, value in asdict(row).items()
            if value is not UNSET and name not in _CONVERTED
        }
        if row.updated_at:
            changes["updated_at"] = row.updated_at / 1000
        if row.created_at:
            changes["created_at"] = row.created_at / 1000
        if row.started_at:
            changes["started_at"] = row.started_at / 1000
        if row.agent_runtime:
            changes["runtime"] = row.agent_runtime.id
        if row.tool_overrides is not UNSET:
            changes["has_tool_overrides"] = bool(row.tool_overrides)
        if (goal := row.goal) is not UNSET:
            changes["goal"] = f"{goal.objective} ({goal.status})" if goal and goal.objective else ""
        route = row.delivery_context
        if route and route.channel and route.to:
            changes["route"] = route
        return replace(self, **changes)

    @property
    def failed_ending(self) -> Ending | None:
        """How its last turn ended, if badly.

        2026.9 stores no message for a turn that is aborted before its first word. Only the row says so.
        """
        return _ENDINGS.get(self.run_status, Ending.ABORTED if self.aborted_last_run else None)

    @property
    def has_overflowed(self) -> bool:
        """Whether its last turn was too large for the provider. 2026.7 never names that cause."""
        return self.failed_ending is Ending.FAILED and self.last_error.startswith("Context overflow")

    @property
    def is_out_of_quota(self) -> bool:
        """Whether its last turn failed as the provider's quota or credit was used up."""
        return self.failed_ending is Ending.FAILED and bool(_NO_QUOTA.search(self.last_error))

    @property
    def runs_in_cli(self) -> bool:
        """Whether a CLI such as Claude's takes its turns. 2026.7 names the program as the provider."""
        return self.runtime.endswith("-cli") or self.provider.endswith("-cli")

    @property
    def has_own_thread(self) -> bool:
        """Whether another program holds its context, so that OpenClaw's transcript is only a copy."""
        return self.runs_in_cli or self.runtime not in _OWN_RUNTIMES

    @property
    def runs_in_harness(self) -> bool:
        """Whether Codex, or another plugin's runtime, holds its thread.

        A rewind leaves that thread whole. OpenClaw starts a new one, from a shortened history, whenever a
        turn has other tools than the last: as a heartbeat has, or a turn from another channel.
        """
        return self.has_own_thread and not self.runs_in_cli

    @property
    def can_be_held(self) -> bool:
        """Whether the companion is shown its messages, and a note that passes them reaches the next turn whole."""
        return self.permission_mode == "full" and not (self.has_tool_overrides or self.runs_in_harness)

    def can_undo(self, *, by_rewind: bool) -> bool:
        """Whether such a rollover can be undone. Another program would go on with an empty context."""
        return by_rewind and not self.has_own_thread

    @property
    def name(self) -> str:
        """The key without its agent."""
        return self.key.split(":", 2)[-1] if self.key.startswith("agent:") else self.key

    @property
    def title(self) -> str:
        return self.label or self.display_name or self.name

    @property
    def job(self) -> str:
        """The name of the scheduled job that runs in it, if one does."""
        if not self.name.startswith("cron:"):
            return ""
        return self.label.partition(": ")[2] or self.label

    @property
    def channel(self) -> str:
        """The chat service that its key names, else the one that it last answered in."""
        first, *rest = self.name.split(":")
        if not {"group", "channel", "direct", "dm"}.isdisjoint(rest[:-1]):
            return first
        return self.route.channel if self.route else ""

    @property
    def agent(self) -> str:
        return self.key.split(":")[1] if self.key.startswith("agent:") else global_agent(self.key) or "main"

    @property
    def model(self) -> str:
        return f"{self.provider}/{self.model_name}" if self.provider else self.model_name

    @property
    def is_group(self) -> bool:
        return not {"group", "channel", "room"}.isdisjoint([self.chat_type, *self.key.split(":")[2:-1]])

    @property
    def is_background(self) -> bool:
        return self.name.startswith(("cron:", "subagent:", "hook:", "acp:")) or self.name.endswith(
            ":heartbeat"
        )


@dataclass(frozen=True)
class Status:
    """A session at one moment, with all that could make it busy."""

    session: Session
    newest: Message | None
    queued: tuple[Message, ...]
    interrupted: tuple[Message, ...]  # accepted, but ended before they reached the transcript
    tasks: tuple[Task, ...]
    shown_id: str = ""  # the newest message that the history does not hide
    at: float = 0  # on the Gateway's clock

    @property
    def newest_id(self) -> str:
        return self.newest.id if self.newest else ""


@dataclass(frozen=True)
class Settings:
    """What the user chose for a session. None is unset, and a model that OpenClaw fell back to is no choice."""

    model: str | None = None
    thinking: str | None = None
    fast: bool | str | None = None

    def __str__(self) -> str:
        chosen = [f"model {self.model}" if self.model else "the agent's default model"]
        if self.thinking:
            chosen.append(f"thinking {self.thinking}")
        if self.fast is not None:
            chosen.append(
                f"fast mode {self.fast if isinstance(self.fast, str) else ('off', 'on')[self.fast]}"
            )
        return ", ".join(chosen)


@dataclass(frozen=True)
class CardStep:
    step: str
    status: str


@dataclass(frozen=True)
class ProgressCard:
    markdown: str = ""
    steps: tuple[CardStep, ...] = ()


@dataclass(frozen=True)
class SessionEvent:
    """News of one session; with no key, of the whole list. Use `apply` to bring a row up to date."""

    key: str | None
    row: Row
    message: Message | None = None
    deleted: bool = False
    settled: bool = False  # a turn or a cutover has ended, and the event's own figures may lag behind it

    @classmethod
    def from_wire(cls, name: str, payload: Json, global_agents: Collection[str] = ()) -> "SessionEvent":
        """An event that cannot be read still says that its session, or the list, must be read again."""
        payload = _with_own_key(payload, global_agents)
        try:
            event = decode(Event, payload, name)
            row = decode(Row, {**payload, **(event.session or {}), "key": event.session_key or ""}, name)
        except ReplyError as error:
            _log.warning("%s", error)
            key = payload.get("sessionKey")
            return cls(key if isinstance(key, str) else None, Row(""), settled=True)
        deleted = event.reason in ("delete", "deleted") or row.archived is True
        settled = event.phase in ("end", "error") or event.reason in _SETTLING
        return cls(event.session_key, row, event.message, deleted, settled)

    def apply(self, session: Session | None) -> Session:
        return (session or Session(self.key or "")).updated(self.row)


def _with_own_key(event: Json, global_agents: Collection[str]) -> Json:
    """Put an event under the key that the list has: a job's for each of its runs, and a global session's own."""
    match str(event.get("sessionKey")).split(":"):
        case ["agent", agent, "cron", job, "run", _]:
            is_pruned = event.get("reason") in ("delete", "deleted")
            return {**event, "sessionKey": None if is_pruned else f"agent:{agent}:cron:{job}"}
        case ["global"]:
            return {**event, "sessionKey": global_key(event.get("agentId"))}
        case ["agent", agent, "global"] if agent in global_agents:
            return {**event, "sessionKey": global_key(agent)}
    return event
