"""One pass over the sessions: decide, and act on the decision."""

import asyncio
import heapq
from collections.abc import Callable
from contextlib import suppress

from keeper_core.base.errors import KeeperError
from keeper_core.base.progress import OnProgress
from keeper_core.config.keys import is_whole_key
from keeper_core.keeper import Keeper
from keeper_core.policy.assessment import Assessment
from keeper_core.rollover.outcome import Outcome, Result
from keeper_core.state.presence import record_pass

_READS_AT_ONCE = 8


async def run_once(
    keeper: Keeper,
    *,
    only: str | None = None,
    force: bool = False,
    dry_run: bool = False,
    on_progress: OnProgress | None = None,
    also_read: int = 0,
    on_news: Callable[[str], object] = lambda line: None,
) -> list[Result]:
    """Make one pass: unfinished rollovers first, then the largest sessions. `force` applies to `only`.

    Only managed sessions have their transcripts read, and `also_read` of the largest and of the newest others,
    with all that are in a turn.
    `on_news` hears of new alerts, and of whatever could not be told to the webhook or a chat.
    """
    if force or not dry_run:  # the pipeline takes a fifth of a dry run's time to import
        from keeper_core.actions import rollovers
        from keeper_core.watch import external_changes

    await keeper.identify()
    listed = {} if only else {session.key: session for session in await keeper.sessions()}
    unfinished = keeper.journal.unfinished_keys(listed)
    managed = {key for key in listed if keeper.config.rules_for(key).managed}
    closer_look = {only} if only else managed | unfinished | keeper.config.listed_keys
    for measure in (lambda key: listed[key].tokens or 0, lambda key: listed[key].updated_at):
        closer_look |= set(heapq.nlargest(also_read, listed, key=measure))
    if also_read:  # their rows are behind
        closer_look |= {key for key, session in listed.items() if session.running}
    turns = asyncio.Semaphore(_READS_AT_ONCE)

    async def examine(key: str) -> Assessment | Result:
        try:
            async with turns:
                assessment = await keeper.examine(key, remember=not dry_run)
                if not dry_run:
                    await external_changes.catch_up(keeper, assessment)
                return keeper.assess(
                    assessment.session, assessment.facts.reading, unfinished=assessment.unfinished
                )
        except Exception as failure:
            error = KeeperError.of(failure)
            outcome = Outcome.of_error(key, error)
            if error.code == "no_session" and not only and key not in unfinished:
                hint = "" if is_whole_key(key) else f"; the config takes whole keys, such as agent:main:{key}"
                outcome = Outcome(key, "none", f"it is listed in the config, but does not exist{hint}")
            elif error.code == "no_session" and key in unfinished:
                outcome = Outcome(key, "none", "it no longer exists, so its rollover would be closed")
                if not dry_run:
                    outcome = await rollovers.close_orphan(keeper, key, force=force, on_progress=on_progress)
            return Result(None, outcome, listed=keeper.config.rules_for(key).managed)

    found = await asyncio.gather(*map(examine, sorted(closer_look)))
    assessments = [assessment for assessment in found if isinstance(assessment, Assessment)]
    assessments += [keeper.assess(session) for key, session in listed.items() if key not in closer_look]
    assessments.sort(
        key=lambda assessment: (not assessment.unfinished, -(assessment.count.tokens or 0), assessment.key)
    )
    forced = force and only is not None
    results = []
    for assessment in assessments:
        if not dry_run and forced:
            result = await rollovers.roll_over(
                keeper, assessment.key, before=assessment, on_progress=on_progress
            )
            return [result]
        if not dry_run:
            outcome = await rollovers.follow_policy(keeper, assessment, on_progress)
        elif forced and not assessment.unfinished:
            outcome = await rollovers.rehearse_forced(keeper, assessment.key)
        else:
            outcome = Outcome(assessment.key, assessment.decision.action, assessment.decision.reason)
        results.append(Result(assessment, outcome))
    if not (only or dry_run or keeper.read_only):
        record_pass(keeper.config, keeper.store, keeper.clock())
    results += [assessment for assessment in found if isinstance(assessment, Result)]
    if not dry_run:
        for line in await _tell(keeper, results, with_alerts=not only):
            on_news(line)
    return results


async def _tell(keeper: Keeper, results: list[Result], *, with_alerts: bool) -> list[str]:
    from keeper_core.bill.budget import alerts
    from keeper_core.bill.quota import IN_BACKGROUND, quota_alerts, read_quota, with_heaviest
    from keeper_core.notify import recipients
    from keeper_core.sessions.savings import read_recent

    fresh = []
    with suppress(KeeperError, OSError):  # the pass has done its work, and the next one tries again
        if with_alerts and recipients.wants_alerts(keeper):
            now = keeper.clock()
            raised = list(alerts(keeper.config.budget, await read_recent(keeper), now))
            raised += quota_alerts(with_heaviest(keeper, await read_quota(keeper, now, IN_BACKGROUND)), now)
            fresh = [alert.for_owner for alert in recipients.queue_alerts(keeper, raised)]
    return [*fresh, *await recipients.tell_results(keeper, results)]
