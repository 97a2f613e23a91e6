"""Generations that have ended: what a Gateway still has of one, and what took its place."""

import asyncio
import math
import tempfile
import weakref
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from datetime import datetime
from itertools import takewhile
from pathlib import Path
from typing import IO, NamedTuple

from keeper_core.base.errors import RefusedError
from keeper_core.gateway.client import Gateway
from keeper_core.gateway.history import PAGE_CHARS, PAGE_MESSAGES, Transcript, file_entries, transcript_file
from keeper_core.gateway.sessions import Session, SessionEvent
from keeper_core.gateway.wire import Compactions, Page
from keeper_core.transcript.lines import json_object
from keeper_core.transcript.messages import Message

_RUN_CHARS = 4_000_000  # that are held in memory at once
_SAME_RESET_SECONDS = 0.25  # between the end of one file and the start of the next


class _Place(NamedTuple):
    """Where one message of an ended generation lies, in OpenClaw's file or in a spool."""

    id: str
    offset: int
    seq: int = 0  # which a line of OpenClaw's file lacks


@dataclass
class Ended(Transcript):
    """A generation that has ended. Its messages stay on disk until they are asked for.

    It has none where the Gateway no longer gives them, as 2026.7 never does to another machine.
    """

    was_deleted: bool = False
    closing_id: str = ""  # of the reset row that ended it
    ended_at: float | None = None  # as the name of 2026.7's file has it
    _places: list[_Place] = field(default_factory=list)
    _file: IO[bytes] | None = None

    @property
    def ids(self) -> list[str]:
        return [place.id for place in self._places]

    def messages(self, start: int = 0) -> Iterator[Message]:
        return map(self._read, self._places[start:])

    async def pages(self, first: int | None = None) -> AsyncIterator[list[Message]]:
        self.total, page, size = len(self._places), list[Message](), 0
        for place in reversed(self._places):
            page.append(self._read(place))
            size += page[-1].context_chars
            if size > _RUN_CHARS or len(page) == PAGE_MESSAGES:
                yield page[::-1]
                page, size = [], 0
                await asyncio.sleep(0)
        yield page[::-1]

    def after(self, *ids: str) -> list[Message]:
        """What follows the newest of these messages."""
        return list(self.each_after(*ids))

    def each_after(self, *ids: str) -> Iterator[Message]:
        found = [index for index, place in enumerate(self._places) if place.id in ids]
        return self.messages(found[-1] + 1 if found else len(self._places))

    def read_file(self, path: Path) -> None:
        """Find the messages in 2026.7's own file, which stays open in case OpenClaw renames it."""
        self._keep_open(path.open("rb"))
        entries = ((offset, entry) for offset, entry in file_entries(path) if "message" in entry)
        self._places = [_Place(entry["id"], offset, seq) for seq, (offset, entry) in enumerate(entries, 1)]

    async def read_around(self, window: list[Message], anchor_id: str, *, whole: bool) -> None:
        """Read on from a window of the history to the end; if `whole`, also back to the start."""
        spool = self._keep_open(tempfile.SpooledTemporaryFile(_RUN_CHARS))  # noqa: SIM115 - closed with this object
        start = next(index for index, message in enumerate(window) if message.id == anchor_id)
        self._places = await self._spooled(window[:start], spool)
        # OpenClaw's own reset keeps a few messages, and from one of those the window runs on past its row.
        async for run in _runs_from(self.gateway, self.session, window[start:], step=1):
            own = list(takewhile(lambda message: not message.is_reset_row, run))
            self._places += await self._spooled(own, spool)
            if len(own) < len(run):
                self.closing_id = run[len(own)].id
                break
        if whole:
            runs = _runs_from(self.gateway, self.session, window[:1], step=-1)
            await anext(runs)
            async for run in runs:
                self._places[:0] = await self._spooled(run[::-1], spool)

    async def _spooled(self, messages: list[Message], spool: IO[bytes]) -> list[_Place]:
        places: list[_Place] = []
        async for run in self.untruncated(messages[:]):
            for message in reversed(run):
                places.append(_Place(message.id, spool.tell()))
                spool.write(message.to_line())
        return places[::-1]

    def _keep_open(self, file: IO[bytes]) -> IO[bytes]:
        self._file = file
        weakref.finalize(self, file.close)
        return file

    def _read(self, place: _Place) -> Message:
        assert self._file
        self._file.seek(place.offset)
        line = json_object(self._file.readline())
        if not place.seq:
            return Message(line)
        return Message({"__openclaw": {"id": place.id, "seq": place.seq}}).with_body(line["message"])

    def was_replaced_by(self, live: Session, reset_id: str) -> bool | None:
        """Whether one reset ended it and began `live`, which has this reset row. None if nothing tells."""
        if self.was_deleted:
            return False
        if self.gateway.can.keeps_ended:
            return bool(reset_id) and self.closing_id == reset_id if self._places else None
        if self.ended_at is None:
            return None
        # A client's reset begins the next file at once, and OpenClaw's own is set off by the next message.
        # A /new from a chat does neither, and leaves no other trace.
        began_at, sent_at = _file_began_at(self.gateway, live), _first_sent_at(self.gateway, live)
        return abs((began_at or 0) - self.ended_at) < _SAME_RESET_SECONDS or sent_at <= self.ended_at


