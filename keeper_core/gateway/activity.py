"""What a session's row does not say: its generation's age, when somebody last spoke, its real size."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace
from functools import reduce

from keeper_core.gateway.client import Gateway
from keeper_core.gateway.history import Transcript, read_page
from keeper_core.gateway.markers import marker_of
from keeper_core.gateway.messages import Message
from keeper_core.gateway.sessions import Session
from keeper_core.gateway.speech import (
    Ending,
    Origin,
    ending_of,
    is_clearing,
    is_prompt,
    is_request,
    origin_of,
)
from keeper_core.gateway.wire import Page, Task

_FIRST_LOOK = 30
_PREVIEW_CHARS = 2000
_MAX_SHOWN = 20_000
_RECENT_KEPT = 6


@dataclass(frozen=True)
class Birth:
    """How a generation began. `marker` and `tokens` are its note's, if the keeper began it."""

    session_id: str
    first_id: str
    at: float
    marker: str = ""
    tokens: int | None = None
    has_reset_row: bool = False  # which is then its first message
    anchor_id: str = ""  # its oldest message but for that row, which a reset is the least likely to keep
    by_command: bool = False  # a person typed /new or /reset
    kept_messages: bool = False  # some precede its reset row, as only after OpenClaw's own reset


@dataclass(frozen=True)
class Activity:
    birth: Birth | None = None  # None while the generation is empty
    total: int = 0
    running: bool = False
    tasks: tuple[Task, ...] = ()
    recent: tuple[Message, ...] = ()  # the last words of the conversation, without heartbeats or notes
    spoke_at: float | None = None  # the last message of a turn that a person started
    moved_at: float | None = None  # the same for any turn of the conversation, such as a scheduled job's
    moved_seq: int = 0
    reply_tokens: int | None = None  # the prompt behind the newest reply, unless it was compacted since
    reply_seq: int = 0  # of that reply, unless it answered a heartbeat or the keeper
    context_chars: int | None = None  # measured only when the count needs it
    measured_to: int = 0  # the sequence number up to which `context_chars` counts
    newest: Message | None = None  # the last one that was read, where the next reading takes up
    open_turn: Origin | None = None  # what began the turn that `newest` left open
    last_reply_failed: bool = False

    @property
    def heartbeat_since(self) -> bool:
        return self.reply_seq > 0 and self.moved_seq < self.total


async def read_activity(gateway: Gateway, session: Session, earlier: Activity | None = None) -> Activity:
    """Reads back to a person's last request, or to where `earlier` left off if that is still there."""
    newest, tasks = await asyncio.gather(
        read_page(gateway, session.key, limit=_FIRST_LOOK, chars=_PREVIEW_CHARS), gateway.tasks(session.key)
    )
    # Until somebody speaks, the note and the size of its turn may be yet to come.
    birth = earlier and earlier.birth
    if not (
        earlier and birth and (earlier.moved_at or birth.tokens) and birth.session_id == session.session_id
    ):
        earlier = Activity()
    left_off, pages, skipped = earlier.newest.id if earlier.newest else None, [newest], False
    while (offset := pages[-1].older_at) is not None and sum(len(one.messages) for one in pages) < _MAX_SHOWN:
        if any(is_request(message) or message.id == left_off for message in pages[-1].messages):
            break
        if earlier.newest and earlier.newest.seq < newest.total - offset <= earlier.total:
            offset, skipped = newest.total - earlier.newest.seq, True  # all between was hidden last time
        pages.append(await read_page(gateway, session.key, offset=offset, chars=_PREVIEW_CHARS))
    shown = [message for page in reversed(pages) for message in page.messages]
    ids = [message.id for message in shown]
    # The messages that OpenClaw's own reset keeps have new positions, so they are no continuation.
    if earlier.newest and left_off in ids and shown[at := ids.index(left_off)].seq == earlier.newest.seq:
        shown = shown[at + 1 :]
    elif skipped:
        return await read_activity(gateway, session)
    else:
        oldest = shown if pages[-1].older_at is None else await _oldest(gateway, session.key, newest)
        earlier = Activity(birth=_birth(session, oldest))
    now = replace(earlier, total=newest.total, running=newest.session_info.has_active_run, tasks=tasks)
    return reduce(_after, shown, now)


