"""The nine steps of a rollover. Up to step 5 the session is untouched; from step 6 the journal knows."""

import asyncio
from dataclasses import dataclass, replace
from typing import Literal

from keeper_core.base.cautions import Caution
from keeper_core.base.errors import BusyError, KeeperError
from keeper_core.base.progress import OnProgress, Operation, Step
from keeper_core.base.tasks import finish_despite_cancel
from keeper_core.base.text import plural
from keeper_core.gateway.client import STILL_ACTIVE
from keeper_core.gateway.ended import collecting_messages
from keeper_core.gateway.sessions import Status
from keeper_core.gateway.settings import chosen_settings, progress_card
from keeper_core.keeper import Keeper
from keeper_core.rollover.attempt import Attempt
from keeper_core.rollover.checks import freshly
from keeper_core.rollover.cutover import CUTOVERS, require_clearable
from keeper_core.rollover.cutover_result import CutoverResult, read_cutover_result
from keeper_core.rollover.external_resets import archive_ended, offered, record_generation
from keeper_core.rollover.handover import Handover, flush_memory
from keeper_core.rollover.hold import Hold, is_holdable
from keeper_core.rollover.outcome import Outcome
from keeper_core.rollover.plan import Plan, make_plan
from keeper_core.rollover.restore import keep_a_name, restore_card, restore_settings
from keeper_core.rollover.system_events import require_events_taken
from keeper_core.state.archive import LATE, Archive, last_rollover, own_archives
from keeper_core.state.journal import Intent, Method
from keeper_core.transcript.messages import Message
from keeper_core.transcript.speech import is_clearing, is_request

CHANGED = "changed"  # the code of the error that asks for a new preview
_RETAKES = 2


@dataclass(frozen=True)
class Order:
    """Why a pipeline runs."""

    reason: str
    automatic: bool = False  # the policy is asked again under the lock
    last_rollover: int | None = None  # as the caller knew it, if it means one generation and no later