async def read_ended(gateway: Gateway, session: Session, anchor_id: str, *, whole: bool = False) -> Ended:
    """Read an ended generation from `anchor_id`, which the history shows; if `whole`, from its start."""
    ended = Ended(gateway, session)
    if path := transcript_file(gateway, session):
        how, _, stamp = path.name.partition(".jsonl.")[2].partition(".")
        ended.was_deleted, ended.ended_at = how == "deleted", _moment(stamp)
        await asyncio.to_thread(ended.read_file, path)
    elif gateway.can.keeps_ended and anchor_id:
        around = await _window(gateway, session, anchor_id, PAGE_MESSAGES if whole else 3)
        ended.was_deleted = around is None
        # A reset row leads to the generation before it, which is not the one that is meant.
        if around and any(message.id == anchor_id and not message.is_reset_row for message in around):
            await ended.read_around(around, anchor_id, whole=whole)
    return ended


async def has_had(gateway: Gateway, session: Session, message_id: str) -> bool:
    """Whether this very Gateway has had that generation."""
    if gateway.can.keeps_ended:
        return bool(await _window(gateway, session, message_id, 1))
    return transcript_file(gateway, session) is not None


async def compacted_from(gateway: Gateway, session: Session) -> list[tuple[str, str]]:
    """The session's ids before and after each compaction that moved it to a new file, oldest first."""
    if gateway.can.keeps_ended:
        return []
    listed = await gateway.read(Compactions, "sessions.compaction.list", key=session.key)
    before = {
        made.post_compaction.session_id: made.pre_compaction.session_id
        for made in listed.checkpoints
        if made.moved
    }
    moves, session_id = list[tuple[str, str]](), session.session_id
    while earlier := before.pop(session_id, None):
        moves.insert(0, (earlier, session_id))
        session_id = earlier
    return moves


def reset_time(gateway: Gateway, live: Session, messages: Sequence[Message]) -> float | None:
    """When the reset that began this generation took place, on the Gateway's clock, where that shows."""
    if rows := [message for message in messages if message.is_reset_row]:
        return rows[-1].at
    if gateway.can.keeps_ended:
        return None
    return _file_began_at(gateway, live) or (None if messages else live.updated_at)


@asynccontextmanager
async def collecting_messages(gateway: Gateway, key: str) -> AsyncIterator[list[tuple[str, Message]]]:
    """Collect the messages that are stored during the block, each with its session's id.

    Some leave no other trace after a reset.
    """
    collected: list[tuple[str, Message]] = []

    def collect(event: SessionEvent) -> None:
        if event.message and event.key == key:
            collected.append((event.row.session_id or "", event.message))

    async with gateway.events(collect):
        yield collected


async def _window(gateway: Gateway, session: Session, anchor_id: str, limit: int) -> list[Message] | None:
    """The anchor and its neighbours on both sides. None if the key never had this session, or was deleted."""
    params = {"sessionKey": session.key, "sessionId": session.session_id, "messageId": anchor_id}
    try:
        return (await gateway.read(Page, "chat.history", **params, limit=limit, maxChars=PAGE_CHARS)).messages
    except RefusedError as refusal:
        if "does not belong" in refusal.reason:
            return None
        raise


async def _runs_from(
    gateway: Gateway, session: Session, run: list[Message], *, step: int
) -> AsyncIterator[list[Message]]:
    """Yield `run`, and what follows its last message up to a reset row. A step of -1 goes back, newest first."""
    while run:
        yield run
        last = run[-1]
        if last.is_reset_row:
            return
        window = (await _window(gateway, session, last.id, PAGE_MESSAGES) or [])[::step]
        ids = [message.id for message in window]
        run = window[ids.index(last.id) + 1 :] if last.id in ids else []


def _file_began_at(gateway: Gateway, session: Session) -> float | None:
    path = transcript_file(gateway, session)
    header = next((entry for _, entry in file_entries(path)), {}) if path else {}
    return _moment(str(header.get("timestamp")).replace(":", "-"))


def _first_sent_at(gateway: Gateway, session: Session) -> float:
    path = transcript_file(gateway, session)
    messages = (
        (Message(entry["message"]) for _, entry in file_entries(path) if "message" in entry) if path else ()
    )
    return next((message.at for message in messages), math.inf)


def _moment(stamp: str) -> float | None:
    try:
        return datetime.strptime(stamp, "%Y-%m-%dT%H-%M-%S.%f%z").timestamp()
    except ValueError:
        return None
