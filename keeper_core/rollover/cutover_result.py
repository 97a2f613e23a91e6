"""What a session holds once its archived generation has ended, told apart by message ids."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

from keeper_core.base.cautions import Caution
from keeper_core.base.errors import KeeperError
from keeper_core.gateway.client import Gateway
from keeper_core.gateway.history import Transcript
from keeper_core.gateway.sessions import Session
from keeper_core.state.archive import Archive
from keeper_core.transcript.messages import Message


class OvertakenError(KeeperError):
    """Someone else has acted on the session, and that stands."""

    code = "overtaken"

    def __init__(self, why: Caution) -> None:
        self.notice = why.about()
        super().__init__(self.notice.cause, self.notice.fix)


@dataclass(frozen=True)
class CutoverResult:
    """What the session holds after a cutover."""

    session: Session
    old: list[Message]
    new: list[Message]

    @property
    def reset_id(self) -> str:
        """The id of a reset row since the archive was made, if there is one."""
        return next((message.id for message in reversed(self.new) if message.is_reset_row), "")

    @property
    def generation(self) -> str:
        """A name for the live generation, which changes with every rewind, reset and deletion."""
        return f"{self.session.session_id} {self.reset_id}"


async def read_cutover_result(gateway: Gateway, archive: Archive) -> CutoverResult:
    outline, session = archive.manifest.outline, await gateway.session(archive.manifest.key)
    messages = await Transcript(gateway, session).read_all()
    archived = await asyncio.to_thread(_ids_in, archive) if messages else set()

    def is_old(message: Message) -> bool:
        was_hidden = message.seq < outline.first_user_seq and message.at <= outline.newest_at
        return message.id in archived or was_hidden

    return CutoverResult(session, [m for m in messages if is_old(m)], [m for m in messages if not is_old(m)])


def _ids_in(archive: Archive) -> set[str]:
    """The ids of its messages. Its landmarks stand in for a transcript that cannot be read."""
    outline = archive.manifest.outline
    ids = {outline.first_id, outline.first_user_id, outline.newest_id, outline.reset_id} - {""}
    with suppress(KeeperError, OSError):
        ids.update(message.id for message in archive.messages())
    return ids


async def still_holds(gateway: Gateway, session: Session, message_id: str) -> bool:
    transcript = Transcript(gateway, session)
    async for page in transcript.pages():
        if any(message.id == message_id for message in page):
            return True
    if transcript.missing:
        raise KeeperError("The Gateway withheld part of the transcript, so the cutover cannot be verified.")
    return False
