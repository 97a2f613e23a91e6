"""Sessions, and what goes on in them, as the Gateway describes them."""

import logging
from dataclasses import dataclass, replace

from msgspec import UNSET
from msgspec.structs import asdict

from keeper_core.base.errors import ReplyError
from keeper_core.gateway.messages import Message
from keeper_core.gateway.speech import Ending
from keeper_core.gateway.wire import Event, Json, Route, Row, Task, decode

_log = logging.getLogger(__name__)
_ENDINGS = {"killed": Ending.ABORTED, "failed": Ending.FAILED, "timeout": Ending.FAILED}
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

    def updated(self, row: Row) -> "Session":
        changes = {
            name: getattr(Session, name) if value is None else value
            for name, value in asdict(row).items()
            if value is not UNSET and name not in ("key", "updated_at", "goal", "delivery_context")
        }
        if row.updated_at:
            changes["updated_at"] = row.updated_at / 1000
        if (goal := row.goal) is not UNSET:
            changes["goal"] = f"{goal.objective} ({goal.status})" if goal and goal.objective else ""
        if (route := row.delivery_context) and route.channel and route.to:
            changes["route"] = route
        return replace(self, **changes)

    @property
    def failed_ending(self) -> Ending | None:
        """2026.9 stores no message for a turn that is aborted before its first word. Only the row says so."""
        return _ENDINGS.get(self.run_status, Ending.ABORTED if self.aborted_last_run else None)

    @property
    def title(self) -> str:
        return self.label or self.display_name or self.key.split(":", 2)[-1]

    @property
    def agent(self) -> str:
        return self.key.split(":")[1] if self.key.startswith("agent:") else "main"

    @property
    def model(self) -> str:
        return f"{self.provider}/{self.model_name}" if self.provider else self.model_name

    @property
    def is_group(self) -> bool:
        return not {"group", "channel", "room"}.isdisjoint([self.chat_type, *self.key.split(":")[2:-1]])

    @property
    def is_background(self) -> bool:
        return self.key.split(":", 2)[-1].startswith(("cron:", "subagent:", "hook:", "acp:"))


@dataclass(frozen=True)
class Status:
    """A session at one moment, with all that could make it busy."""

    session: Session
    newest: Message | None
    queued: tuple[Message, ...]
    interrupted: tuple[Message, ...]  # accepted, but ended before they reached the transcript
    tasks: tuple[Task, ...]
    shown_id: str = ""  # the newest message that the history does not hide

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
        fast = {None: "unset", True: "on", False: "off"}.get(self.fast, self.fast)  # type: ignore[arg-type]
        return f"model {self.model or 'default'}, thinking {self.thinking or 'unset'}, fast {fast}"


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
    def from_wire(cls, name: str, payload: Json) -> "SessionEvent":
        """An event that cannot be read still says that its session, or the list, must be read again."""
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
