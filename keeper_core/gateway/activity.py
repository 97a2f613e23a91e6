"""What a session's row does not say: its generation's age, when somebody last spoke, its real size."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass, field, replace
from functools import reduce

from keeper_core.gateway.client import Gateway
from keeper_core.gateway.history import Transcript, read_page, read_tail
from keeper_core.gateway.sessions import Session
from keeper_core.gateway.wire import Page, Task
from keeper_core.transcript.markers import marker_of
from keeper_core.transcript.messages import Message
from keeper_core.transcript.speech import Cause, Ending, ending_of, is_clearing, is_injected, is_request
from keeper_core.transcript.token_estimate import estimate_tokens
from keeper_core.transcript.turns import Turn, turns

_FIRST_LOOK = 30
_PREVIEW_CHARS = 2000
_MAX_SHOWN = 20_000
RECENT_KEPT = 6


@dataclass(frozen=True)
class GenerationStart:
    """How a generation began. `at`, `marker` and `tokens` are its note's, if the keeper began it."""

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
    birth: GenerationStart | None = None  # None while the generation is empty
    total: int = 0
    running: bool = False
    tasks: tuple[Task, ...] = ()
    recent: tuple[tuple[bool, str], ...] = ()  # the last words, each with whether a person said them
    spoke_at: float | None = None  # the last message of a turn that a person started
    moved_at: float | None = None  # the same for any turn of the conversation, such as a scheduled job's
    moved_seq: int = 0
    reply_tokens: int | None = None  # the prompt behind the newest reply, unless it was compacted since
    reply_seq: int = 0  # of that reply, unless it answered a heartbeat or the keeper
    compacted_seq: int = 0  # of the newest compaction among the messages that were read
    context_chars: int | None = None  # measured only when the count needs it
    measured_to: int = 0  # the sequence number up to which `context_chars` counts
    newest: Message | None = None  # the last row that was read, where the next reading takes up
    last_turn: Turn = field(default_factory=Turn)  # without its rows
    failed: Cause | None = None  # of the last turn that has ended, if it failed

    @property
    def ends_hidden(self) -> bool:
        """Whether the newest rows are ones that the history hides, as it does a heartbeat's prompt."""
        return self.newest is not None and self.newest.seq < self.total

    @property
    def heartbeat_since(self) -> bool:
        return self.reply_seq > 0 and self.moved_seq < self.total


async def read_activity(gateway: Gateway, session: Session, earlier: Activity | None = None) -> Activity:
    """Read back to a person's last request, or to where `earlier` left off if that is still there."""
    newest, tasks = await asyncio.gather(
        read_page(gateway, session.key, limit=_FIRST_LOOK, chars=_PREVIEW_CHARS), gateway.tasks(session.key)
    )
    # Until somebody speaks, the note and the size of its turn may be yet to come.
    birth = earlier and earlier.birth
    if not (
        earlier and birth and (earlier.moved_at or birth.tokens) and birth.session_id == session.session_id
    ):
        earlier = Activity()
    left_off = earlier.newest.id if earlier.newest else None
    page, shown, count, skipped = newest, newest.messages, len(newest.messages), False
    while count < _MAX_SHOWN and (offset := page.older_at) is not None:
        if any(is_request(message) or message.id == left_off for message in page.messages):
            break
        if earlier.newest and earlier.newest.seq < newest.total - offset <= earlier.total:
            offset, skipped = newest.total - earlier.newest.seq, True  # all between was hidden last time
        page = await read_page(gateway, session.key, offset=offset, chars=_PREVIEW_CHARS)
        shown, count = _without_inner_posts(page.messages, left_off) + shown, count + len(page.messages)
    ids = [message.id for message in shown]
    # The messages that OpenClaw's own reset keeps have new positions, so they are no continuation.
    if earlier.newest and left_off in ids and shown[ids.index(left_off)].seq == earlier.newest.seq:
        shown = shown[ids.index(left_off) + 1 :]
    elif skipped:
        return await read_activity(gateway, session)
    else:
        oldest = shown if page.older_at is None else await _oldest(gateway, session.key, newest)
        earlier = Activity(birth=_birth(session, oldest))
    now = replace(earlier, total=newest.total, running=newest.session_info.has_active_run, tasks=tasks)
    read = list(turns(shown, now.last_turn))
    if summed := next((turn for turn in reversed(read) if turn.sums_usage), None):
        # Only the raw row says how large the context behind a summed usage was.
        raw = await read_tail(gateway, session.key, newest.total - summed.rows[0].seq + 1)
        by_id = {row.id: row for row in raw if row.usage.context}
        read = list(turns((by_id.get(row.id, row) for row in shown), now.last_turn))
    return reduce(_after, read, now)


