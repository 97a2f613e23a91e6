"""Ending a generation, and making sure by message ids that it has ended."""

import asyncio
from dataclasses import dataclass

from keeper_core.base.errors import BusyError, KeeperError, RefusedError
from keeper_core.config.schema import Cutover
from keeper_core.gateway.client import Gateway
from keeper_core.gateway.history import Transcript, read_after_cutover
from keeper_core.gateway.markers import marker_of
from keeper_core.gateway.messages import Message
from keeper_core.gateway.sessions import Session
from keeper_core.state.archive import Archive
from keeper_core.state.journal import Intent, Method
from keeper_core.state.manifest import Outline

GUARANTEES: dict[Method, str] = {
    "rewind": "The Gateway refuses it while a turn runs, so no work is cut. It can be undone.",
    "reset": "It cannot be fenced: a message sent in the last instant is cut off, then quoted in the note. "
    "It cannot be undone.",
}
_USE_RESET = 'To end it by reset instead, set cutover = "reset" for this session in the config.'
_HARMLESS_LEFTOVER_CHARS = 4000


def choose_method(gateway: Gateway, outline: Outline, wanted: Cutover) -> Method:
    """Rewind where it exists and can empty the context."""
    if not outline.anchor_id:
        raise KeeperError("The session holds no messages, so there is nothing to roll over.", code="empty")
    obstacles = {
        f"OpenClaw {gateway.hello.version} has no rewind": not gateway.can_rewind,
        "OpenClaw's own reset kept messages that no rewind removes": outline.reset_seq > 1,
        "a rewind removes nothing from before the first user message": not outline.first_user_id
        or outline.chars_before_user > _HARMLESS_LEFTOVER_CHARS,
    }
    obstacle = next((obstacle for obstacle, applies in obstacles.items() if applies), None)
    if obstacle and wanted == "rewind":
        raise KeeperError(
            f'cutover = "rewind" cannot work here: {obstacle}. Set cutover = "auto".', code="cutover"
        )
    return "reset" if obstacle or wanted == "reset" else "rewind"


async def cut(gateway: Gateway, intent: Intent, outline: Outline) -> None:
    if intent.method == "reset":
        return await gateway.reset(intent.key, intent.session_id)
    try:
        await gateway.rewind(intent.key, outline.first_user_id)
    except RefusedError as refusal:
        raise KeeperError(f"{refusal} {_USE_RESET}", code="cutover") from None


async def still_holds(gateway: Gateway, session: Session, message_id: str) -> bool:
    transcript = Transcript(gateway, session)
    async for page in transcript.pages():
        if any(message.id == message_id for message in page):
            return True
    if transcript.missing:
        raise KeeperError("The Gateway withheld part of the transcript, so the cutover cannot be verified.")
    return False


@dataclass(frozen=True)
class Aftermath:
    """What the session holds after a cutover."""

    session: Session
    old: list[Message]
    new: list[Message]


async def verify(gateway: Gateway, archive: Archive, intent: Intent) -> Aftermath:
    """Raises unless the archived conversation is gone from the session."""
    outline = archive.manifest.outline
    after = await _read_aftermath(gateway, archive)
    # On a long transcript the Gateway may have hidden earlier user messages, which now show.
    while intent.method == "rewind" and not after.new and (users := [m for m in after.old if m.is_user]):
        try:
            await gateway.rewind(intent.key, users[0].id)
        except BusyError:
            break
        before, after = after, await _read_aftermath(gateway, archive)
        if len(after.old) >= len(before.old):
            raise _removed_nothing()
    reset_since = any(message.is_reset_row for message in after.new) and intent.method == "rewind"
    if not reset_since and any(message.id == outline.newest_id for message in after.old):
        raise _removed_nothing()
    return after


async def _read_aftermath(gateway: Gateway, archive: Archive) -> Aftermath:
    outline = archive.manifest.outline
    session = await gateway.session(archive.manifest.key)
    messages = await Transcript(gateway, session).read_all()
    if any(message.id == outline.anchor_id for message in messages):
        raise _removed_nothing()
    archived = await asyncio.to_thread(lambda: {m.id for m in archive.messages()}) if messages else set()

    def is_old(message: Message) -> bool:
        was_hidden = message.seq < outline.first_user_seq and message.at <= outline.newest_at
        return message.id in archived or was_hidden

    return Aftermath(session, [m for m in messages if is_old(m)], [m for m in messages if not is_old(m)])


def _removed_nothing() -> KeeperError:
    return KeeperError(
        f"The Gateway answered ok, but the old conversation is still there. {_USE_RESET}", code="cutover"
    )


async def caught_messages(gateway: Gateway, intent: Intent, outline: Outline) -> list[Message]:
    """What came between the last check and the cutover, from every place where a Gateway leaves it."""
    ended = Session(intent.key, intent.session_id)
    stored = await read_after_cutover(gateway, ended, intent.shown_id, outline.newest_id)
    interrupted = (await gateway.status(intent.key)).interrupted
    # A note that a restart interrupted is left there too.
    unstored = [m for m in interrupted if m.id not in intent.interrupted_before and not marker_of(m)]
    caught = {message.id: message for message in [*map(Message, intent.caught), *stored, *unstored]}
    return list(caught.values())
