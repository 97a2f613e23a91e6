"""Finding out what there is to search: the archives, and each live generation that the Gateway will give."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field

from keeper_core.base.errors import KeeperError, NoSessionError, UnreachableError
from keeper_core.gateway.client import Gateway
from keeper_core.gateway.history import Transcript
from keeper_core.recall.generations import Live, Past
from keeper_core.state.archive import own_archives
from keeper_core.state.compaction_notes import saved_notes
from keeper_core.state.store import Store
from keeper_core.transcript.markers import handle_of
from keeper_core.transcript.speech import GUEST, speaker_of

_READS_AT_ONCE = 4


@dataclass
class PastReader:
    """Collects the pasts that recall searches.

    `gateway` is None when it is known not to answer. `faults` says which live generations are missing.
    """

    store: Store
    gateway: Gateway | None
    faults: list[str] = field(default_factory=list)

    async def session(self, key: str) -> Past:
        live = await self._live(key)
        past = Past(self.store, key, await asyncio.to_thread(own_archives, self.store, key), live)
        if live and not (live.exists or past.archives):
            raise NoSessionError(key)
        return past

    async def for_agent(self, key: str) -> Past:
        """A session's past, unless its agent is answering somebody other than the owner."""
        past = await self.session(key)
        if past.live and past.live.is_guests_turn:
            raise KeeperError(
                "Recall is for the owner alone, and somebody else is asking.",
                "If this is the owner, add their id to commands.ownerAllowFrom in openclaw.json.",
                code="not_owner",
            )
        return past

    async def everything(self, on_read: Callable[[int, int], None] = lambda done, due: None) -> list[Past]:
        keys = {archive.manifest.key for archive in await asyncio.to_thread(own_archives, self.store)}
        try:
            keys.update(session.key for session in (await self.gateway.sessions() if self.gateway else ()))
        except KeeperError as error:
            self._do_without(error)
        pasts: list[Past] = []
        turn = asyncio.Semaphore(_READS_AT_ONCE)

        async def gather(key: str) -> None:
            async with turn:
                live = await self._live(key)
            pasts.append(Past(self.store, key, own_archives(self.store, key), live))
            on_read(len(pasts), len(keys))

        await asyncio.gather(*map(gather, keys))
        return sorted(pasts, key=lambda past: past.key)

    async def opened_by(self, handle: str) -> Past:
        """An agent may have saved its handle, so the Gateway must show that the user has not cleared it since."""
        if self.gateway:
            for note in await asyncio.to_thread(saved_notes, self.store):
                if handle_of(note.marker) == handle_of(handle):
                    past = await self.for_agent(note.key)
                    if past.live and note.first_id in past.live.ids:
                        return past
            for archive in await asyncio.to_thread(own_archives, self.store):
                made = archive.manifest
                if made.marker and made.kind != "checkpoint" and handle_of(made.marker) == handle_of(handle):
                    past = await self.for_agent(made.key)
                    if past.live is None:
                        break
                    if archive.folder in {archive.folder for archive in past.lineage()}:
                        return past
            else:
                raise KeeperError(
                    "This handle opens nothing.",
                    "Use the one in this conversation's handover note. Without a note there is nothing to recall.",
                    code="no_handle",
                )
        raise UnreachableError(
            "Recall cannot check the handle without the Gateway.", "Ask the user to run: keeper-tui doctor"
        )

    async def _live(self, key: str) -> Live | None:
        if not (gateway := self.gateway):
            return None
        try:
            session = await gateway.session(key)
            messages = await Transcript(gateway, session).read_all()
            has_guests = any(speaker_of(row).startswith(GUEST) for row in messages if row.is_user)
            owner_id = (await gateway.setup()).owners.id_in(session) if has_guests else ""
        except UnreachableError as error:
            self._do_without(error)
        except KeeperError as error:
            if error.code == "no_session":
                return Live(exists=False)
            self.faults.append(f"Only the archives of {key} were searched. {error}")
        else:
            return await asyncio.to_thread(Live.of, messages, session.session_id, owner_id)
        return None

    def _do_without(self, error: KeeperError) -> None:
        if self.gateway:
            self.faults.append(without_gateway(error))
        self.gateway = None


def without_gateway(error: KeeperError) -> str:
    return (
        f"Only the archives were searched, and a /new since the newest of them cannot be seen. {error.cause}"
    )
