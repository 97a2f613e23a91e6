"""Generations that have ended: what a Gateway still has of one, and what took its place."""

import asyncio
import math
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from datetime import datetime
from itertools import dropwhile, takewhile
from pathlib import Path

from keeper_core.base.errors import RefusedError
from keeper_core.gateway.client import Gateway
from keeper_core.gateway.history import PAGE_CHARS, PAGE_MESSAGES, Transcript, file_entries, transcript_file
from keeper_core.gateway.sessions import Session, SessionEvent
from keeper_core.gateway.wire import Compactions, Page
from keeper_core.transcript.messages import Message

_SAME_RESET_SECONDS = 0.25  # between the end of one file and the start of the next


@dataclass
class Ended(Transcript):
    """A generation that has ended.

    It has no `messages` where the Gateway no longer gives them, as 2026.7 never does to another machine.
    """

    messages: list[Message] = field(default_factory=list)
    was_deleted: bool = False
    closing_id: str = ""  # of the reset row that ended it
    ended_at: float | None = None  # as the name of 2026.7's file has it

    async def pages(self, first: int | None = None) -> AsyncIterator[list[Message]]:
        self.total = len(self.messages)
        yield self.messages

    def after(self, *ids: str) -> list[Message]:
        """What follows the newest of these messages."""
        places = [index for index, message in enumerate(self.messages) if message.id in ids]
        return self.messages[places[-1] + 1 :] if places else []

    def was_replaced_by(self, live: Session, reset_id: str) -> bool | None:
        """Whether one reset ended it and began `live`, which has this reset row. None if nothing tells."""
        if self.was_deleted:
            return False
        if self.gateway.can.keeps_ended:
            return bool(reset_id) and self.closing_id == reset_id if self.messages else None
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
        ended.messages = await asyncio.to_thread(_messages_in, path)
    elif gateway.can.keeps_ended and anchor_id:
        around = await _window(gateway, session, anchor_id, PAGE_MESSAGES if whole else 3)
        ended.was_deleted = around is None
        # A reset row leads to the generation before it, which is not the one that is meant.
        if around and any(message.id == anchor_id and not message.is_reset_row for message in around):
            shown = await _extended(gateway, session, around, step=1)
            shown = await _extended(gateway, session, shown, step=-1) if whole else shown
            # OpenClaw's own reset keeps a few messages, and from one of those the window runs on past its row.
            after = dropwhile(lambda message: message.id != anchor_id, shown)
            ended.closing_id = next((message.id for message in after if message.is_reset_row), "")
            shown = list(takewhile(lambda message: message.id != (ended.closing_id or None), shown))
            ended.messages = [
                m for run in reversed([run async for run in ended.untruncated(shown)]) for m in run
            ]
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


async def _extended(gateway: Gateway, session: Session, shown: list[Message], *, step: int) -> list[Message]:
    """Moves the window on from the last message, or with a step of -1 back from the first, to the end."""
    found = shown[::step]
    while not found[-1].is_reset_row:
        window = (await _window(gateway, session, found[-1].id, PAGE_MESSAGES) or [])[::step]
        ids = [message.id for message in window]
        if found[-1].id not in ids[:-1]:
            break
        found += window[ids.index(found[-1].id) + 1 :]
    return found[::step]


def _messages_in(path: Path) -> list[Message]:
    entries = (entry for _, entry in file_entries(path) if "message" in entry)
    return [
        Message({"__openclaw": {"id": entry["id"], "seq": seq}}).with_body(entry["message"])
        for seq, entry in enumerate(entries, 1)
    ]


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
