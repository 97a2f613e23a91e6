"""Watching a Gateway's sessions, and cutting them over. A read is retried, and a change is sent once."""

import asyncio
import logging
import os
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any, TypeVar

from keeper_core.base.errors import BusyError, NoSessionError, RefusedError, ReplyError
from keeper_core.config import Config, normal_key
from keeper_core.gateway import wire
from keeper_core.gateway.capabilities import Capabilities
from keeper_core.gateway.connection import Connection
from keeper_core.gateway.discovery import discover
from keeper_core.gateway.handshake import ALL_SCOPES, READ_SCOPES, Hello
from keeper_core.gateway.identity import Device, key_path
from keeper_core.gateway.scope import GLOBAL, addressed, global_agent, global_key
from keeper_core.gateway.sessions import Session, SessionEvent, Status
from keeper_core.gateway.setup import Agents, Configuration, Models, Setup

T = TypeVar("T")

STILL_ACTIVE = "still_active"  # the code of a reset that tried to abort a turn, and then gave up
_ROWS_PER_PAGE = 1000
_SIGNS_OF_WORK = ("still active", "is working", "changed", "initializing", "in progress")
_log = logging.getLogger(__name__)


class Gateway:
    def __init__(self, connection: Connection, *, same_machine: bool | None = None) -> None:
        self.connection = connection
        self._same_machine = same_machine
        self._global_agents: set[str] = set()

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
    def can(self) -> Capabilities:
        return self.hello.can

    @property
    def is_on_this_machine(self) -> bool:
        """Whether it sees the keeper's files. Loopback alone does not tell: it may be a tunnel or a container."""
        if self._same_machine is not None:
            return self._same_machine
        # A container on the host's network has the host's name, but folders of its own.
        shares_files = self.hello.state_dir is None or os.path.isdir(self.hello.state_dir)
        return self.connection.endpoint.is_loopback and self.hello.shares_hostname and shares_files

    def now(self) -> float:
        """The time on its own clock."""
        return time.time() + self.hello.clock_ahead

    async def read(self, kind: type[T], method: str, **params: Any) -> T:
        return wire.decode(kind, await self.connection.read(method, addressed(params)), method)

    async def change(self, kind: type[T], method: str, **params: Any) -> T:
        return wire.decode(kind, await self.connection.request(method, addressed(params)), method)

    # Watching

    async def setup(self) -> Setup:
        own, listed = await asyncio.gather(
            self.read(Configuration, "config.get"), self.read(Agents, "agents.list")
        )
        setup = Setup.of(own.config or {}, listed, self.can)
        models = await self.read(Models, "models.list") if any(setup.fallbacks.values()) else Models()
        return replace(setup, written=own.resolved or {}, windows=models.windows)

    async def sessions(self) -> list[Session]:
        found: dict[str, Session] = {}
        offset = 0
        while True:
            page = await self.read(
                wire.Listing, "sessions.list", limit=_ROWS_PER_PAGE, offset=offset, includeGlobal=True
            )
            found |= {session.key: session for session in _sessions_in(page)}
            end = page.next_offset or 0
            if not page.has_more or end <= offset:
                break
            # Rows are ordered by activity and move while we page, so the pages overlap.
            offset = max(offset + 1, end - len(page.sessions) // 50)
        if found.pop(GLOBAL, None):  # one row stands for those of all agents
            agents = (await self.read(Agents, "agents.list")).agents
            for session in filter(None, await asyncio.gather(*(self._global(agent.id) for agent in agents))):
                found.pop(f"agent:{session.agent}:{GLOBAL}", None)  # an empty twin, on 2026.7
                found[session.key] = session
        return list(found.values())

    async def session(self, key: str) -> Session:
        """The stored row. It does not say whether a turn is running: `status` does."""
        if agent := global_agent(key):
            session = await self._global(agent)
        else:
            row = (await self.read(wire.Described, "sessions.describe", key=key)).session
            session = Session(row.key).updated(row) if row else None
            if session and session.key == GLOBAL:
                raise NoSessionError(key, meant=global_key(Session(key).agent))
        if session is None:
            raise NoSessionError(key)
        # The Gateway also takes `main` for `agent:main:main`, but locks, journal and config go by the key.
        if session.key not in (key, normal_key(key)):
            raise NoSessionError(key, meant=session.key)
        return session

    async def _global(self, agent: str) -> Session | None:
        """Find an agent's global session in the list, as 2026.7 can describe only the default agent's."""
        wanted = {"includeGlobal": True, "agentId": agent, "search": GLOBAL, "limit": _ROWS_PER_PAGE}
        for session in _sessions_in(await self.read(wire.Listing, "sessions.list", **wanted)):
            if session.key == GLOBAL:
                self._global_agents.add(agent)
                return replace(session, key=global_key(agent))
        return None

    async def status(self, key: str) -> Status:
        """Read all that could make a session busy, in one round trip."""
        session, page, tail, tasks = await asyncio.gather(
            self.session(key),
            self.read(wire.Page, "chat.history", sessionKey=key, limit=1, maxChars=500_000),
            self.read(wire.Tail, "sessions.get", key=key, limit=1),
            self.tasks(key),
        )
        return Status(
            session=replace(session, running=page.session_info.has_active_run),
            newest=tail.messages[-1] if tail.messages else None,
            queued=page.inputs("queued"),
            interrupted=page.inputs("interrupted"),
            tasks=tasks,
            shown_id=page.messages[-1].id if page.messages else "",
            at=self.now(),
        )

    async def tasks(self, key: str) -> tuple[wire.Task, ...]:
        return (await self.read(wire.Tasks, "tasks.list", sessionKey=key, status=["queued", "running"])).tasks

    @asynccontextmanager
    async def events(self, on_event: Callable[[SessionEvent], None]) -> AsyncIterator[None]:
        """Delivers news of every session until the block ends or the socket drops."""

        def listener(name: str, payload: wire.Json) -> None:
            if name in ("sessions.changed", "session.message"):
                on_event(SessionEvent.from_wire(name, payload, self._global_agents))

        self.connection.listeners.append(listener)
        try:
            await self.read(dict, "sessions.subscribe")
            yield
        finally:
            self.connection.listeners.remove(listener)

    # Cutting over

    async def rewind(self, key: str, message_id: str) -> None:
        """Drop this user message and all that follows. The Gateway refuses while a turn runs."""
        await self._cut("sessions.rewind", sessionKey=key, entryId=message_id)

    async def reset(self, key: str, session_id: str) -> str:
        """Start afresh, and give the session's id. This aborts a running turn, and creates an unknown key."""
        fence = {"expectedSessionId": session_id} if self.can.fences_reset else {}
        return (await self._cut("sessions.reset", key=key, **fence)).entry.session_id

    async def branch_leaves(self, key: str) -> dict[str, float]:
        """The last entry of each branch that the session has left behind, with its time."""
        if not self.can.rewind:
            return {}
        listed = await self.read(wire.Branches, "sessions.branches.list", sessionKey=key)
        left = (branch for branch in listed.branches if not branch.active)
        return {
            branch.leaf_entry_id: branch.updated_at.timestamp() if branch.updated_at else 0 for branch in left
        }

    async def switch_branch(self, key: str, leaf_id: str) -> None:
        await self._cut("sessions.branches.switch", sessionKey=key, leafEntryId=leaf_id)

    async def _cut(self, method: str, **params: Any) -> wire.Changed:
        try:
            return await self.change(wire.Changed, method, **params)
        except RefusedError as refusal:
            if not any(sign in refusal.reason for sign in _SIGNS_OF_WORK):
                raise
            code = STILL_ACTIVE if "still active" in refusal.reason else None
            raise BusyError(
                f"the session became busy at the last moment ({refusal.reason})", code=code
            ) from None


def _sessions_in(page: wire.Listing) -> Iterator[Session]:
    """A row that cannot be read is listed bare, and its error comes when that session is examined."""
    for raw in page.sessions:
        try:
            row = wire.decode(wire.Row, raw, "sessions.list")
        except ReplyError as error:
            _log.warning("%s", error)
            row = wire.Row(raw["key"] if isinstance(raw.get("key"), str) else "")
        if row.key:
            yield Session(row.key).updated(row)
