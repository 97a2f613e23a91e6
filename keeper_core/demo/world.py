"""All that one demo Gateway knows. Only the Gateway's own thread touches it."""

import hashlib
import random
import secrets
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from keeper_core.config import normal_key
from keeper_core.demo.model import Answer, Model, assistant_message, nested_call, tool_result
from keeper_core.demo.protocol import Json, RequestError, milliseconds
from keeper_core.demo.store import Run, StoredSession


@dataclass
class World:
    """The state of one demo Gateway.

    `agents` gives each agent's default model, and `models` each `provider/id`'s entry in the config.
    """

    home: Path
    model: Model
    agents: dict[str, str]
    models: dict[str, Json]
    clock: Callable[[], float] = time.time
    chance: random.Random = field(default_factory=random.Random)
    identity: str = field(default_factory=lambda: secrets.token_hex(32))
    sessions: dict[str, StoredSession] = field(default_factory=dict)
    runs: dict[str, Run] = field(default_factory=dict)
    config: Json = field(default_factory=dict)  # openclaw.json, but for its models
    memories: dict[str, str] = field(default_factory=dict)  # text by path
    cron_jobs: list[Json] = field(default_factory=list)
    prompt_report: Json | None = None  # of every session
    plans: list[Json] = field(default_factory=list)  # subscriptions, with their quota
    deliveries: dict[str, Json] = field(default_factory=dict)  # by idempotency key
    listeners: list[Callable[[str, Json], None]] = field(default_factory=list)

    @property
    def config_hash(self) -> str:
        return hashlib.sha256(repr(self.config).encode()).hexdigest()

    def new_id(self) -> str:
        return str(uuid.UUID(int=self.chance.getrandbits(128), version=4))

    def find(self, key: str) -> StoredSession | None:
        return self.sessions.get(_canonical(key))

    def existing(self, key: str) -> StoredSession:
        if session := self.find(key):
            return session
        raise RequestError(f"session not found: {key}")

    def find_or_create(self, key: str) -> StoredSession:
        key = _canonical(key)
        if key not in self.sessions:
            agent, now = key.split(":")[1], self.clock()
            if agent not in self.agents:
                raise RequestError(f'Unknown agent id "{agent}"')
            self.sessions[key] = StoredSession(key, self.new_id(), self.agents[agent], now, now)
        return self.sessions[key]

    def row(self, session: StoredSession) -> Json:
        return session.row(self.models[session.model]["contextWindow"])

    def live_row(self, session: StoredSession) -> Json:
        return {**self.row(session), "hasActiveRun": bool(session.runs)}

    def record(self, session: StoredSession, message: Json, at: float | None = None) -> Json:
        stored = session.append(message, self.new_id(), self.clock() if at is None else at)
        self._publish("session.message", session, message=stored)
        return stored

    def record_answer(self, session: StoredSession, answer: Answer, at: float | None = None) -> None:
        """The model's message, and the result of the tool that it called."""
        call_id = f"call{self.new_id()[:8]}"
        prices = self.models[session.model]["cost"]
        run = {"__openclaw": {"runId": session.runs[0].id}} if session.runs else {}
        self.record(session, assistant_message(answer, session.model, prices, call_id) | run, at)
        if answer.tool and answer.tool.name == "tool_call":
            self.record(session, nested_call(answer.tool, call_id), at)
        if answer.tool:
            self.record(session, tool_result(answer.tool, call_id), at)

    def changed(self, session: StoredSession, **why: str) -> None:
        self._publish("sessions.changed", session, **why)

    def emit(self, event: str, payload: Json) -> None:
        for listener in self.listeners:
            listener(event, payload)

    def _publish(self, event: str, session: StoredSession, **news: Any) -> None:
        if self.listeners:
            about = {"sessionKey": session.key, "ts": milliseconds(self.clock())}
            self.emit(event, {**about, **news, "session": self.live_row(session)})


def _canonical(key: str) -> str:
    key = normal_key(key)
    return key if key.startswith("agent:") else f"agent:main:{key}"
