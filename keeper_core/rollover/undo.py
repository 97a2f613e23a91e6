"""Bringing the previous generation back."""

import asyncio
import math
from collections.abc import Iterable
from contextlib import suppress

from keeper_core.base.cautions import Caution
from keeper_core.base.errors import BusyError, KeeperError, UnreachableError
from keeper_core.base.progress import OnProgress, Step
from keeper_core.base.tasks import finish_despite_cancel
from keeper_core.base.text import plural
from keeper_core.gateway.activity import read_activity
from keeper_core.gateway.ended import read_ended
from keeper_core.gateway.history import Transcript
from keeper_core.gateway.sessions import Session, Status
from keeper_core.keeper import Keeper
from keeper_core.rollover.attempt import Attempt
from keeper_core.rollover.checks import freshly
from keeper_core.rollover.cutover_result import still_holds
from keeper_core.rollover.external_resets import record_generation
from keeper_core.rollover.outcome import Outcome
from keeper_core.state.archive import Archive, ancestors, own_archives
from keeper_core.state.journal import PendingUndo, Record
from keeper_core.state.manifest import Outline
from keeper_core.transcript.messages import Message
from keeper_core.transcript.turns import turns


class Undo:
    def __init__(self, keeper: Keeper, key: str, on_progress: OnProgress | None = None) -> None:
        self.keeper, self.key, self._on_progress = keeper, key, on_progress
        self.gateway = keeper.gateway

    async def target(self) -> Archive:
        """The generation that `run` would bring back. Raises KeeperError, saying why, if there is none."""
        await self.keeper.identify()
        return (await self._target(await self.gateway.session(self.key)))[0]

    async def turns_since(self) -> int:
        """Count the turns that people have had since the rollover, which an undo takes out of the context."""
        rows = await Transcript(self.gateway, await self.gateway.session(self.key)).read_all()
        return _requests_in(rows)

    async def run(self) -> Outcome:
        attempt = Attempt(self.keeper, self.key, self._on_progress, "undo")
        return await attempt.locked(lambda: self._run(attempt))

    async def _run(self, attempt: Attempt) -> Outcome:
        with attempt.step(Step.CHECK):
            await settle_undo(self.keeper, self.key)
            status = await attempt.idle_status()
            previous, leaf = await self._target(status.session)
        current = await attempt.write_archive(status)
        if current.manifest.outline.reset_id != previous.manifest.outline.reset_id:
            raise _impossible("the session has been reset since", previous)
        with attempt.step(Step.RECHECK):
            status = await freshly(attempt.idle_status)
            if status.newest_id != current.manifest.outline.newest_id:
                raise BusyError("a message arrived meanwhile")
        try:
            return await finish_despite_cancel(self._switch(attempt, status, current, previous, leaf))
        except KeeperError:
            with suppress(KeeperError):  # if the Gateway is gone, the next run settles it
                await settle_undo(self.keeper, self.key)
            raise

    async def _switch(
        self, attempt: Attempt, status: Status, current: Archive, previous: Archive, leaf: str
    ) -> Outcome:
        """Switch to the old branch. The hold comes first, or a watching keeper would roll it over at once."""
        gateway, key, outline = self.gateway, self.key, previous.manifest.outline
        with attempt.step(Step.CUT_OVER):
            pending = PendingUndo(
                current.folder.name, self.keeper.config.rules_for(key).held, outline.anchor_id
            )
            self.keeper.journal.set_pending_undo(key, pending)
            self.keeper.choose(key, held=True)
            attempt.archive = current = current.marked("undo")
            self.keeper.journal.forget_generation(key)
            try:
                await gateway.switch_branch(key, leaf)
            except UnreachableError:  # perhaps only the answer was lost
                if not await still_holds(gateway, status.session, outline.anchor_id):
                    raise
        with attempt.step(Step.VERIFY):
            if not await still_holds(gateway, status.session, outline.anchor_id):
                raise _impossible(
                    "the Gateway answered ok but did not bring it back", previous, code="cutover"
                )
            ended = await read_ended(gateway, status.session, status.shown_id)
            if late := ended.after(status.shown_id, status.newest_id):
                attempt.archive = await asyncio.to_thread(current.with_late, late)
                attempt.warnings += attempt.archive.manifest.outline.gaps
                attempt.warnings.append(
                    Caution.CAUGHT_BY_UNDO.about(messages=plural(len(late), "late message"))
                )
        summary = (
            f"generation {previous.manifest.generation} is back, and the keeper leaves the session alone"
        )
        if count := await asyncio.to_thread(_requests_in, current.messages()):
            summary += f". The agent no longer has the {plural(count, 'turn')} since the rollover"
        attempt.record("undo", summary)
        self.keeper.journal.set_pending_undo(key, None)
        await record_generation(self.keeper, key)
        return attempt.outcome("undo", summary)

    async def _target(self, session: Session) -> tuple[Archive, str]:
        if self.keeper.journal.is_unfinished(self.key):
            fix = "Finish it, or run `keeper-tui abandon` first."
            raise KeeperError("Its last rollover is unfinished.", fix, code="no_undo")
        ended = [
            archive
            for archive in own_archives(self.keeper.store, self.key)
            if archive.manifest.kind != "checkpoint"
        ]
        if not ended:
            why = "The keeper has never rolled this session over, so there is nothing to undo."
            raise KeeperError(why, code="no_undo")
        birth = (await read_activity(self.gateway, session)).birth
        abandoned = ended[-1] if ended[-1].manifest.kind == "abandoned" else None
        previous = next(ancestors(ended, birth.marker if birth else ""), abandoned)
        if previous is None and birth and birth.marker:
            why = "The previous generation's archive is not in this state folder, as after a prune, and undo needs it."
            raise KeeperError(why, code="no_undo")
        if previous is None:
            raise _impossible("this conversation has been started afresh since its last rollover", ended[-1])
        leaves = await self.gateway.branch_leaves(self.key)
        if not (leaf := _leaf_of(previous.manifest.outline, leaves, birth.at if birth else math.inf)):
            raise _impossible(
                "OpenClaw no longer has the conversation from before the rollover, as after a reset", previous
            )
        if not session.can_undo(by_rewind=True):
            why = "another program holds this session's context, and would go on with an empty one"
            raise _impossible(why, previous)
        return previous, leaf