def _after(activity: Activity, message: Message) -> Activity:
    """One message on. A gap before it is the hidden prompt of a heartbeat."""
    follows_gap = message.seq > (activity.newest.seq if activity.newest else 0) + 1
    origin = origin_of(message) or (Origin.HEARTBEAT if follows_gap else activity.open_turn)
    ends_turn = message.is_assistant and not (message.uses_tools or is_prompt(message))
    activity = replace(activity, newest=message, open_turn=None if ends_turn else origin)
    usage = message.usage
    if message.is_compaction_row or message.is_reset_row:
        return replace(activity, reply_tokens=None, reply_seq=0, last_reply_failed=False)
    if ends_turn and not (origin is Origin.HEARTBEAT and ending_of(message) is Ending.FAILED):
        activity = replace(activity, last_reply_failed=ending_of(message) is Ending.FAILED)
    if origin and origin.is_aside:  # its size counts only until a turn of the conversation gives one
        return replace(activity, reply_tokens=usage.prompt) if usage and not activity.reply_seq else activity
    if usage:
        activity = replace(activity, reply_tokens=usage.prompt, reply_seq=message.seq)
    if (message.is_user or message.is_assistant) and message.text:
        activity = replace(activity, recent=(*activity.recent, message)[-_RECENT_KEPT:])
    spoke_at = message.at if origin is Origin.PERSON else activity.spoke_at
    return replace(activity, spoke_at=spoke_at, moved_at=message.at, moved_seq=message.seq)


async def measured(gateway: Gateway, session: Session, activity: Activity) -> Activity:
    """With the size of all that follows the last compaction. Only the first time reads the whole transcript."""
    chars, newest = 0, activity.measured_to
    async for message in _newest_first(gateway, session, activity):
        newest = max(newest, message.seq)
        if message.is_compaction_row:
            break
        if 0 < message.seq <= activity.measured_to:
            chars += activity.context_chars or 0
            break
        chars += message.context_chars
    return replace(activity, context_chars=chars, measured_to=newest)


async def failed_size(gateway: Gateway, session: Session) -> tuple[int, int] | None:
    """The first request that failed: the tokens of the last that worked, and the bytes of text added since.

    None where that is unknown: no request has worked, or media came in between.
    """
    added: list[Message] = []
    async for page in Transcript(gateway, session).pages(first=_FIRST_LOOK):
        for message in reversed(page):
            if message.is_assistant and ending_of(message) is Ending.FAILED:
                added = []
            elif not (usage := message.usage):
                added.append(message)
            elif any(one.media or one.lacks_media for one in added):
                return None
            else:
                return usage.prompt + usage.output, sum(len(one.text.encode()) for one in added)
    return None


def _newest_first(gateway: Gateway, session: Session, activity: Activity) -> AsyncIterator[Message]:
    unmeasured = activity.total - activity.measured_to + 1 if activity.measured_to else None
    pages = Transcript(gateway, session).pages(first=unmeasured)
    return (message async for page in pages for message in reversed(page))


async def _oldest(gateway: Gateway, key: str, newest: Page) -> list[Message]:
    """The first shown messages. The window widens when it finds only hidden ones."""
    window = _FIRST_LOOK
    while True:
        offset = max(0, newest.total - window)
        page = await read_page(gateway, key, offset=offset, chars=_PREVIEW_CHARS)
        shown = page.messages
        while page.older_at is not None and page.older_at > offset:
            offset = page.older_at
            page = await read_page(gateway, key, offset=offset, chars=_PREVIEW_CHARS)
            shown = page.messages + shown[:_FIRST_LOOK]
        if shown or window >= newest.total:
            return shown
        window *= 10


def _birth(session: Session, oldest: list[Message]) -> Birth | None:
    start = max((index for index, message in enumerate(oldest) if message.is_reset_row), default=0)
    if not (opening := oldest[start : start + _FIRST_LOOK]):
        return None
    first, by_command = opening[0], any(map(is_clearing, opening[:2]))
    birth = Birth(
        session.session_id, first.id, first.at, has_reset_row=first.is_reset_row, by_command=by_command
    )
    birth = replace(
        birth,
        kept_messages=first.is_reset_row and first.seq > 1,
        anchor_id=next((one.id for one in opening if not one.is_reset_row), ""),
    )
    for index, message in enumerate(opening):
        if marker := marker_of(message):
            usage = opening[index + 1].usage if index + 1 < len(opening) else None
            return replace(birth, marker=marker, tokens=usage.prompt if usage else None)
    return birth