def last_words(rows: Iterable[Message]) -> tuple[tuple[bool, str], ...]:
    """The last things that were said in these rows, as in `Activity.recent`."""
    return reduce(_after, turns(rows), Activity()).recent


def _without_inner_posts(page: list[Message], kept_id: str | None) -> list[Message]:
    """Keep only the ends of a page that is all posts of jobs. Thousands may lie behind the last request."""
    if not all(is_injected(message) and message.id != kept_id for message in page):
        return page
    return page[:_FIRST_LOOK] + page[_FIRST_LOOK:][-1:]


def _after(activity: Activity, turn: Turn) -> Activity:
    """The activity one turn later."""
    last, size = turn.rows[-1], turn.context_tokens
    activity = replace(activity, newest=last, last_turn=turn.without_rows())
    if compactions := [row.seq for row in turn.rows if row.is_compaction_row]:
        activity = replace(activity, compacted_seq=compactions[-1])
    if size == 0:
        activity = replace(activity, reply_tokens=None, reply_seq=0, failed=None)
    # A failure counts unless a compaction, which may have cured it, is the last word.
    if (size != 0 or last.is_assistant) and turn.ending not in (Ending.NO_REPLY_YET, Ending.CONTINUES):
        activity = replace(activity, failed=turn.cause if turn.ending is Ending.FAILED else None)
    if turn.cause in (Cause.HEARTBEAT, Cause.KEEPER):
        # Its size counts only until a turn of the conversation gives one.
        return replace(activity, reply_tokens=size) if size and not activity.reply_seq else activity
    if size:
        activity = replace(activity, reply_tokens=size, reply_seq=last.seq)
    if not (talk := [row for row in turn.rows if not (row.is_compaction_row or row.is_reset_row)]):
        return activity
    asked = [(True, turn.words)] if turn.words and talk[0] is turn.prompt else []
    recent = (*activity.recent, *asked, *((False, speech.text) for speech in turn.speech))[-RECENT_KEPT:]
    spoke_at = talk[-1].at if turn.cause is Cause.PERSON else activity.spoke_at
    return replace(activity, recent=recent, spoke_at=spoke_at, moved_at=talk[-1].at, moved_seq=talk[-1].seq)


async def measured(gateway: Gateway, session: Session, activity: Activity) -> Activity:
    """Add the size of all that follows the last compaction. Only the first time reads the whole transcript."""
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


async def failed_size(gateway: Gateway, session: Session) -> int | None:
    """The size of the first request that failed: that of the last that worked, and of the text added since.

    None where that is unknown: no request has worked, or media came in between.
    """
    added: list[Message] = []
    async for page in Transcript(gateway, session).pages(first=_FIRST_LOOK):
        for message in reversed(page):
            usage = message.usage
            if message.is_assistant and ending_of(message) is Ending.FAILED:
                added = []
            elif not usage.prompt:
                added.append(message)
            elif any(message.media or message.lacks_media for message in added):
                return None
            else:
                added_tokens = sum(estimate_tokens(message.text) for message in added)
                return (usage.context or usage.prompt) + usage.output + added_tokens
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


def _birth(session: Session, oldest: list[Message]) -> GenerationStart | None:
    start = max((index for index, message in enumerate(oldest) if message.is_reset_row), default=0)
    if not (opening := oldest[start : start + _FIRST_LOOK]):
        return None
    first, by_command = opening[0], any(map(is_clearing, opening[:2]))
    birth = GenerationStart(
        session.session_id, first.id, first.at, has_reset_row=first.is_reset_row, by_command=by_command
    )
    birth = replace(
        birth,
        kept_messages=first.is_reset_row and first.seq > 1,
        anchor_id=next((message.id for message in opening if not message.is_reset_row), ""),
    )
    for index, message in enumerate(opening):
        if marker := marker_of(message):
            calls = next(turns(opening[index:])).model_calls
            return replace(
                birth, at=message.at, marker=marker, tokens=calls[0].usage.prompt or None if calls else None
            )
    return birth
