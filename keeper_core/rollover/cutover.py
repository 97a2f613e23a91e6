"""The ways to end a generation, and the evidence that it has ended, and by the keeper's own hand."""

from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import replace
from typing import ClassVar

from keeper_core.base.cautions import Caution
from keeper_core.base.errors import BusyError, KeeperError, RefusedError
from keeper_core.base.text import file_size, one_line, plural
from keeper_core.config.schema import CutoverChoice
from keeper_core.gateway.client import Gateway
from keeper_core.gateway.ended import Ended, read_ended, reset_time
from keeper_core.gateway.sessions import Session
from keeper_core.keeper import Keeper
from keeper_core.rollover.cutover_result import (
    CutoverResult,
    OvertakenError,
    read_cutover_result,
    still_holds,
)
from keeper_core.state.archive import Archive
from keeper_core.state.journal import Intent, Method
from keeper_core.state.manifest import Outline
from keeper_core.transcript.markers import marker_of
from keeper_core.transcript.messages import Message
from keeper_core.transcript.speech import is_clearing

CUTOVER_SECONDS = 10  # from the journal's entry until a request that arrived has been carried out
# Each rewind copies all earlier generations, so without a limit OpenClaw's store grows with their square.
MOST_REWINDS, MOST_COPIED_BYTES = 20, 32_000_000
_USE_RESET = 'To end it by reset instead, set cutover = "reset" for this session in the config.'
_HARMLESS_LEFTOVER_CHARS = 4000
_DEAF_TO_RESET = ("lossless-claw",)  # where a reset keeps the session's id


class Cutover(ABC):
    """Ends the generation that `archive` holds."""

    method: ClassVar[Method]
    guarantee: ClassVar[str]

    def __init__(self, keeper: Keeper, archive: Archive, intent: Intent) -> None:
        self.keeper, self.archive, self.intent = keeper, archive, intent
        self.gateway, self.key, self.outline = keeper.gateway, intent.key, archive.manifest.outline

    @abstractmethod
    async def cut(self) -> None:
        """End the generation, and add what that reveals to `intent`."""

    @abstractmethod
    def _explains(self, after: CutoverResult, ended: Ended) -> bool:
        """Whether this cutover alone would leave the session so."""

    async def verify(self) -> tuple[CutoverResult, list[Message]]:
        """Check that this cutover has removed the archived conversation, and find what arrived late."""
        after, ended = await read_cutover_result(self.gateway, self.archive), await self.ended()
        if any(message.id == self.outline.anchor_id for message in after.old):
            raise _removed_nothing()
        if why := self._overtaken(after, ended):
            raise OvertakenError(why)
        after = await self._finished(after, ended)
        if self._still_ends_as_archived(after):
            raise _removed_nothing()
        return after, await self.late(after, ended)

    def _overtaken(self, after: CutoverResult, ended: Ended) -> Caution | None:
        markers = set(filter(None, map(marker_of, after.new)))
        if markers:
            return None if self.intent.marker in markers else Caution.MOVED_ON
        if ended.was_deleted:
            return Caution.DELETED
        if self.intent.clearings or any(map(is_clearing, after.new)):
            return Caution.CLEARED
        if not (self.keeper.journal.was_asked(self.key) and self._explains(after, ended)):
            return Caution.NOT_OURS
        return None

    async def _finished(self, after: CutoverResult, ended: Ended) -> CutoverResult:
        return after

    def _still_ends_as_archived(self, after: CutoverResult) -> bool:
        return any(message.id == self.outline.newest_id for message in after.old)

    async def ended(self) -> Ended:
        anchor = self.intent.shown_id or self.outline.newest_id
        session = Session(self.key, self.intent.session_id)
        try:
            return await read_ended(self.gateway, session, anchor)
        except OSError:  # OpenClaw's own file; the events have still told of what came late
            return Ended(self.gateway, session)

    async def late(self, after: CutoverResult, ended: Ended) -> list[Message]:
        """What came between the last check and the end, from every place where a Gateway leaves it."""
        intent = self.intent
        stored = ended.after(intent.shown_id, self.outline.newest_id)
        for session_id, message_id in intent.clearings:
            stored += (await read_ended(self.gateway, Session(self.key, session_id), message_id)).messages()
        interrupted = (await self.gateway.status(self.key)).interrupted
        # A note that a restart interrupted is left there too.
        unstored = [m for m in interrupted if m.id not in intent.interrupted_before and not marker_of(m)]
        caught = {message.id: message for message in [*map(Message, intent.caught), *stored, *unstored]}
        live = {message.id for message in after.new}
        return [message for message in caught.values() if message.id not in live]


