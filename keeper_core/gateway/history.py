"""Reading transcripts. No single call returns a whole one, so this module combines them."""

import asyncio
import glob
from collections import defaultdict
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from keeper_core.base.errors import BusyError, RefusedError, UnreachableError
from keeper_core.gateway.client import Gateway
from keeper_core.gateway.sessions import Session
from keeper_core.gateway.wire import Json, OneMessage, Page, Tail
from keeper_core.transcript.lines import json_object, read_lines
from keeper_core.transcript.messages import Message
from keeper_core.transcript.speech import is_prompt, is_request, is_restart_prompt
from keeper_core.transcript.turns import Turn, turns
from keeper_core.transcript.usage import table

PAGE_MESSAGES = 1000
PAGE_CHARS = 500_000
_WHOLE_MESSAGE_CHARS = 2_000_000
_LARGE_MESSAGES_AT_ONCE = 16
_EVERYTHING = 1_000_000


async def read_page(
    gateway: Gateway, key: str, *, offset: int = 0, limit: int = PAGE_MESSAGES, chars: int = PAGE_CHARS
) -> Page:
    """Read one page of history. `offset` counts back from the newest message."""
    return await gateway.read(
        Page, "chat.history", sessionKey=key, offset=offset, limit=limit, maxChars=chars
    )


async def read_tail(gateway: Gateway, key: str, limit: int = _EVERYTHING) -> list[Message]:
    """Raw messages with nothing hidden, but only the newest 8 MiB or so."""
    return (await gateway.read(Tail, "sessions.get", key=key, limit=limit)).messages


@dataclass
class Transcript:
    """One reading of a session's current generation. `total` and `missing` fill in as it is read."""

    gateway: Gateway
    session: Session
    total: int = 0
    missing: list[tuple[int, int]] = field(default_factory=list)
    without_tools: int = 0  # up to this message, a CLI's tool calls are no longer shown
    _places_in_file: dict[str, int] = field(default_factory=dict)

    async def pages(self, first: int | None = None) -> AsyncIterator[list[Message]]:
        """Runs of messages, the newest run first, and each oldest first. Only one is held at a time.

        A caller who expects to need only the `first` few messages says so, and is spared a full tail.
        """
        imports, shown_from = await self._imports() if self.session.runs_in_cli else ({}, 0)
        async for run in self._own_pages(first):
            if shown_from:
                unshown = (message.seq for message in run if message.seq < shown_from and is_request(message))
                self.without_tools = self.without_tools or max(unshown, default=0)
                run = [row for message in run for row in (message, *imports.get(message.seq, ()))]
            yield await self._with_interrupted(run) if any(map(is_restart_prompt, run)) else run

    async def turns(self, first: int | None = None) -> AsyncGenerator[Turn, None]:
        """Its turns, newest first. A turn that began on an older page waits for that page."""
        waiting: list[Message] = []
        async for page in self.pages(first):
            begun = (index for index, row in enumerate(page) if is_prompt(row) and not is_restart_prompt(row))
            if (start := next(begun, None)) is None:
                waiting[:0] = page
                continue
            for turn in reversed(list(turns(page[start:] + waiting))):
                yield turn
            waiting = page[:start]
        for turn in reversed(list(turns(waiting))):
            yield turn

    async def _with_interrupted(self, run: list[Message]) -> list[Message]:
        """Put back each request that 2026.7 replaced with its restart prompt. Only its own file still has it."""
        path = transcript_file(self.gateway, self.session)
        replaced = await asyncio.to_thread(_replaced_requests, path) if path else {}
        shown = {row.id for row in run}
        return [
            row
            for prompt in run
            for row in (replaced.get(prompt.id), prompt)
            if row and (row is prompt or row.id not in shown)
        ]

    async def _imports(self) -> tuple[dict[int, list[Message]], int]:
        """A CLI's rows by the message that they follow, and the first message that came with them."""
        # With an offset, 2026.7 leaves them out.
        wanted = {"sessionKey": self.session.key, "limit": PAGE_MESSAGES, "maxChars": PAGE_CHARS}
        page = await self.gateway.read(Page, "chat.history", **wanted)
        shown_from = seq = next((message.seq for message in page.messages), 0)
        imports = defaultdict(list)
        for row in page.rows:
            seq = row.seq or seq
            if row.is_imported:
                imports[seq].append(row)
        return imports, shown_from

    async def _own_pages(self, first: int | None) -> AsyncIterator[list[Message]]:
        tail = await read_tail(self.gateway, self.session.key, first or _EVERYTHING)
        self.total = tail[-1].seq if tail else 0
        unread = tail[0].seq - 1 if tail else None
        async for run in self.untruncated(tail):
            yield run
        if unread != 0:
            async for page in self._older_pages(unread):
                async for run in self.untruncated(page):
                    yield run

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
                    f"Messages #1-{unread} were not read.", str(error), code=error.code
                ) from None
            if page.total != total:
                raise BusyError("the transcript changed while it was being read")
            messages = [message for message in page.messages if message.seq <= unread]
            if page.messages and not messages:  # for a CLI session, 2026.9 ignores the offset
                break
            # A last page is not taken at its word: paging goes on until one comes back empty.
            below = min((message.seq for message in messages if message.seq), default=1) - 1
            left = below if page.older_at is None else total - page.older_at
            if left >= unread:
                break
            yield messages
            unread = left
        if unread > 0:
            self.missing.append((1, unread))

    async def untruncated(self, page: list[Message]) -> AsyncIterator[list[Message]]:
        """Empties the page from its end, in several runs if it stands for many large messages."""
        while page:
            run, large = [], 0
            while page and large < _LARGE_MESSAGES_AT_ONCE:
                message = page.pop()
                large += message.is_truncated
                run.append(await self._whole(message) if message.is_truncated else message)
            yield run[::-1]

    async def _whole(self, placeholder: Message) -> Message:
        if path := transcript_file(self.gateway, self.session):
            places = self._places_in_file = self._places_in_file or await asyncio.to_thread(_places_in, path)
            if placeholder.id in places:
                return placeholder.with_body(next(file_entries(path, places[placeholder.id]))[1]["message"])
        if not placeholder.id:
            return placeholder
        wanted = {
            "sessionKey": self.session.key,
            "messageId": placeholder.id,
            "maxChars": _WHOLE_MESSAGE_CHARS,
        }
        found = await self.gateway.read(OneMessage, "chat.message.get", **wanted)
        return placeholder.with_body(found.message.raw) if found.message else placeholder


