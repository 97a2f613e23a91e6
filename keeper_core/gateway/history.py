"""Reading transcripts. No single call returns a whole one, so this module combines them."""

import json
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass, field
from itertools import dropwhile, islice, takewhile
from pathlib import Path
from typing import Any

from keeper_core.base.errors import BusyError, RefusedError, UnreachableError
from keeper_core.gateway.client import Gateway
from keeper_core.gateway.messages import Message
from keeper_core.gateway.sessions import Session, SessionEvent

_PAGE_MESSAGES = 1000
_PAGE_CHARS = 500_000
_WHOLE_MESSAGE_CHARS = 2_000_000
_EVERYTHING = 1_000_000


@dataclass(frozen=True)
class Page:
    """Displayed messages, oldest first. Heartbeats and silent replies count in `total` but are left out."""

    messages: list[Message]
    total: int
    next_offset: int | None
    running: bool


async def read_page(
    gateway: Gateway, key: str, *, offset: int = 0, limit: int = _PAGE_MESSAGES, chars: int = _PAGE_CHARS
) -> Page:
    """`offset` counts back from the newest message."""
    params = {"sessionKey": key, "offset": offset, "limit": limit, "maxChars": chars}
    page = await gateway.connection.read("chat.history", params)
    return Page(
        messages=[Message(raw) for raw in page["messages"]],
        total=page.get("totalMessages", 0),
        next_offset=page.get("nextOffset") if page.get("hasMore") else None,
        running=bool(page["sessionInfo"].get("hasActiveRun")),
    )


async def read_tail(gateway: Gateway, key: str) -> list[Message]:
    """Raw messages with nothing hidden, but only the newest 8 MiB or so."""
    tail = await gateway.connection.read("sessions.get", {"key": key, "limit": _EVERYTHING})
    return [Message(raw) for raw in tail["messages"]]


@dataclass
class Transcript:
    """One reading of a session's current generation. `total` and `missing` fill in as it is read."""

    gateway: Gateway
    session: Session
    total: int = 0
    missing: list[tuple[int, int]] = field(default_factory=list)

    async def pages(self) -> AsyncIterator[list[Message]]:
        """Runs of messages, the newest run first, and each oldest first. Only one is held at a time."""
        tail = await read_tail(self.gateway, self.session.key)
        self.total = tail[-1].seq if tail else 0
        unread = tail[0].seq - 1 if tail else None
        yield await self._untruncated(tail)
        del tail
        if unread != 0:
            async for messages in self._older_pages(unread):
                yield await self._untruncated(messages)

    async def read_all(self) -> list[Message]:
        return [message for page in reversed([page async for page in self.pages()]) for message in page]

    async def _older_pages(self, unread: int | None) -> AsyncIterator[list[Message]]:
        """Messages 1 to `unread`; all of them if the tail was empty, as it is when one message fills it."""
        total = (await read_page(self.gateway, self.session.key, limit=1, chars=1)).total
        if unread is None:
            self.total = unread = total
        while unread > 0:
            try:
                page = await read_page(self.gateway, self.session.key, offset=max(0, total - unread))
            except RefusedError:
                break
            except UnreachableError as error:
                raise UnreachableError(
                    f"Messages #1-{unread} were not read. {error}", code=error.code
                ) from None
            if page.total != total:
                raise BusyError("the transcript changed while it was being read")
            messages = [message for message in page.messages if message.seq <= unread]
            # A last page is not taken at its word: paging goes on until one comes back empty.
            below = min((message.seq for message in messages if message.seq), default=1) - 1
            left = below if page.next_offset is None else total - page.next_offset
            if left >= unread:
                break
            yield messages
            unread = left
        if unread > 0:
            self.missing.append((1, unread))

    async def _untruncated(self, messages: list[Message]) -> list[Message]:
        return [await self._whole(message) if message.is_truncated else message for message in messages]

    async def _whole(self, placeholder: Message) -> Message:
        if path := transcript_file(self.gateway, self.session):
            for entry in _entries(path):
                if entry["id"] == placeholder.id:
                    return placeholder.with_body(entry["message"])
        if not placeholder.id:
            return placeholder
        params = {
            "sessionKey": self.session.key,
            "messageId": placeholder.id,
            "maxChars": _WHOLE_MESSAGE_CHARS,
        }
        found = await self.gateway.connection.read("chat.message.get", params)
        return placeholder.with_body(found["message"]) if found.get("ok") else placeholder


def transcript_file(gateway: Gateway, session: Session) -> Path | None:
    """2026.7's own file of this generation, before or after a reset renames it, if it is on this machine."""
    if gateway.can_rewind or gateway.hello.state_dir is None or not gateway.is_on_this_machine:
        return None
    folder = gateway.hello.state_dir / "agents" / session.agent / "sessions"
    files = (path for path in folder.glob("*.jsonl*") if path.name.startswith(session.session_id))
    return next(
        (
            path
            for path in files
            if path.name.partition(".")[2].startswith("jsonl") and path.suffix != ".lock"
        ),
        None,
    )


async def read_after_cutover(
    gateway: Gateway, ended: Session, shown_id: str, newest_id: str
) -> list[Message]:
    """What an ended generation holds beyond the newest message that was seen, and the newest one shown."""
    if gateway.can_rewind:
        anchor = shown_id or newest_id
        params = {"sessionKey": ended.key, "sessionId": ended.session_id, "messageId": anchor}
        page = await gateway.connection.read(
            "chat.history", {**params, "limit": 200, "maxChars": _PAGE_CHARS}
        )
        messages: Iterable[Message] = map(Message, page["messages"])
    elif path := transcript_file(gateway, ended):
        anchor = newest_id
        messages = (
            Message({**entry.get("message", {}), "__openclaw": {"id": entry["id"]}})
            for entry in _entries(path)
        )
    else:
        return []
    later = islice(dropwhile(lambda message: message.id != anchor, messages), 1, None)
    return [message for message in takewhile(lambda message: not message.is_reset_row, later) if message.role]


@asynccontextmanager
async def collecting_messages(gateway: Gateway, session: Session) -> AsyncIterator[list[Message]]:
    """Collects what this generation stores meanwhile. From another machine, 2026.7 shows it only so."""
    messages: list[Message] = []

    def collect(event: SessionEvent) -> None:
        if event.message and (event.key, event.session_id) == (session.key, session.session_id):
            messages.append(event.message)

    async with nullcontext() if gateway.can_rewind else gateway.events(collect):
        yield messages


def _entries(path: Path) -> Iterator[dict[str, Any]]:
    with path.open("rb") as file:
        for line in file:
            if line.endswith(b"\n") and "id" in (entry := json.loads(line)):
                yield entry
