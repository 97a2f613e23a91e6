"""What the keeper asks of a Gateway. Reads are retried; anything that changes something is sent once."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import asdict
from typing import Any

from keeper_core.base.errors import BusyError, KeeperError, RefusedError
from keeper_core.config import Config
from keeper_core.gateway.connection import Connection, Frame
from keeper_core.gateway.discovery import discover
from keeper_core.gateway.handshake import ALL_SCOPES, READ_SCOPES, Hello
from keeper_core.gateway.identity import Device, key_path
from keeper_core.gateway.messages import Message, Usage
from keeper_core.gateway.sessions import (
    CardStep,
    ProgressCard,
    Route,
    Session,
    SessionEvent,
    Settings,
    Status,
    Task,
)
from keeper_core.gateway.setup import Setup

STILL_ACTIVE = "still_active"  # the code of a reset that tried to abort a turn, and then gave up
_ROWS_PER_PAGE = 1000
_SETTING_FIELDS = {"model": "model", "thinking": "thinkingLevel", "fast": "fastMode"}


class Gateway:
    def __init__(self, connection: Connection, *, same_machine: bool | None = None) -> None:
        self.connection = connection
        self._same_machine = same_machine

    @classmethod
    def from_config(cls, config: Config, *, read_only: bool = False) -> "Gateway":
        """Finds the Gateway and loads the device key. The first request connects."""
        endpoint, table = discover(config), config.file.gateway
        device = Device.kept_in(key_path(config.state_dir, read_only=read_only))
        connection = Connection(
            endpoint, device, READ_SCOPES if read_only else ALL_SCOPES, table.timeout_seconds
        )
        return cls(connection, same_machine=table.same_machine)

    @property
    def hello(self) -> Hello:
        assert self.connection.hello is not None, "no request has been made yet"
        return self.connection.hello

    @property
    def can_rewind(self) -> bool:
        return "sessions.rewind" in self.hello.methods

    @property
    def events_are_complete(self) -> bool:
        """2026.7's last event of a turn still says that it runs, and has the old token count."""
        return self.can_rewind

    @property
    def is_on_this_machine(self) -> bool:
        """Loopback alone does not tell: it may be an SSH tunnel or a container."""
        if self._same_machine is not None:
            return self._same_machine
        return self.connection.endpoint.is_loopback and self.hello.shares_hostname

    async def _read(self, method: str, **params: Any) -> Any:
        return await self.connection.read(method, params)

    async def _change(self, method: str, **params: Any) -> Any:
        return await self.connection.request(method, params)

    # Watching

    async def setup(self) -> Setup:
        config, agents = await asyncio.gather(self._read("config.get"), self._read("agents.list"))
        return Setup.from_wire(config.get("config") or {}, agents["agents"], self.hello.methods)

    async def sessions(self) -> list[Session]:
        found: dict[str, Session] = {}
        offset = 0
        while True:
            page = await self._read("sessions.list", limit=_ROWS_PER_PAGE, offset=offset)
            found |= {row["key"]: Session.from_wire(row) for row in page["sessions"]}
            if not page.get("hasMore") or page["nextOffset"] <= offset:
                return list(found.values())
            # Rows are ordered by activity and move while we page, so the pages overlap.
            offset = max(offset + 1, page["nextOffset"] - len(page["sessions"]) // 50)

    async def session(self, key: str) -> Session:
        """The stored row. It does not say whether a turn is running: `status` does."""
        row = (await self._read("sessions.describe", key=key))["session"]
        if row is None:
            raise no_such_session(key)
        # The Gateway also takes `main` for `agent:main:main`, but locks, journal and config go by the key.
        if row["key"].lower() != key.lower():
            raise no_such_session(key, meant=row["key"])
        return Session.from_wire(row)

    async def status(self, key: str) -> Status:
        """Takes one round trip, as the requests go out together."""
        session, history, tail, tasks = await asyncio.gather(
            self.session(key),
            self._read("chat.history", sessionKey=key, limit=1, maxChars=500_000),
            self._read("sessions.get", key=key, limit=1),
            self.tasks(key),
        )
        inputs = (history.get("pendingInputs") or {}).get("items", [])
        return Status(
            # sessionInfo's other fields fill in defaults for what is unset.
            session=session.updated({"hasActiveRun": history["sessionInfo"].get("hasActiveRun")}),
            newest=Message(tail["messages"][-1]) if tail["messages"] else None,
            queued=tuple(Message(item["message"]) for item in inputs if item["state"] == "queued"),
            interrupted=tuple(Message(item["message"]) for item in inputs if item["state"] == "interrupted"),
            tasks=tasks,
            shown_id=Message(history["messages"][-1]).id if history["messages"] else "",
        )

    async def tasks(self, key: str) -> tuple[Task, ...]:
        tasks = (await self._read("tasks.list", sessionKey=key, status=["queued", "running"]))["tasks"]
        return tuple(Task(task.get("kind", "task"), task.get("title", ""), task["status"]) for task in tasks)

    async def usage(self, key: str) -> list[Usage]:
        """Each request to the model, oldest first."""
        points = (await self._read("sessions.usage.timeseries", key=key)).get("points", [])
        requests = (Usage.from_wire(point, point["timestamp"] / 1000) for point in points)
        return [request for request in requests if request.prompt]

    @asynccontextmanager
    async def events(self, on_event: Callable[[SessionEvent], None]) -> AsyncIterator[None]:
        """Delivers news of every session until the block ends or the socket drops."""

        def listener(name: str, payload: Frame) -> None:
            if event := SessionEvent.from_wire(name, payload):
                on_event(event)

        self.connection.listeners.append(listener)
        try:
            await self._read("sessions.subscribe")
            yield
        finally:
            self.connection.listeners.remove(listener)

    # Cutting over

    async def rewind(self, key: str, message_id: str) -> None:
        """Drop this user message and all that follows. The Gateway refuses while a turn runs."""
        await self._cut("sessions.rewind", sessionKey=key, entryId=message_id)

    async def reset(self, key: str, session_id: str) -> None:
        """Start afresh. This aborts a running turn, and creates a key that does not exist."""
        fence = {"expectedSessionId": session_id} if self.can_rewind else {}
        await self._cut("sessions.reset", key=key, **fence)

    async def branch_leaves(self, key: str) -> list[str]:
        """The newest message of each branch that the session has left behind."""
        if not self.can_rewind:
            return []
        branches = (await self._read("sessions.branches.list", sessionKey=key))["branches"]
        return [branch["leafEntryId"] for branch in branches if not branch["active"]]

    async def switch_branch(self, key: str, leaf_id: str) -> None:
        await self._cut("sessions.branches.switch", sessionKey=key, leafEntryId=leaf_id)

    async def _cut(self, method: str, **params: Any) -> None:
        try:
            await self._change(method, **params)
        except RefusedError as refusal:
            busy = f"the session became busy at the last moment ({refusal.reason})"
            if "still active" in refusal.reason:
                raise BusyError(busy, code=STILL_ACTIVE) from None
            if any(
                sign in refusal.reason for sign in ("is working", "changed", "initializing", "in progress")
            ):
                raise BusyError(busy) from None
            raise

    # Settings

    async def chosen_settings(self, session: Session, setup: Setup) -> Settings:
        """What the user chose. On 2026.7 this can move the row's `updatedAt`, so previews do without it."""
        chosen = session.model_source == "user"
        if not self.can_rewind and setup.model_override(session):
            # Its rows show a choice and a fallback alike. Only the reply to a patch tells them apart.
            entry = (await self._change("sessions.patch", key=session.key))["entry"]
            chosen = bool(entry.get("modelOverride")) and entry.get("modelOverrideSource") != "auto"
        return Settings(session.model if chosen else None, session.thinking, session.fast)

    async def patch_settings(self, key: str, wanted: Settings, current: Settings) -> None:
        """Sends only what differs."""
        before = asdict(current)
        changes = {
            _SETTING_FIELDS[name]: value for name, value in asdict(wanted).items() if value != before[name]
        }
        await self._change("sessions.patch", key=key, **changes)

    # Handing over

    async def start_turn(self, key: str, text: str, once: str) -> str:
        """Give the agent `text` word for word, with nothing sent to a chat. Returns the run's id.

        For a short while, the Gateway ignores a repeat with the same `once`.
        """
        run = await self._change(
            "agent", sessionKey=key, message=text, deliver=False, disableMessageTool=True, idempotencyKey=once
        )
        return str(run["runId"])

    async def turn_result(self, run_id: str, seconds: float) -> str:
        """Waits for a run: "ok", "error", or "timeout" while it has not ended."""
        params = {"runId": run_id, "timeoutMs": int(seconds * 1000)}
        result = await self.connection.request(
            "agent.wait", params, timeout=seconds + self.connection.timeout
        )
        return str(result["status"])

    async def announce(self, route: Route, agent: str, line: str, once: str) -> None:
        params = {
            "channel": route.channel,
            "to": route.to,
            "accountId": route.account,
            "threadId": route.thread,
        }
        given = {name: value for name, value in params.items() if value}
        await self._change("send", message=line, agentId=agent, idempotencyKey=once, **given)

    # Workflows

    async def progress_card(self, key: str) -> ProgressCard | None:
        if "progressCard.get" not in self.hello.methods:
            return None
        card = (await self._read("progressCard.get", sessionKey=key)).get("card")
        if not card:
            return None
        steps = tuple(CardStep(step["step"], step["status"]) for step in card.get("steps") or [])
        return ProgressCard(card.get("markdown") or "", steps)

    async def put_progress_card(self, key: str, card: ProgressCard) -> None:
        content = {"markdown": card.markdown, "plan": [asdict(step) for step in card.steps]}
        await self._change(
            "progressCard.put", sessionKey=key, **{name: v for name, v in content.items() if v}
        )


def no_such_session(key: str, *, meant: str = "") -> KeeperError:
    fix = f"Did you mean {meant}?" if meant else "List the keys with: keeper-tui --run-once --dry-run"
    return KeeperError(f"The Gateway has no session {key!r}. {fix}", code="no_session")
