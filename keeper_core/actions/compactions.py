"""Compacting a session with the note: by hand, or when OpenClaw asks for a compaction's text."""

import asyncio
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import replace

from keeper_core.actions.rollovers import rehearse_forced
from keeper_core.base.errors import KeeperError
from keeper_core.base.progress import OnProgress
from keeper_core.gateway.history import read_tail
from keeper_core.keeper import Keeper
from keeper_core.notify.recipients import tell_results
from keeper_core.policy.assessment import Assessment
from keeper_core.rollover.compaction import Compaction
from keeper_core.rollover.compaction_plan import CompactionPlan, rehearse_compaction
from keeper_core.rollover.outcome import Outcome, Result
from keeper_core.rollover.rollover import BY_HAND
from keeper_core.state.compaction_notes import saved_notes
from keeper_core.transcript.messages import Message

_BY_OPENCLAW = "OpenClaw or /compact began it"
_LONGEST_TAIL = 2_000  # messages
_LOCK_TRIES, _LOCK_PAUSE = 20, 0.5


async def compact(
    keeper: Keeper,
    key: str,
    *,
    plan: CompactionPlan | None = None,
    dry_run: bool = False,
    on_progress: OnProgress | None = None,
) -> Result:
    """Compact a session because the user asks, as `plan` showed if they saw one, and tell whoever should hear."""
    before: Assessment | None = None
    with suppress(KeeperError):  # the compaction meets the same fault, and reports it
        before = await keeper.examine(key)
    if dry_run:
        return Result(before, await rehearse_forced(keeper, key, rehearse_compaction))
    compaction = Compaction(keeper, key, BY_HAND, on_progress)
    outcome = await (compaction.confirm(plan) if plan else compaction.run())
    untold = await tell_results(keeper, [Result(before, outcome)])
    return Result(before, replace(outcome, warnings=(*outcome.warnings, *untold)))


async def preview_compaction(
    keeper: Keeper, key: str, on_progress: OnProgress | None = None
) -> CompactionPlan | Outcome:
    return await Compaction(keeper, key, BY_HAND, on_progress).preview()


async def text_for_openclaw(keeper: Keeper, keys: Iterable[str], dropped: Collection[float]) -> str:
    """The text for a compaction that OpenClaw has begun. Empty where its own summary is to run.

    OpenClaw does not say whose it is. It is that of the one session in `keys` which has messages of these times.
    """
    tails = {key: await read_tail(keeper.gateway, key, _LONGEST_TAIL) for key in keys}
    owners = [key for key, tail in tails.items() if any(row.stamp in dropped for row in tail)]
    if len(owners) != 1 or not _takes_note(keeper, owners[0], tails[owners[0]]):
        return ""
    for _ in range(_LOCK_TRIES):
        supplied = await Compaction(keeper, owners[0], _BY_OPENCLAW).supply(dropped)
        if isinstance(supplied, str):
            return supplied
        if supplied.action != "deferred":
            break
        await asyncio.sleep(_LOCK_PAUSE)
    return ""


def _takes_note(keeper: Keeper, key: str, tail: list[Message]) -> bool:
    """Whether it is managed, or has a note already. A summary of that could bring back what was forgotten."""
    notes = saved_notes(keeper.store, key)
    has_note = any(note.is_for(row) for row in tail if row.is_compaction_row for note in notes)
    return has_note or keeper.config.rules_for(key).managed
