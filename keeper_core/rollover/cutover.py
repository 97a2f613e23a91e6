"""The two ways to end a generation, and making sure by message ids that it has ended."""

import asyncio
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from keeper_core.base.errors import BusyError, KeeperError, RefusedError
from keeper_core.config.schema import CutoverChoice
from keeper_core.gateway.client import Gateway
from keeper_core.gateway.history import Transcript, read_after_cutover
from keeper_core.gateway.markers import marker_of
from keeper_core.gateway.messages import Message
from keeper_core.gateway.sessions import Session
from keeper_core.state.archive import Archive
from keeper_core.state.journal import Intent, Method
from keeper_core.state.manifest import Outline

_USE_RESET = 'To end it by reset instead, set cutover = "reset" for this session in the config.'
_HARMLESS_LEFTOVER_CHARS = 4000


@dataclass(frozen=True)
class Aftermath:
    """What the session holds after a cutover."""

    session: Session
    old: list[Message]
    new: list[Message]


class Cutover(ABC):
    """Ends the generation that `archive` holds."""

    method: ClassVar[Method]
    guarantee: ClassVar[str]

    def __init__(self, gateway: Gateway, archive: Archive) -> None:
        self.gateway, self.archive = gateway, archive
        self.key, self.outline = archive.manifest.key, archive.manifest.outline

    @abstractmethod
    async def cut(self) -> None: ...

    async def verify(self) -> Aftermath:
        """Raises unless the archived conversation is gone from the session."""
        after = await self._finished(await self._aftermath())
        if self._still_ends_as_archived(after):
            raise _removed_nothing()
        return after

    async def _finished(self, after: Aftermath) -> Aftermath:
        return after

    def _still_ends_as_archived(self, after: Aftermath) -> bool:
        return any(message.id == self.outline.newest_id for message in after.old)

    async def _aftermath(self) -> Aftermath:
        outline, session = self.outline, await self.gateway.session(self.key)
        messages = await Transcript(self.gateway, session).read_all()
        if any(message.id == outline.anchor_id for message in messages):
            raise _removed_nothing()
        archived = (
            await asyncio.to_thread(lambda: {m.id for m in self.archive.messages()}) if messages else set()
        )

        def is_old(message: Message) -> bool:
            was_hidden = message.seq < outline.first_user_seq and message.at <= outline.newest_at
            return message.id in archived or was_hidden

        return Aftermath(session, [m for m in messages if is_old(m)], [m for m in messages if not is_old(m)])


class Rewind(Cutover):
    method = "rewind"
    guarantee = "The Gateway refuses it while a turn runs, so no work is cut. It can be undone."

    async def cut(self) -> None:
        try:
            await self.gateway.rewind(self.key, self.outline.first_user_id)
        except RefusedError as refusal:
            raise KeeperError(str(refusal), _USE_RESET, code="cutover") from None

    async def _finished(self, after: Aftermath) -> Aftermath:
        """On a long transcript the Gateway may have hidden earlier user messages, which now show."""
        while not after.new and (users := [message for message in after.old if message.is_user]):
            try:
                await self.gateway.rewind(self.key, users[0].id)
            except BusyError:
                break
            before, after = after, await self._aftermath()
            if len(after.old) >= len(before.old):
                raise _removed_nothing()
        return after

    def _still_ends_as_archived(self, after: Aftermath) -> bool:
        return not any(message.is_reset_row for message in after.new) and super()._still_ends_as_archived(
            after
        )


class Reset(Cutover):
    method = "reset"
    guarantee = (
        "It cannot be fenced: a message sent in the last instant is cut off, then quoted in the note. "
        "It cannot be undone."
    )

    async def cut(self) -> None:
        await self.gateway.reset(self.key, self.archive.manifest.session_id)


CUTOVERS: dict[Method, type[Cutover]] = {"rewind": Rewind, "reset": Reset}


def best_cutover(gateway: Gateway) -> type[Cutover]:
    return Rewind if gateway.can.rewind else Reset


def choose_cutover(gateway: Gateway, outline: Outline, wanted: CutoverChoice) -> type[Cutover]:
    """The Gateway's best, unless the user wants a reset or a rewind would not empty the context."""
    if not outline.anchor_id:
        raise KeeperError("The session holds no messages, so there is nothing to roll over.", code="empty")
    if best_cutover(gateway) is Reset:
        obstacle = "this OpenClaw has no rewind"
    elif outline.reset_seq > 1:
        obstacle = "OpenClaw's own reset kept messages that no rewind removes"
    elif not outline.first_user_id or outline.chars_before_user > _HARMLESS_LEFTOVER_CHARS:
        obstacle = "a rewind removes nothing from before the first user message"
    else:
        return Reset if wanted == "reset" else Rewind
    if wanted == "rewind":
        raise KeeperError(
            f'cutover = "rewind" cannot work here: {obstacle}.', 'Set cutover = "auto".', code="cutover"
        )
    return Reset


async def still_holds(gateway: Gateway, session: Session, message_id: str) -> bool:
    transcript = Transcript(gateway, session)
    async for page in transcript.pages():
        if any(message.id == message_id for message in page):
            return True
    if transcript.missing:
        raise KeeperError("The Gateway withheld part of the transcript, so the cutover cannot be verified.")
    return False


async def caught_messages(gateway: Gateway, intent: Intent, outline: Outline) -> list[Message]:
    """What came between the last check and the cutover, from every place where a Gateway leaves it."""
    ended = Session(intent.key, intent.session_id)
    stored = await read_after_cutover(gateway, ended, intent.shown_id, outline.newest_id)
    interrupted = (await gateway.status(intent.key)).interrupted
    # A note that a restart interrupted is left there too.
    unstored = [m for m in interrupted if m.id not in intent.interrupted_before and not marker_of(m)]
    caught = {message.id: message for message in [*map(Message, intent.caught), *stored, *unstored]}
    return list(caught.values())


def _removed_nothing() -> KeeperError:
    return KeeperError(
        "The Gateway answered ok, but the old conversation is still there.", _USE_RESET, code="cutover"
    )