def _requests_in(rows: Iterable[Message]) -> int:
    return sum(turn.is_request for turn in turns(rows))


def _leaf_of(outline: Outline, leaves: dict[str, float], ended_by: float) -> str | None:
    """Find a generation's branch. OpenClaw may add hidden entries after its last message, so then time tells."""
    if outline.newest_id in leaves:
        return outline.newest_id
    later = [(at, leaf) for leaf, at in leaves.items() if outline.newest_at - 0.001 <= at <= ended_by]
    return min(later)[1] if later else None


async def settle_undo(keeper: Keeper, key: str) -> None:
    """Record an undo that broke off after its switch, or take back its hold. The caller holds the lock."""
    if pending := keeper.journal.pending_undo(key):
        session = await keeper.gateway.session(key)
        if await still_holds(keeper.gateway, session, pending.brings_back):
            summary = "the previous generation is back, and the keeper leaves the session alone"
            with suppress(FileNotFoundError):  # pruned since
                await _add_late(keeper, Archive.open(keeper.store.folder(key) / pending.archive))
            keeper.journal.record(Record(key, keeper.clock(), "undo", summary, pending.archive))
        else:
            keeper.choose(key, held=pending.was_held or None)
            with suppress(FileNotFoundError):  # pruned since
                current = Archive.open(keeper.store.folder(key) / pending.archive)
                if await still_holds(keeper.gateway, session, current.manifest.outline.anchor_id):
                    current.marked("checkpoint")
        keeper.journal.set_pending_undo(key, None)


async def _add_late(keeper: Keeper, replaced: Archive) -> None:
    """Archive what came between the last check and the switch."""
    made = replaced.manifest
    ended = await read_ended(keeper.gateway, Session(made.key, made.session_id), made.outline.newest_id)
    if late := ended.after(made.outline.newest_id):
        await asyncio.to_thread(replaced.with_late, late)


def _impossible(why: str, archive: Archive, code: str = "no_undo") -> KeeperError:
    return KeeperError(
        f"Undo is not possible: {why}.", f"The transcript is in {archive.transcript}", code=code
    )
