"""The seven steps of a compaction. It removes no stored message, so a crash leaves nothing to finish."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

from keeper_core.base.errors import BusyError, GatewayError, KeeperError
from keeper_core.base.progress import OnProgress, Step
from keeper_core.base.tasks import finish_despite_cancel
from keeper_core.base.text import one_line
from keeper_core.gateway.compaction import Compacted, compact, prepare_text, read_notes
from keeper_core.gateway.history import read_tail
from keeper_core.gateway.sessions import Status
from keeper_core.keeper import Keeper
from keeper_core.rollover.attempt import Attempt
from keeper_core.rollover.compaction_history import record_compactions
from keeper_core.rollover.compaction_plan import (
    CompactionPlan,
    make_compaction_plan,
    not_set_up,
    require_compactable,
)
from keeper_core.rollover.external_resets import archive_ended
from keeper_core.rollover.outcome import Outcome
from keeper_core.rollover.pipeline import CHANGED
from keeper_core.state.compaction_notes import SavedNote, delete_note, drop_old_notes, save_note
from keeper_core.transcript.turns import turns


class Compaction(Attempt):
    """One compaction of one session, or one half of it. An `automatic` one asks the policy again under the lock."""

    def __init__(
        self,
        keeper: Keeper,
        key: str,
        reason: str,
        on_progress: OnProgress | None = None,
        *,
        automatic: bool = False,
    ) -> None:
        super().__init__(keeper, key, on_progress, "compaction")
        self._reason, self._automatic = reason, automatic

    async def run(self) -> Outcome:
        async def work() -> Outcome:
            return await self._commit(await self._prepare())

        return await self.locked(work)

    async def preview(self) -> CompactionPlan | Outcome:
        """Steps 1 to 4. The plan holds no lock, and dropping it leaves a checkpoint and nothing else."""
        return await self.locked(self._prepare)

    async def confirm(self, plan: CompactionPlan) -> Outcome:
        """Steps 5 to 7. Deferred with the error code "changed" if the plan no longer shows the session."""
        self.archive = plan.archive
        self.steps |= {progress.step: progress for progress in plan.steps}
        return await self.locked(lambda: self._commit(plan))

    async def supply(self, dropped: Collection[float]) -> str | Outcome:
        """Steps 1 to 4 for a compaction that OpenClaw has begun, perhaps inside a turn. Gives the text to store."""

        async def work() -> str:
            with self.step(Step.CHECK):
                self._require_finished()
                status = await self.gateway.status(self.key)
                await archive_ended(self.keeper, status.session)
            plan = await self._plan(status, dropped)
            save_note(self.keeper.store, plan.saved(self.keeper.clock(), is_keepers=False))
            drop_old_notes(self.keeper.store, self.key)
            return plan.note.stored

        return await self.locked(work)

    async def _prepare(self) -> CompactionPlan:
        with self.step(Step.CHECK):
            self._require_finished()
            status = await self.idle_status()
            await require_compactable(self.keeper, status.session)
            if status.newest and status.newest.is_compaction_row:
                fix = "To give it a new note, roll it over."
                raise KeeperError("Nothing has been said since its last compaction.", fix, code="empty")
            if not status.session.tokens and not await self._has_reply():
                raise KeeperError("It holds no conversation to compact.", code="empty")
            if self._automatic:
                decision = (await self.keeper.examine(self.key)).decision
                if decision.action != "compact":
                    raise BusyError(decision.reason)
            await archive_ended(self.keeper, status.session)
        return await self._plan(status)

    async def _plan(self, status: Status, dropped: Collection[float] = ()) -> CompactionPlan:
        archive = await self.write_archive(status)
        with self.step(Step.COMPOSE):
            plan = await make_compaction_plan(self.keeper, status, archive, self._reason, dropped)
            self.archive = plan.archive
            self.detail = f"{len(plan.note.text):,} characters, memory: {plan.note.memory_provider}"
        return replace(plan, steps=tuple(self.steps.values()))

    async def _commit(self, plan: CompactionPlan) -> Outcome:
        with self.step(Step.RECHECK):
            self._require_finished()
            if not plan.still_shows(await self.idle_status()):
                raise BusyError("the session changed after its note was made", code=CHANGED)
        try:
            return await finish_despite_cancel(self._compact(plan))
        finally:
            with suppress(GatewayError):  # the companion also drops it by itself
                await prepare_text(self.gateway, self.key)

    async def _compact(self, plan: CompactionPlan) -> Outcome:
        saved = plan.saved(self.keeper.clock(), is_keepers=True)
        with self.step(Step.CUT_OVER):
            save_note(self.keeper.store, saved)
            try:
                reply = await self._ask(plan)
            except KeeperError as error:
                if not isinstance(error, GatewayError):  # after which it may have been carried out
                    delete_note(self.keeper.store, saved)
                raise
        with self.step(Step.VERIFY):
            plan = await self._verify(plan, saved, reply)
            self.detail = "the note is stored, and the newest turns are kept"
        recorded = await record_compactions(self.keeper, self.key, self.archive, tuple(self.steps.values()))
        if saved.marker not in recorded:
            cause = "The Gateway reports a compaction, but its transcript shows none."
            raise KeeperError(cause, "Look at it with: keeper-tui context", code="cutover")
        return replace(self.outcome("compact", self._reason), note=plan.note)

    async def _ask(self, plan: CompactionPlan) -> Compacted:
        marker, stamps = plan.request.marker, {row.stamp for row in plan.rows}
        await prepare_text(self.gateway, self.key, marker, plan.note.stored, stamps)
        notes = await read_notes(self.gateway, self.key)
        if not (notes and marker in notes.markers):  # the companion belongs to another state folder
            raise not_set_up()
        reply = await compact(self.gateway, self.key)
        if not reply.compacted:
            raise KeeperError(f"OpenClaw did not compact it: {one_line(reply.reason)}", code="empty")
        return reply

    async def _verify(self, plan: CompactionPlan, saved: SavedNote, reply: Compacted) -> CompactionPlan:
        """Check what OpenClaw has stored, and let the whole note end exactly where the tail begins."""
        if plan.note.stored.strip() not in reply.result.summary:
            delete_note(self.keeper.store, saved)
            raise KeeperError(
                "OpenClaw compacted it, but did not store the whole note. Nothing is lost from the archive.",
                "Give the agent a note with: keeper-tui rollover",
                code="handover",
            )
        notes = await read_notes(self.gateway, self.key)
        exact = await plan.with_tail_after(self.keeper, notes.dropped if notes else ())
        if exact.note.text != plan.note.text:
            save_note(self.keeper.store, replace(saved, text=exact.note.text))
            self.archive = plan.archive.with_note(exact.note.text, saved.marker)
        return exact

    async def _has_reply(self) -> bool:
        return any(turn.model_calls for turn in turns(await read_tail(self.gateway, self.key)))

    def _require_finished(self) -> None:
        if self.journal.is_unfinished(self.key):
            raise BusyError("a rollover is unfinished: finish or abandon it first")
