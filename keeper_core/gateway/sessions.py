"""Sessions, and what goes on in them, as the Gateway describes them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from keeper_core.gateway.messages import Message

_ATTRIBUTES = {
    "sessionId": "session_id",
    "label": "label",
    "displayName": "display_name",
    "totalTokens": "tokens",
    "totalTokensFresh": "tokens_fresh",
    "contextTokens": "window",
    "hasActiveRun": "running",
    "hasActiveSubagentRun": "subagent_running",
    "modelProvider": "provider",
    "model": "model_name",
    "modelOverrideSource": "model_source",
    "thinkingLevel": "thinking",
    "fastMode": "fast",
}


@dataclass(frozen=True)
class Route:
    """The chat that a session's replies go to, as `send` wants it."""

    channel: str
    to: str
    account: str | None = None
    thread: str | None = None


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

    @classmethod
    def from_wire(cls, row: Mapping[str, Any]) -> "Session":
        return cls(row["key"]).updated(row)

    def updated(self, row: Mapping[str, Any]) -> "Session":
        """An omitted field is unchanged, and null clears it."""
        changes: dict[str, Any] = {
            name: getattr(Session, name) if row[field] is None else row[field]
            for field, name in _ATTRIBUTES.items()
            if field in row
        }
        if row.get("updatedAt"):
            changes["updated_at"] = row["updatedAt"] / 1000
        if "goal" in row:
            goal = row["goal"] or {}
            changes["goal"] = (
                f"{goal['objective']} ({goal.get('status', 'active')})" if "objective" in goal else ""
            )
        if (route := row.get("deliveryContext") or {}).get("channel") and route.get("to"):
            thread = str(route["threadId"]) if route.get("threadId") else None
            changes["route"] = Route(route["channel"], route["to"], route.get("accountId"), thread)
        return replace(self, **changes)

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
    def is_background(self) -> bool:
        return self.key.split(":", 2)[-1].startswith(("cron:", "subagent:", "hook:", "acp:"))


@dataclass(frozen=True)
class Task:
    """Work that a session started and that has not ended, such as a subagent."""

    kind: str
    title: str
    status: str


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
    row: Mapping[str, Any]
    message: Message | None = None
    session_id: str = ""
    deleted: bool = False
    settled: bool = False  # a turn or a cutover has ended, and the event's own figures may lag behind it

    @classmethod
    def from_wire(cls, event: str, payload: dict[str, Any]) -> "SessionEvent | None":
        if event not in ("sessions.changed", "session.message"):
            return None
        row = {**payload, **(payload.get("session") or {})}
        reason = payload.get("reason")
        message = payload.get("message") if event == "session.message" else None
        return cls(
            key=payload.get("sessionKey"),
            row=row,
            message=Message(message) if isinstance(message, dict) else None,
            session_id=row.get("sessionId") or "",
            deleted=reason in ("delete", "deleted") or row.get("archived") is True,
            settled=payload.get("phase") in ("end", "error")
            or reason in ("reset", "new", "rewind", "branch-switch", "compact", "patch", "abort"),
        )

    def apply(self, session: Session | None) -> Session:
        return (session or Session(self.key or "")).updated(self.row)
