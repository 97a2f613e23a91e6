"""Carrying a decision out, or rehearsing a forced rollover."""

from keeper_core.base.errors import KeeperError
from keeper_core.base.progress import OnProgress
from keeper_core.keeper import Keeper
from keeper_core.policy.assessment import Assessment
from keeper_core.rollover.checks import idle_checks, require
from keeper_core.rollover.outcome import Outcome
from keeper_core.rollover.plan import rehearse
from keeper_core.rollover.rollover import BY_HAND, Rollover


async def act(
    keeper: Keeper, assessment: Assessment, force: bool = False, on_progress: OnProgress | None = None
) -> Outcome:
    """Do what the policy decided for one session; with `force`, roll it over whatever it decided."""
    key, decision = assessment.key, assessment.decision
    if force:
        return await Rollover(keeper, key, on_progress=on_progress).run()
    if decision.action not in ("rollover", "checkpoint"):
        return Outcome(key, decision.action, decision.reason)
    due = decision.action == "rollover"
    rollover = Rollover(keeper, key, reason=decision.reason, automatic=due, on_progress=on_progress)
    return await (rollover.run() if due else rollover.checkpoint())


async def rehearse_forced(keeper: Keeper, key: str) -> Outcome:
    try:
        status = await keeper.gateway.status(key)
        require(idle_checks(status))
        return await rehearse(keeper, status, BY_HAND)
    except Exception as error:
        return Outcome.of_error(key, KeeperError.of(error))


async def close_orphan(
    keeper: Keeper, key: str, *, force: bool = False, on_progress: OnProgress | None = None
) -> Outcome:
    """Close an unfinished rollover whose session is gone."""
    return await Rollover(keeper, key, automatic=not force, on_progress=on_progress).run()