class Rewind(Cutover):
    method = "rewind"
    guarantee = "OpenClaw refuses it while a turn runs, so no work is cut."

    async def cut(self) -> None:
        self.keeper.journal.set_asked(self.key, True)
        try:
            await self.gateway.rewind(self.key, self.outline.first_user_id)
        except RefusedError as refusal:
            self.keeper.journal.set_asked(self.key, False)
            await self.gateway.session(self.key)  # if it was deleted, that is the news
            raise KeeperError(str(refusal), _USE_RESET, code="cutover") from None

    def _explains(self, after: CutoverResult, ended: Ended) -> bool:
        return after.session.session_id != self.intent.session_id and not after.reset_id

    async def _finished(self, after: CutoverResult, ended: Ended) -> CutoverResult:
        if not after.new and any(message.is_truncated for message in ended.after(self.intent.shown_id)):
            await self._take_back(ended)
        # On a long transcript the Gateway may have hidden earlier user messages, which now show.
        while not after.new:
            first = next((message for message in after.old if message.is_user), None)
            if first is None:
                break
            try:
                await self.gateway.rewind(self.key, first.id)
            except BusyError:
                break
            before, after = after, await read_cutover_result(self.gateway, self.archive)
            if len(after.old) >= len(before.old):
                raise _removed_nothing()
        return after

    async def _take_back(self, ended: Ended) -> None:
        """Switch back to the branch that the rewind left, as no call gives a large message of it."""
        if leaves := await self.gateway.branch_leaves(self.key):
            with suppress(BusyError):  # the user was quicker, so the archive names what it lacks
                leaf = ended.ids[-1]
                await self.gateway.switch_branch(self.key, leaf if leaf in leaves else next(iter(leaves)))
            if await still_holds(self.gateway, ended.session, self.outline.anchor_id):
                self.keeper.journal.clear(self.key)
                raise BusyError("a large message arrived at the last moment, so the rewind was taken back")

    def _still_ends_as_archived(self, after: CutoverResult) -> bool:
        return not after.reset_id and super()._still_ends_as_archived(after)


class Reset(Cutover):
    method = "reset"
    guarantee = (
        "A message sent in the last instant would be cut off: the note then quotes it, and you are told."
    )

    async def cut(self) -> None:
        self.keeper.journal.set_asked(self.key, True)
        reset_to = await self.gateway.reset(self.key, self.intent.session_id)
        self.intent = replace(self.intent, reset_to=reset_to)

    def _explains(self, after: CutoverResult, ended: Ended) -> bool:
        """Every reset leaves the same traces. Where the answer to ours was lost, only its time tells it apart."""
        if self.intent.reset_to and self.intent.reset_to != self.intent.session_id:
            return after.session.session_id == self.intent.reset_to
        if ended.was_replaced_by(after.session, after.reset_id) is False:
            return False
        asked_at = self.intent.started_at + self.gateway.now() - self.keeper.clock()
        reset_at = reset_time(self.gateway, after.session, after.new) or 0
        return bool(self.intent.reset_to) or -1 < reset_at - asked_at < CUTOVER_SECONDS


class Outside(Cutover):
    """Someone else has made the cutover, and the user asks for a note all the same."""

    method = "outside"
    guarantee = "The session is not cut: the note joins what it holds."

    async def cut(self) -> None:
        pass

    async def verify(self) -> tuple[CutoverResult, list[Message]]:
        after = await read_cutover_result(self.gateway, self.archive)
        if why := self._overtaken(after, Ended(self.gateway, after.session)):
            raise OvertakenError(why)
        return replace(after, old=[]), []

    def _explains(self, after: CutoverResult, ended: Ended) -> bool:
        return after.generation == self.intent.reset_to


CUTOVERS: dict[Method, type[Cutover]] = {"rewind": Rewind, "reset": Reset, "outside": Outside}


def best_cutover(gateway: Gateway) -> type[Cutover]:
    return Rewind if gateway.can.rewind else Reset


def require_clearable(keeper: Keeper, session: Session) -> None:
    if keeper.setup.is_acp(session):
        refusal = Caution.ACP.about()
        raise KeeperError(refusal.cause, refusal.fix, code="unsupported")


def choose_cutover(
    keeper: Keeper,
    session: Session,
    outline: Outline,
    wanted: CutoverChoice,
    generation: int,
    copied_bytes: int,
) -> tuple[Method, str]:
    """Pick the way to end this generation, and say why if that is a reset which the user did not ask for."""
    if not outline.anchor_id:
        raise KeeperError("The session holds no messages, so there is nothing to roll over.", code="empty")
    obstacle, is_deaf = "", keeper.setup.context_plugin in _DEAF_TO_RESET
    if best_cutover(keeper.gateway) is Reset:
        obstacle = "this OpenClaw has no rewind"
    elif session.runs_in_harness:
        obstacle = f"a rewind is not known to clear the context that {one_line(session.runtime)} holds"
    elif outline.reset_seq > 1:
        obstacle = "OpenClaw's own reset kept messages that no rewind removes"
    elif not outline.first_user_id or outline.chars_before_user > _HARMLESS_LEFTOVER_CHARS:
        obstacle = "a rewind removes nothing from before the first user message"
    elif wanted == "auto" and not is_deaf and (generation > MOST_REWINDS or copied_bytes > MOST_COPIED_BYTES):
        obstacle = (
            f"a rewind would make OpenClaw copy {plural(generation, 'generation')}, {file_size(copied_bytes)}"
        )
    elif wanted != "reset":
        return "rewind", ""
    if wanted == "rewind":
        raise KeeperError(
            f'cutover = "rewind" cannot work here: {obstacle}.', 'Set cutover = "auto".', code="cutover"
        )
    if is_deaf and keeper.gateway.can.rewind:
        raise KeeperError(
            f"With the plugin {keeper.setup.context_plugin}, a reset would leave the old context in place.",
            f"Turn the plugin off for a rollover, as {obstacle}." if obstacle else 'Set cutover = "auto".',
            code="unsupported",
        )
    return "reset", obstacle


def _removed_nothing() -> KeeperError:
    return KeeperError(
        "The Gateway answered ok, but the old conversation is still there.", _USE_RESET, code="cutover"
    )
