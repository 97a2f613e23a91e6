"""Rolling a session over and undoing that: by hand, or as the policy has decided."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import NamedTuple

from keeper_core.base.errors import KeeperError
from keeper_core.base.progress import OnProgress
from keeper_core.gateway.sessions import Status
from keeper_core.keeper import Keeper
from keeper_core.notify.recipients import queue_results, tell_results
from keeper_core.policy.assessment import Assessment
from keeper_core.rollover.checks import idle_checks, require
from keeper_core.rollover.compaction import Compaction
from keeper_core.rollover.outcome import Outcome, Result
from keeper_core.rollover.plan import Plan, rehearse
from keeper_core.rollover.rollover import BY_HAND, Rollover
from keeper_core.rollover.undo import Undo, settle_undo
from keeper_core.state.manifest import Manifest

Rehearsal = Callable[[Keeper, Status, str], Awaitable[Outcome]]

_IDLE_TRIES, _IDLE_PAUSE = 240, 0.5


class UndoPreview(NamedTuple):
    brings_back: Manifest
    turns_lost: int


async def roll_over(
    keeper: Keeper,
    key: str,
    *,
    plan: Plan | None = None,
    before: Assessment | None = None,
    on_progress: OnProgress | None = None,
) -> Result:
    """Roll a session over because the user asks, as `plan` showed if they saw one, and tell whoever should hear.

    `before` is the session as the caller has just seen it.
    """
    rollover = Rollover(keeper, key, on_progress=on_progress)
    if before is None:
        with suppress(KeeperError):  # the rollover meets the same fault, and reports it
            before = await keeper.examine(key)
    with _queuing_its_post(rollover, before):
        outcome = await (rollover.confirm(plan) if plan else rollover.run())
    untold = await tell_results(keeper, [Result(before, outcome)])
    return Result(before, replace(outcome, warnings=(*outcome.warnings, *untold)))


async def preview(keeper: Keeper, key: str, on_progress: OnProgress | None = None) -> Plan | Outcome:
    return await Rollover(keeper, key, on_progress=on_progress).preview()


async def checkpoint(keeper: Keeper, key: str, on_progress: OnProgress | None = None) -> Outcome:
    return await Rollover(keeper, key, on_progress=on_progress).checkpoint()


async def resume(keeper: Keeper, key: str, on_progress: OnProgress | None = None) -> Outcome:
    return await Rollover(keeper, key, on_progress=on_progress).resume()


async def undo(keeper: Keeper, key: str, on_progress: OnProgress | None = None) -> Outcome:
    return await Undo(keeper, key, on_progress).run()


async def finish_undo(keeper: Keeper, key: str) -> None:
    """Settle an undo that was interrupted."""
    with keeper.store.lock(key):
        await settle_undo(keeper, key)


async def preview_undo(keeper: Keeper, key: str) -> UndoPreview:
    """Raises KeeperError, saying why, if there is nothing to undo."""
    possible = Undo(keeper, key)
    return UndoPreview((await possible.target()).manifest, await possible.turns_since())


async def until_idle(keeper: Keeper, key: str) -> None:
    """Wait up to two minutes for a session's work to end, such as the turn of the command that asked."""
    for _ in range(_IDLE_TRIES):
        await asyncio.sleep(_IDLE_PAUSE)
        if all(check.passed for check in idle_checks(await keeper.gateway.status(key))):
            return


async def follow_policy(
    keeper: Keeper, assessment: Assessment, on_progress: OnProgress | None = None
) -> Outcome:
    """Do what the policy has decided for one session."""
    key, decision = assessment.key, assessment.decision
    if decision.action == "compact":
        return await Compaction(keeper, key, decision.reason, on_progress, automatic=True).run()
    if decision.action not in ("rollover", "checkpoint"):
        return Outcome(key, decision.action, decision.reason)
    due = decision.action == "rollover"
    rollover = Rollover(keeper, key, reason=decision.reason, automatic=due, on_progress=on_progress)
    with _queuing_its_post(rollover, assessment):
        return await (rollover.run() if due else rollover.checkpoint())


async def rehearse_forced(keeper: Keeper, key: str, rehearsal: Rehearsal = rehearse) -> Outcome:
    """Work out what a rollover by hand would do, or another `rehearsal`, and change nothing."""
    try:
        status = await keeper.gateway.status(key)
        require(idle_checks(status))
        return await rehearsal(keeper, status, BY_HAND)
    except Exception as error:
        return Outcome.of_error(key, KeeperError.of(error))


async def close_orphan(
    keeper: Keeper, key: str, *, force: bool = False, on_progress: OnProgress | None = None
) -> Outcome:
    """Close an unfinished rollover whose session is gone."""
    return await Rollover(keeper, key, automatic=not force, on_progress=on_progress).run()


@contextmanager
def _queuing_its_post(rollover: Rollover, before: Assessment | None) -> Iterator[None]:
    """Queue the webhook's post at once. After Ctrl+C a rollover may still complete, but nobody gets its outcome."""
    try:
        yield
    finally:
        if rollover.completed:
            with suppress(KeeperError, OSError):  # `tell_results` meets the same fault, and names it
                queue_results(rollover.keeper, [Result(before, rollover.completed)])
