"""The ways into the pipeline: a whole rollover, a checkpoint, or a preview and then its confirmation."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import TypeVar

from keeper_core.base.cautions import Caution
from keeper_core.base.errors import BusyError, KeeperError
from keeper_core.base.progress import OnProgress, Operation
from keeper_core.base.tasks import finish_despite_cancel
from keeper_core.keeper import Keeper
from keeper_core.rollover.cutover_result import OvertakenError
from keeper_core.rollover.handover import flush_memory
from keeper_core.rollover.outcome import Outcome
from keeper_core.rollover.pipeline import CHANGED, Order, Pipeline
from keeper_core.rollover.plan import Plan
from keeper_core.rollover.recovery import give_way, recover
from keeper_core.state.archive import last_rollover, own_archives

T = TypeVar("T")

BY_HAND = "the user asked for it"
_RESUMED = "the session was reset, and the user asked for a note"


class Rollover:
    """One session's rollover. An `automatic` one asks the policy again under the lock. Nothing waives a step."""

    def __init__(
        self,
        keeper: Keeper,
        key: str,
        *,
        reason: str = BY_HAND,
        automatic: bool = False,
        on_progress: OnProgress | None = None,
    ) -> None:
        self.keeper, self.key, self.reason, self.automatic = keeper, key, reason, automatic
        self._on_progress = on_progress
        self._rolled = self._last_rollover()
        self.completed: Outcome | None = None  # also where it was cancelled too late to stop

    async def run(self) -> Outcome:
        """Finish the session's unfinished rollover if it has one, else make a new one."""

        def work(pipeline: Pipeline) -> Awaitable[Outcome]:
            intent = self.keeper.journal.intent(self.key)
            return recover(pipeline, intent) if intent else pipeline.run()

        return await self._attempt(work)

    async def checkpoint(self) -> Outcome:
        """Steps 1 to 4 only."""

        async def work(pipeline: Pipeline) -> Outcome:
            plan = await self._prepare(pipeline)
            pipeline.record("checkpoint", self.reason)
            return Outcome(self.key, "checkpoint", self.reason, plan.archive, plan.note, checks=plan.checks)

        return await self._attempt(work, "checkpoint", Order(self.reason))

    async def preview(self) -> Plan | Outcome:
        """Steps 1 to 4. The plan holds no lock, and dropping it leaves its archive and nothing else."""
        return await self._attempt(self._prepare, order=Order(self.reason))

    async def _prepare(self, pipeline: Pipeline) -> Plan:
        self._require_finished()
        return replace(await pipeline.prepare(), steps=tuple(pipeline.steps.values()))

    async def confirm(self, plan: Plan) -> Outcome:
        """Steps 5 to 9. Deferred with the error code "changed" if the plan no longer shows the session."""

        async def work(pipeline: Pipeline) -> Outcome:
            self._require_finished()
            pipeline.archive = plan.archive
            pipeline.steps |= {progress.step: progress for progress in plan.steps}
            final, intent = plan, await pipeline.recheck(plan)
            if intent and await flush_memory(self.keeper, plan.status.session):
                final = await pipeline.prepare(plan.intent)
                approved, now = (made.archive.manifest.outline.last_request_id for made in (plan, final))
                intent = await pipeline.recheck(final) if now == approved else None
            if intent is None:
                raise BusyError("the session changed after the preview was made", code=CHANGED)
            return await finish_despite_cancel(pipeline.commit(final, intent))

        return await self._attempt(work)

    async def resume(self) -> Outcome:
        """Hand a note to a session that was reset outside the keeper, from the generation that this ended."""

        async def work(pipeline: Pipeline) -> Outcome:
            self._require_finished()
            return await pipeline.resume()

        return await self._attempt(work, "resume", Order(_RESUMED))

    async def _attempt(
        self,
        work: Callable[[Pipeline], Awaitable[T]],
        operation: Operation = "rollover",
        order: Order | None = None,
    ) -> T | Outcome:
        order = order or Order(self.reason, self.automatic, self._rolled)
        pipeline = Pipeline(self.keeper, self.key, order, self._on_progress, operation)

        async def unless_overtaken() -> T | Outcome:
            try:
                return await work(pipeline)
            except KeeperError as error:
                overtaken = OvertakenError(Caution.DELETED) if error.code == "no_session" else error
                if not (
                    isinstance(overtaken, OvertakenError) and self.keeper.journal.is_unfinished(self.key)
                ):
                    raise
                return await give_way(pipeline, overtaken, unasked_for=self.automatic)

        try:
            return await pipeline.locked(unless_overtaken)
        finally:
            self.completed = pipeline.completed
            self._rolled = self._last_rollover()

    def _last_rollover(self) -> int | None:
        keeper = self.keeper
        return last_rollover(own_archives(keeper.store, self.key)) if keeper.is_identified else None

    def _require_finished(self) -> None:
        if self.keeper.journal.is_unfinished(self.key):
            raise BusyError("an earlier rollover is unfinished: finish or abandon it first")
