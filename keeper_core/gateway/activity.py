"""What a session's row does not say: its generation's age, when somebody last spoke, its real size."""

import asyncio
from collections.abc import Iterator
from dataclasses import dataclass, replace

from keeper_core.gateway.client import Gateway
from keeper_core.gateway.history import Page, Transcript, read_page
from keeper_core.gateway.markers import is_from_keeper, marker_of
from keeper_core.gateway.messages import Message
from keeper_core.gateway.sessions import Session, Task

_FIRST_LOOK = 30
_PREVIEW_CHARS = 2000
_MAX_PAGES = 20
_RECENT_KEPT = 6


@dataclass(frozen=True)
class Birth:
    """How a generation began. `marker` and `tokens` are its note's, if the keeper began it."""

    session_id: str
    first_id: str
    at: float
    marker: str = ""
    tokens: int | None = None


@dataclass(frozen=True)
class Activity:
    birth: Birth | None = None  # None while the generation is empty
    total: int = 0
    running: bool = False
    tasks: tuple[Task, ...] = ()
    recent: tuple[Message, ...] = ()  # the last words of the conversation, without heartbeats or notes
    spoke_at: float | None = None
    reply_tokens: int | None = None  # the prompt behind the newest reply, unless it was compacted since
    heartbeat_since: bool = False
    context_chars: int | None = None  # measured only when the count needs it


async def read_activity(gateway: Gateway, session: Session, earlier: Activity | None = None) -> Activity:
    """Reads both ends of the transcript; the old end only if `earlier` was of another generation."""
    key = session.key
    newest, tasks = await asyncio.gather(
        read_page(gateway, key, limit=_FIRST_LOOK, chars=_PREVIEW_CHARS), gateway.tasks(key)
    )
    page, shown = newest, newest.messages
    for _ in range(_MAX_PAGES):
        if page.next_offset is None or any(not is_from_keeper(m) for m in shown if m.is_user):
            break
        page = await read_page(gateway, key, offset=page.next_offset, chars=_PREVIEW_CHARS)
        shown = page.messages + shown

    birth = earlier.birth if earlier and earlier.total <= newest.total else None
    if page.next_offset is None:
        birth = _birth(session, shown)
    elif birth is None or birth.session_id != session.session_id:
        birth = _birth(session, await _oldest(gateway, key, newest))

    spoken = list(_conversation(shown))
    compacted = max((message.seq for message in shown if message.is_compaction_row), default=0)
    replies = [message for message in shown if message.usage and message.seq > compacted]
    reply = next((message for message in reversed(spoken) if message in replies), None)
    usage = reply.usage if reply else replies[-1].usage if replies else None
    words = [message for message in spoken if (message.is_user or message.is_assistant) and message.text]
    return Activity(
        birth=birth,
        total=newest.total,
        running=newest.running,
        tasks=tasks,
        recent=tuple(words[-_RECENT_KEPT:]),
        spoke_at=spoken[-1].at if spoken else None,
        reply_tokens=usage.prompt if usage else None,
        heartbeat_since=reply is not None and spoken[-1].seq < newest.total,
    )


async def measured(gateway: Gateway, session: Session, activity: Activity) -> Activity:
    """With the size of all that follows the last compaction. This reads the whole transcript."""
    chars = 0
    async for page in Transcript(gateway, session).pages():
        for message in reversed(page):
            if message.is_compaction_row:
                return replace(activity, context_chars=chars)
            chars += message.context_chars
    return replace(activity, context_chars=chars)


async def _oldest(gateway: Gateway, key: str, newest: Page) -> list[Message]:
    """The first shown messages. The window widens when it finds only hidden ones."""
    window = _FIRST_LOOK
    while True:
        offset = max(0, newest.total - window)
        page = await read_page(gateway, key, offset=offset, chars=_PREVIEW_CHARS)
        shown = page.messages
        while page.next_offset is not None and page.next_offset > offset:
            offset = page.next_offset
            page = await read_page(gateway, key, offset=offset, chars=_PREVIEW_CHARS)
            shown = page.messages + shown[:_FIRST_LOOK]
        if shown or window >= newest.total:
            return shown
        window *= 10


def _birth(session: Session, oldest: list[Message]) -> Birth | None:
    start = max((index for index, message in enumerate(oldest) if message.is_reset_row), default=0)
    if not (opening := oldest[start : start + _FIRST_LOOK]):
        return None
    birth = Birth(session.session_id, opening[0].id, opening[0].at)
    for index, message in enumerate(opening):
        if marker := marker_of(message):
            usage = opening[index + 1].usage if index + 1 < len(opening) else None
            return replace(birth, marker=marker, tokens=usage.prompt if usage else None)
    return birth


def _conversation(shown: list[Message]) -> Iterator[Message]:
    """Leaves out the keeper's turns, and what follows a hidden prompt, which is a heartbeat's turn."""
    previous_seq, aside, keepers_turn = 0, False, False
    for message in shown:
        if message.is_user:
            aside, keepers_turn = message.is_heartbeat, is_from_keeper(message)
        elif message.seq > previous_seq + 1:
            aside = True
        if not (aside or keepers_turn or message.is_reset_row or message.is_compaction_row):
            yield message
        if message.is_assistant and not message.uses_tools:
            aside = keepers_turn = False
        previous_seq = message.seq or previous_seq