class Pipeline(Attempt):
    """Steps 2 to 9. Step 1, the lock, is `Attempt.locked`, inside which all of these run."""

    def __init__(
        self, keeper: Keeper, key: str, order: Order, on_progress: OnProgress | None, operation: Operation
    ) -> None:
        super().__init__(keeper, key, on_progress, operation)
        self.order = order
        self.completed: Outcome | None = None
        self._hold = Hold(keeper.gateway, key)

    async def run(self, kept: Intent | None = None, began: str = "") -> Outcome:
        """Roll the session over. `kept` is an earlier intent, for the generation that `began` with that id."""
        for _ in range(1 + _RETAKES):
            plan = await self.prepare(kept, flush=True)
            began = began or plan.archive.manifest.outline.first_id
            if plan.archive.manifest.outline.first_id != began:
                raise BusyError("the session was reset meanwhile")
            if intent := await self.recheck(plan):
                return await finish_despite_cancel(self.commit(plan, intent))
            kept = kept and replace(kept, edited=False)
        raise BusyError("new messages keep arriving")

    async def prepare(self, kept: Intent | None = None, *, flush: bool = False) -> Plan:
        status = await self._check(flush=flush, is_new=kept is None)
        archive = await self.write_archive(status)
        return await self._compose(status, archive, kept)

    async def commit(self, plan: Plan, intent: Intent) -> Outcome:
        async with self._hold.taken(intent.marker):
            intent = await self._cut_over(plan, intent)
            outcome = await self.complete(plan.archive, intent, resumed=False)
        return replace(
            outcome, note=replace(plan.note, text=(outcome.archive and outcome.archive.note()) or "")
        )

    async def complete(self, archive: Archive, intent: Intent, *, resumed: bool) -> Outcome:
        async with self._hold.taken(intent.marker):
            after, archive, intent = await self._verify(archive, intent)
            if intent.method != "outside":
                with self.tolerating():
                    await self._restore(after, intent, resumed=resumed)
            await self._hand_over(after, archive, intent)
        self.raise_tolerated()
        outcome = await self._close(archive, intent)
        if kept := next((notice for notice in self.warnings if notice.kind is Caution.KEPT_CONTEXT), None):
            self.warnings.remove(kept)
            raise KeeperError(kept.cause, kept.fix, code="kept_context")
        can_be_undone = after.session.can_undo(by_rewind=intent.method == "rewind")
        self.completed = replace(outcome, can_be_undone=can_be_undone)
        return self.completed

    async def resume(self) -> Outcome:
        """Steps 2, 4 and 9, after a cutover that was someone else's."""
        with self.step(Step.CHECK):
            status = await self.idle_status()
            await archive_ended(self.keeper, status.session)
            if not await is_holdable(self.gateway, self.key):
                await require_events_taken(self.keeper, status.session)
            archive = offered(self.keeper, self.key)
            after = await read_cutover_result(self.gateway, archive)
        plan = await self._compose(status, archive, None, "outside")
        intent = replace(plan.intent, reset_to=after.generation, started_at=self.keeper.clock())
        self.journal.set_asked(self.key, True)
        return await finish_despite_cancel(
            self.complete(plan.archive, self.journal.save(intent), resumed=True)
        )

    async def _check(self, *, flush: bool, is_new: bool) -> Status:
        """Step 2. A rollover that is taken up again has been decided already."""
        with self.step(Step.CHECK):
            status = await self.idle_status()
            require_clearable(self.keeper, status.session)
            if is_new:
                await self._require_still_wanted()
            if self.operation == "rollover" and not await is_holdable(self.gateway, self.key):
                await require_events_taken(self.keeper, status.session)  # before the work of archiving
            await archive_ended(self.keeper, status.session)
            if flush and await flush_memory(self.keeper, status.session):
                self.detail = "the agent saved its memory"
                return await self.idle_status()
            return status

    async def _require_still_wanted(self) -> None:
        if self.order.last_rollover not in (None, last_rollover(own_archives(self.keeper.store, self.key))):
            raise BusyError("another keeper has just rolled it over")
        if self.order.automatic:
            decision = (await self.keeper.examine(self.key)).decision
            if decision.action != "rollover":
                raise BusyError(decision.reason)

    async def _compose(
        self, status: Status, archive: Archive, kept: Intent | None, method: Method | None = None
    ) -> Plan:
        """Step 4. Step 3, which an undo shares, is `Attempt.write_archive`."""
        with self.step(Step.COMPOSE):
            plan = await make_plan(
                self.keeper, status, archive, kept.reason if kept else self.order.reason, kept, method
            )
            self.archive = plan.archive
            self.detail = f"{len(plan.note.text):,} characters, memory: {plan.note.memory_provider}"
            return plan

    async def recheck(self, plan: Plan) -> Intent | None:
        """Step 5. The intent to journal, or None if the archive is no longer the whole conversation."""
        with self.step(Step.RECHECK):
            intact = not await asyncio.to_thread(plan.archive.verify)
            status = await self.idle_status()
            if not (intact and plan.still_shows(status)):
                self.detail = "the session or its archive has changed"
                return None
            return replace(
                plan.intent,
                settings=await chosen_settings(self.gateway, status.session, self.keeper.setup),
                card=await progress_card(self.gateway, self.key),
                shown_id=status.shown_id,
                interrupted_before=tuple(message.id for message in status.interrupted),
                started_at=self.keeper.clock(),
            )

    async def _cut_over(self, plan: Plan, intent: Intent) -> Intent:
        """Step 6."""
        cutover = CUTOVERS[intent.method](self.keeper, plan.archive, intent)
        with self.step(Step.CUT_OVER):
            if not self.journal.is_unfinished(self.key):  # else an earlier request may be on its way
                self.journal.set_asked(self.key, False)
            self.journal.save(intent)
            async with collecting_messages(self.gateway, self.key) as strays:
                try:
                    if intent.method == "reset" or not self._hold.is_on:
                        await require_events_taken(self.keeper, plan.status.session)
                    # The sync above takes time, so look once more: the gap that is left is one round trip.
                    if not plan.still_shows(await freshly(self.idle_status)):
                        raise BusyError("a message arrived at the last moment", code=CHANGED)
                    await (
                        self._hold.through_reset(cutover.cut()) if intent.method == "reset" else cutover.cut()
                    )
                except BusyError as busy:
                    self.journal.clear(self.key)
                    if busy.code == STILL_ACTIVE:
                        self.warnings.append(Caution.TURN_ABORTED.about())
                    raise
                finally:
                    learnt = _with_strays(cutover.intent, strays, self._hold.cut_off)
                    if learnt != intent and self.journal.is_unfinished(self.key):
                        with self.tolerating():
                            intent = learnt
                            self.journal.save(intent)
            self.detail = f"by {intent.method}"
            return intent

    async def _verify(self, archive: Archive, intent: Intent) -> tuple[CutoverResult, Archive, Intent]:
        """Step 7."""
        with self.step(Step.VERIFY):
            after, caught = await CUTOVERS[intent.method](self.keeper, archive, intent).verify()
            if left := sum(message.is_user for message in after.old):
                self.warnings.append(Caution.OLD_LEFT.about(messages=plural(left, "old user message")))
            intent = replace(intent, caught=tuple(message.raw for message in caught))
            with self.tolerating():
                if caught:
                    self.warnings.append(Caution.CAUGHT.about(messages=plural(len(caught), "message")))
                    self.journal.save(intent)
                    archive = await asyncio.to_thread(archive.with_late, caught)
                    if LATE in archive.manifest.other_files:
                        self.warnings.append(Caution.ARCHIVE_DAMAGED.about())
                self.archive = archive = archive if intent.method == "outside" else archive.marked("rollover")
            self.detail = "" if intent.method == "outside" else "the old context is gone"
            return after, archive, intent

    async def _restore(self, after: CutoverResult, intent: Intent, *, resumed: bool) -> None:
        """Step 8."""
        with self.step(Step.RESTORE):
            if resumed and any(map(is_request, after.new)):
                self.detail = "left as they are, as the user has been active since"
            else:
                self.detail = str(await restore_settings(self.keeper, after.session, intent, resumed=resumed))
            await restore_card(self.keeper, intent)
            await keep_a_name(self.keeper, after.session, intent)
            if intent.had_goal and not after.session.goal:
                self.warnings.append(Caution.GOAL_CLEARED.about())

    async def _hand_over(self, after: CutoverResult, archive: Archive, intent: Intent) -> None:
        """Step 9."""
        with self.step(Step.HAND_OVER):
            handover = Handover(self.keeper, intent, archive, after, self.tolerating, self._hold)
            self.warnings += await handover.deliver()
            self.warnings += await handover.announce(after.session)
            self.archive, self.detail = handover.archive, "the note is in the new history"

    async def _close(self, archive: Archive, intent: Intent) -> Outcome:
        self.warnings += archive.manifest.outline.gaps
        if self.keeper.config.rules_for(self.key).held:
            self.keeper.choose(self.key, held=None)
        action: Literal["rollover", "resume"] = "resume" if intent.method == "outside" else "rollover"
        self.record(action, intent.reason)
        self.journal.forget_generation(self.key)
        self.journal.clear(self.key)
        await record_generation(self.keeper, self.key)
        return replace(
            self.outcome(action, intent.reason), cutover=intent.method if action == "rollover" else None
        )


def _with_strays(intent: Intent, strays: list[tuple[str, Message]], cut_off: list[str]) -> Intent:
    """Add what came during the cutover.

    A /new from a chat may leave no message, but only a session that is neither the old nor the new one."""
    known = ("", intent.session_id, intent.reset_to)
    clearings = {
        session_id: message.id
        for session_id, message in reversed(strays)
        if is_clearing(message) or (intent.reset_to and session_id not in known)
    }
    caught = tuple(message.raw for _, message in strays if not message.is_reset_row)
    caught += tuple(
        {
            "role": "user",
            "content": text,
            "timestamp": intent.started_at * 1000,
            "__openclaw": {"id": f"held-{number}"},
        }
        for number, text in enumerate(cut_off)
    )
    return replace(intent, caught=caught, clearings=tuple(clearings.items()))
