"""The nine steps of a rollover. Up to step 5 the session is untouched; from step 6 the journal knows."""

import asyncio
from dataclasses import replace

from keeper_core.base.errors import BusyError, KeeperError
from keeper_core.base.progress import Step
from keeper_core.base.text import plural
from keeper_core.gateway.client import STILL_ACTIVE
from keeper_core.gateway.history import collecting_messages
from keeper_core.gateway.markers import is_request
from keeper_core.gateway.sessions import Status
from keeper_core.keeper import Keeper
from keeper_core.rollover import cutover
from keeper_core.rollover.handover import Handover, flush_memory
from keeper_core.rollover.operation import OnProgress, Operation, finish_despite_cancel
from keeper_core.rollover.outcome import Outcome
from keeper_core.rollover.plan import Plan, make_plan
from keeper_core.rollover.restore import restore_card, restore_settings
from keeper_core.state.archive import Archive, current_generation, list_archives
from keeper_core.state.journal import Intent

BY_HAND = "the user asked for it"
CHANGED = "changed"  # the code of the error that asks for a new preview
_RETAKES = 2


class Rollover(Operation):
    """One session's rollover: `run` it whole, or `preview` it and then `confirm` the plan.

    An `automatic` one asks the policy again under the lock. Nothing waives a step.
    """

    def __init__(
        self,
        keeper: Keeper,
        key: str,
        *,
        reason: str = BY_HAND,
        automatic: bool = False,
        on_progress: OnProgress | None = None,
    ) -> None:
        super().__init__(keeper, key, on_progress)
        self.reason, self.automatic = reason, automatic
        self._generation = self._current_generation()

    async def run(self) -> Outcome:
        """Finish the session's unfinished rollover if it has one, else make a new one."""
        return await self._locked(self._run)

    async def checkpoint(self) -> Outcome:
        """Steps 1 to 4 only."""
        plan = await self.preview()
        return (
            plan
            if isinstance(plan, Outcome)
            else replace(self._outcome("checkpoint", self.reason), note=plan.note)
        )

    async def preview(self) -> Plan | Outcome:
        """Steps 1 to 4. The plan holds no lock, and dropping it leaves a checkpoint and nothing else."""
        return await self._locked(self._preview)

    async def confirm(self, plan: Plan) -> Outcome:
        """Steps 5 to 9. Deferred with the error code "changed" if the plan no longer shows the session."""
        return await self._locked(lambda: self._confirm(plan))

    async def _run(self) -> Outcome:
        if intent := self.journal.intent(self.key):
            return await self._recover(intent)
        return await self._from_the_start()

    async def _from_the_start(self, kept: Intent | None = None, began: str = "") -> Outcome:
        for _ in range(1 + _RETAKES):
            plan = await self._prepare(kept, flush=True)
            began = began or plan.archive.manifest.outline.first_id
            if plan.archive.manifest.outline.first_id != began:
                raise BusyError("the session was reset meanwhile")
            if intent := await self._recheck(plan):
                return await finish_despite_cancel(self._commit(plan, intent))
            kept = kept and replace(kept, edited=False)
        raise BusyError("new messages keep arriving")

    async def _preview(self) -> Plan:
        self._require_finished()
        self._generation = self._current_generation()
        plan = await self._prepare()
        self._record("checkpoint", self.reason)
        return plan

    async def _confirm(self, plan: Plan) -> Outcome:
        self._require_finished()
        intent = await self._recheck(plan)
        if intent and await flush_memory(self.keeper, plan.status.session):
            approved, plan = plan.archive.manifest.outline, await self._prepare(plan.intent)
            nobody_spoke = plan.archive.manifest.outline.last_request_id == approved.last_request_id
            intent = await self._recheck(plan) if nobody_spoke else None
        if intent is None:
            raise BusyError("the session changed after the preview was made", code=CHANGED)
        return await finish_despite_cancel(self._commit(plan, intent))

    async def _recover(self, intent: Intent) -> Outcome:
        """The Gateway, not the journal, says whether the cutover happened."""
        self.reason, self.automatic = intent.reason, False
        self._generation = self._current_generation()
        with self._step(Step.CHECK):
            self._archive = archive = Archive.open(self.keeper.store.folder(self.key) / intent.archive)
            session = await self.gateway.session(self.key)
            uncut = await cutover.still_holds(self.gateway, session, archive.manifest.outline.anchor_id)
            self._detail = f"an earlier run stopped {'before' if uncut else 'after'} the cutover"
        if not uncut:
            return await finish_despite_cancel(self._complete(archive, intent, resumed=True))
        return await self._start_again(archive, intent)

    async def _start_again(self, archive: Archive, intent: Intent) -> Outcome:
        """The old intent stays until a new one replaces it, as its cutover may still be on its way."""
        outline = archive.manifest.outline
        status = await self.gateway.status(self.key)
        kept = replace(intent, edited=intent.edited and status.newest_id == outline.newest_id)
        try:
            return await self._from_the_start(kept, outline.first_id)
        except KeeperError as error:
            if self.journal.intent(self.key) not in (None, intent):
                raise
            if not await cutover.still_holds(self.gateway, status.session, outline.anchor_id):
                return await finish_despite_cancel(
                    self._complete(archive, self.journal.save(intent), resumed=True)
                )
            if isinstance(error, BusyError):
                self.journal.clear(self.key)
            raise

    # Steps 2 to 4

    async def _prepare(self, kept: Intent | None = None, *, flush: bool = False) -> Plan:
        with self._step(Step.CHECK):
            status = await self._check()
            if flush and await flush_memory(self.keeper, status.session):
                self._detail = "the agent saved its memory"
                status = await self._idle_status()
        archive = await self._write_archive(status)
        with self._step(Step.COMPOSE):
            plan = await make_plan(self.keeper, status, archive, self.reason, kept)
            self._archive = plan.archive
            self._detail = f"{len(plan.note.text):,} characters, memory: {plan.note.memory_provider}"
        return plan

    async def _check(self) -> Status:
        status = await self._idle_status()
        if self._current_generation() != self._generation:
            raise BusyError("another keeper has just rolled it over")
        if (
            self.automatic
            and (decision := (await self.keeper.examine(self.key)).decision).action != "rollover"
        ):
            raise BusyError(decision.reason)
        return status

    # Step 5

    async def _recheck(self, plan: Plan) -> Intent | None:
        """The intent to journal, or None if the archive is no longer the whole conversation."""
        with self._step(Step.RECHECK):
            intact = not await asyncio.to_thread(plan.archive.verify)
            status = await self._idle_status()
            if not (intact and _is_unchanged(status, plan)):
                self._detail = "the session or its archive has changed"
                return None
            return replace(
                plan.intent,
                settings=await self.gateway.chosen_settings(status.session, self.keeper.setup),
                card=await self.gateway.progress_card(self.key),
                shown_id=status.shown_id,
                interrupted_before=tuple(message.id for message in status.interrupted),
                started_at=self.keeper.clock(),
            )

    # Step 6

    async def _commit(self, plan: Plan, intent: Intent) -> Outcome:
        with self._step(Step.CUT_OVER):
            self.journal.save(intent)
            async with collecting_messages(self.gateway, plan.status.session) as strays:
                try:
                    # The sync above takes time, so look once more: the gap that is left is one round trip.
                    if not _is_unchanged(await self._idle_status(), plan):
                        raise BusyError("a message arrived at the last moment", code=CHANGED)
                    await cutover.cut(self.gateway, intent, plan.archive.manifest.outline)
                except BusyError as busy:
                    self.journal.clear(self.key)
                    if busy.code == STILL_ACTIVE:
                        self._warnings.append(
                            "The refused reset may have aborted a turn. Check that the last request was answered."
                        )
                    raise
                finally:
                    if strays and self.journal.is_unfinished(self.key):
                        intent = self.journal.save(
                            replace(intent, caught=tuple(stray.raw for stray in strays))
                        )
            self._detail = f"by {intent.method}"
        outcome = await self._complete(plan.archive, intent, resumed=False)
        return replace(
            outcome, note=replace(plan.note, text=(outcome.archive and outcome.archive.note()) or "")
        )

    # Steps 7 to 9

    async def _complete(self, archive: Archive, intent: Intent, *, resumed: bool) -> Outcome:
        with self._step(Step.VERIFY):
            after = await cutover.verify(self.gateway, archive, intent)
            if left := sum(message.is_user for message in after.old):
                self._warnings.append(
                    f"{plural(left, 'old user message')} could not be removed from the context."
                )
            if caught := await cutover.caught_messages(self.gateway, intent, archive.manifest.outline):
                intent = self.journal.save(replace(intent, caught=tuple(message.raw for message in caught)))
                archive = await asyncio.to_thread(archive.with_late, caught)
                self._warnings.append(
                    f"{plural(len(caught), 'message')} came just before the cutover, and went into the archive and "
                    "the note. Check that the last request was answered."
                )
            self._archive = archive = archive.marked("rollover")
            self._detail = "the old context is gone"
        with self._step(Step.RESTORE):
            if resumed and any(map(is_request, after.new)):
                self._detail = "left as they are, as the user has been active since"
            else:
                self._detail = str(
                    await restore_settings(self.keeper, after.session, intent, resumed=resumed)
                )
            await restore_card(self.keeper, intent)
        with self._step(Step.HAND_OVER):
            handover = Handover(self.keeper, intent, archive)
            self._warnings += await handover.deliver()
            self._warnings += await handover.announce(after.session)
            self._archive = handover.archive
            self._detail = "the note is in the new history"
        self._warnings += [*archive.manifest.outline.faults, *archive.manifest.outline.withheld]
        if self.keeper.config.rules_for(self.key).held:
            self.keeper.choose(self.key, held=None)
        self._record("rollover", self.reason)
        self.journal.forget_generation(self.key)
        self.journal.clear(self.key)
        return replace(self._outcome("rollover", self.reason), cutover=intent.method)

    def _current_generation(self) -> int:
        return current_generation(list_archives(self.keeper.store, self.key))

    def _require_finished(self) -> None:
        if self.journal.is_unfinished(self.key):
            raise BusyError("an earlier rollover is unfinished: finish or abandon it first")


def _is_unchanged(status: Status, plan: Plan) -> bool:
    manifest = plan.archive.manifest
    return (status.session.session_id, status.newest_id) == (manifest.session_id, manifest.outline.newest_id)