def transcript_file(gateway: Gateway, session: Session) -> Path | None:
    """2026.7's own file of this generation, before or after a reset renames it, if it is on this machine."""
    if gateway.can.keeps_ended or gateway.hello.state_dir is None or not gateway.is_on_this_machine:
        return None
    folder = gateway.hello.state_dir / "agents" / session.agent / "sessions"
    named = folder.glob(f"*{glob.escape(session.session_id)}*.jsonl*")
    files = (path for path in named if path.name.partition(".")[2].startswith("jsonl"))
    return next((path for path in files if path.suffix != ".lock"), None)


def _places_in(path: Path) -> dict[str, int]:
    return {entry["id"]: place for place, entry in file_entries(path)}


def _replaced_requests(path: Path) -> dict[str, Message]:
    """The requests in a file of 2026.7, by the id of the restart prompt that hangs from the same parent."""
    requests: dict[str, Message] = {}
    replaced = {}
    for _, entry in file_entries(path):
        row = Message({**table(entry.get("message")), "__openclaw": {"id": entry["id"]}})
        parent = str(entry.get("parentId"))
        if is_request(row):
            requests[parent] = row
        elif parent in requests and is_restart_prompt(row):
            replaced[row.id] = requests[parent]
    return replaced


def file_entries(path: Path, start: int = 0) -> Iterator[tuple[int, Json]]:
    """Yield each whole line from byte `start` on, with its own start."""
    with path.open("rb") as file:
        file.seek(start)
        yield from (
            (start + offset, entry) for offset, entry in read_lines(file, json_object) if "id" in entry
        )
