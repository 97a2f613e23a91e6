"""One session as the Gateway stores it: its row, its transcript and the branches that it left behind."""

import asyncio
from dataclasses import dataclass, field

from keeper_core.demo.model import text_message
from keeper_core.demo.protocol import Json, RequestError, milliseconds, without_none
from keeper_core.transcript.messages import Message

Messages = list[Json]


@dataclass(eq=False)
class Run:
    """One turn. Its message is in the transcript only once it has `begun`."""

    id: str
    message: Json
    task: "asyncio.Task[str]" = field(init=False)
    begun: bool = False
    events: list[str] = field(default_factory=list)  # which the model is told in this turn alone


@dataclass
class Prepared:
    """The text that the keeper has left for a session's next compaction."""

    marker: str
    text: str
    dropped: list[float] = field(default_factory=list)


@dataclass(eq=False)
class StoredSession:
    key: str
    session_id: str
    default_model: str
    created_at: float
    updated_at: float
    model_override: str | None = None
    fields: Json = field(default_factory=dict)  # row fields that are simply kept, such as label
    tokens: int | None = None
    tokens_fresh: bool = False
    card: Json | None = None
    events: list[str] = field(default_factory=list)  # that wait for its next turn from a chat
    messages: Messages = field(default_factory=list)
    before_resets: Messages = field(default_factory=list)
    branches: list[Messages] = field(default_factory=list)
    ended: list[tuple[str, Messages]] = field(default_factory=list)  # each with its sessionId
    runs: list[Run] = field(default_factory=list)  # the running one, then those that wait
    interrupted: list[Run] = field(default_factory=list)
    subagents: list["StoredSession"] = field(default_factory=list)
    prepared: Prepared | None = None
    summary: str = ""  # which stands for the first `compacted_to` messages
    compacted_to: int = 0

    @property
    def context(self) -> Messages:
        """What its model is sent."""
        summary = [text_message("user", f"<summary>\n{self.summary}\n</summary>")] if self.summary else []
        return [*summary, *self.messages[self.compacted_to :]]

    @property
    def model(self) -> str:
        return self.model_override or self.default_model

    def row(self, window: int) -> Json:
        """The session's row as `sessions.describe` gives it: silent on whether a turn runs."""
        provider, _, model = self.model.partition("/")
        return {
            "key": self.key,
            "kind": "group" if ":group:" in self.key else "direct",
            "sessionId": self.session_id,
            "createdAt": milliseconds(self.created_at),
            "updatedAt": milliseconds(self.updated_at),
            "totalTokens": self.tokens,
            "totalTokensFresh": self.tokens_fresh,
            "contextTokens": window,
            "modelProvider": provider,
            "model": model,
            "modelOverrideSource": "user" if self.model_override else None,
            "hasActiveSubagentRun": any(child.runs for child in self.subagents),
            **without_none(**self.fields),
        }

    def append(self, message: Json, message_id: str, at: float) -> Json:
        place = {"id": message_id, "seq": len(self.messages) + 1, "recordTimestampMs": milliseconds(at)}
        stored = {
            **message,
            "timestamp": milliseconds(at),
            "__openclaw": message.get("__openclaw", {}) | place,
        }
        self.messages.append(stored)
        self.updated_at = at
        usage = Message(stored).usage
        if usage.prompt:
            self.tokens, self.tokens_fresh = usage.context or usage.prompt, True
        return stored

    def rewind(self, message_id: str, new_session_id: str) -> None:
        index = index_of(message_id, self.messages)
        if index_of(message_id, self.before_resets) is not None:  # it answers ok, and removes nothing
            self.ended.append((self.session_id, list(self.messages)))
            self.session_id = new_session_id
            return
        if index is None:
            raise RequestError(f"message entry not found: {message_id}")
        if not Message(self.messages[index]).is_user:
            raise RequestError(f"entry is not a user message: {message_id}")
        self._move_to(self.messages[:index], new_session_id)

    def switch_branch(self, leaf_id: str, new_session_id: str) -> None:
        branch = next((branch for branch in self.branches if Message(branch[-1]).id == leaf_id), None)
        if branch is None:
            raise RequestError(f"branch entry not found: {leaf_id}")
        self.branches.remove(branch)
        self._move_to(list(branch), new_session_id)

    def reset(self, row: Json, row_id: str, at: float, keep: int = 0) -> None:
        """Start afresh but for the last `keep` messages. The sessionId stays, and the same row ends and opens."""
        kept = [raw for raw in self.messages if not Message(raw).is_reset_row][-keep:] if keep else []
        self.before_resets += self.messages
        self.append(row, row_id, at)
        self.ended.append((self.session_id, self.messages))
        self.messages = [
            {**raw, "__openclaw": raw["__openclaw"] | {"seq": seq}} for seq, raw in enumerate(kept, 1)
        ]
        self.summary, self.compacted_to = "", 0
        self.branches, self.card, self.events = [], None, []
        self.append(row, row_id, at)
        self.tokens, self.tokens_fresh = 0, True
        self.fields.pop("goal", None)

    def _move_to(self, messages: Messages, new_session_id: str) -> None:
        self.ended.append((self.session_id, self.messages))
        if any(Message(message).is_user for message in self.messages):
            self.branches.append(self.messages)
        self.messages, self.session_id = messages, new_session_id
        self.tokens, self.tokens_fresh = None, False
        self.summary, self.compacted_to = "", 0


def index_of(message_id: str, messages: Messages) -> int | None:
    return next((index for index, raw in enumerate(messages) if Message(raw).id == message_id), None)
