"""Taking up a rollover that an earlier run left unfinished, or closing one that cannot be finished."""

import asyncio
from contextlib import suppress
from dataclasses import replace

from keeper_core.base.cautions import Caution
from keeper_core.base.errors import BusyError, KeeperError
from keeper_core.base.progress import Step
from keeper_core.base.tasks import finish_despite_cancel
from keeper_core.keeper import Keeper
from keeper_core.policy.assessment import Assessment, assess
from keeper_core.policy.facts import NOTE_STALE_AFTER
from keeper_core.rollover.cutover import CUTOVER_SECONDS, CUTOVERS, Cutover
from keeper_core.rollover.cutover_result import OvertakenError, read_cutover_result, still_holds
from keeper_core.rollover.external_resets import mark_reset, record_generation
from keeper_core.rollover.outcome import Outcome
from keeper_core.rollover.pipeline import Pipeline
from keeper_core.state.archive import Archive
from keeper_core.state.journal import Intent, Journal, Record
from keeper_core.state.names import Names
from keeper_core.transcript.markers import marker_of


async def recover(pipeline: Pipeline, intent: Intent) -> Outcome:
    """Finish an unfinished rollover. The Gateway, not the journal, says whether its cutover happened."""
    keeper, unasked_for = pipeline.keeper, pipeline.order.automatic
    with pipeline.step(Step.CHECK):
        pipeline.archive = archive = Archive.open(keeper.store.folder(intent.key) / intent.archive)
        if (await keeper.gateway.session(intent.key)).archived:
            raise OvertakenError(Caution.PUT_AWAY)
        now = await keeper.examine(intent.key)
        uncut = await _is_uncut(keeper, intent, archive)
        if uncut and unasked_for and not await _is_still_due(keeper, now, intent, archive):
            if await _stays_uncut(keeper, intent, archive):
                raise OvertakenError(Caution.CALLED_OFF)
            uncut = False
        pipeline.detail = f"an earlier run stopped {'before' if uncut else 'after'} the cutover"
    if uncut:
        return await _start_again(pipeline, archive, intent)
    is_stale = keeper.clock() - intent.started_at > NOTE_STALE_AFTER or (
        intent.managed and not now.rules.managed
    )
    if unasked_for and is_stale and now.activity and now.activity.spoke_at:
        after, _ = await CUTOVERS[intent.method](keeper, archive, intent).verify()
        if not any(map(marker_of, after.new)):
            raise OvertakenError(Caution.MOVED_ON)
    return await finish_despite_cancel(pipeline.complete(archive, intent, resumed=True))


async def _is_uncut(keeper: Keeper, intent: Intent, archive: Archive) -> bool:
    session, anchor = await keeper.gateway.session(intent.key), archive.manifest.outline.anchor_id
    return intent.method != "outside" and await still_holds(keeper.gateway, session, anchor)


async def _is_still_due(keeper: Keeper, now: Assessment, intent: Intent, archive: Archive) -> bool:
    """Whether the policy still wants it, or nothing has changed since somebody asked for it."""
    if assess(replace(now.facts, unfinished=False), keeper.clock()).decision.action == "rollover":
        return True
    rules, status = now.rules, await keeper.gateway.status(intent.key)
    called_off = rules.held or rules.snoozed_until > keeper.clock() or (intent.managed and not rules.managed)
    is_recent = keeper.clock() - intent.started_at < NOTE_STALE_AFTER
    return is_recent and not called_off and status.newest_id == archive.manifest.outline.newest_id


async def _stays_uncut(keeper: Keeper, intent: Intent, archive: Archive) -> bool:
    """A dead keeper's request may still be on its way, and its session would be left without a note."""
    left = intent.started_at + CUTOVER_SECONDS - keeper.clock() if keeper.journal.was_asked(intent.key) else 0
    await asyncio.sleep(min(left, CUTOVER_SECONDS))
    return await _is_uncut(keeper, intent, archive)


async def _start_again(pipeline: Pipeline, archive: Archive, intent: Intent) -> Outcome:
    """The old intent stays until a new one replaces it, as its cutover may still be on its way."""
    journal, outline = pipeline.journal, archive.manifest.outline
    status, asked = await pipeline.gateway.status(intent.key), journal.was_asked(intent.key)
    kept = replace(intent, edited=intent.edited and status.newest_id == outline.newest_id)
    try:
        return await pipeline.run(kept, outline.first_id)
    except KeeperError as error:
        if journal.intent(intent.key) not in (None, intent):
            raise
        if not await _is_uncut(pipeline.keeper, intent, archive):
            journal.set_asked(intent.key, asked)
            return await finish_despite_cancel(pipeline.complete(archive, journal.save(intent), resumed=True))
        if isinstance(error, BusyError):
            journal.clear(intent.key)
        raise


async def give_way(pipeline: Pipeline, overtaken: OvertakenError, *, unasked_for: bool) -> Outcome:
    """Close the intent and send nothing. What the ended generation held beyond its archive is added."""
    keeper, key, why = pipeline.keeper, pipeline.key, overtaken.notice.kind
    intent = keeper.journal.intent(key)
    assert intent is not None
    archive, offer = Archive.open(keeper.store.folder(key) / intent.archive), False
    if why not in (Caution.CALLED_OFF, Caution.PUT_AWAY):
        if why is not Caution.DELETED and intent.method != "outside":
            archive, offer = await _with_its_end(CUTOVERS[intent.method](keeper, archive, intent), why)
        if why is not Caution.MOVED_ON:
            archive = archive.marked("cleared") if not offer else await mark_reset(keeper, archive)
        elif archive.manifest.kind == "checkpoint":
            archive = archive.marked("abandoned")
        keeper.journal.forget_generation(key)
    pipeline.archive = archive
    pipeline.report("deferred" if unasked_for else "failed", overtaken.cause)
    pipeline.record("overtaken", overtaken.cause)
    keeper.journal.clear(key)
    if keeper.journal.seen(key) is None:
        await record_generation(keeper, key, archive if offer else None)
    if not unasked_for:
        return pipeline.outcome("stopped", str(overtaken), overtaken)
    pipeline.warnings.append(overtaken.notice)
    return pipeline.outcome("none", "its unfinished rollover is closed")


async def _with_its_end(cutover: Cutover, why: Caution) -> tuple[Archive, bool]:
    """Add what came late to the archive, and say whether one plain reset leads from it to the live session."""
    after, ended = await read_cutover_result(cutover.gateway, cutover.archive), await cutover.ended()
    late = await cutover.late(after, ended)
    archive = await asyncio.to_thread(cutover.archive.with_late, late) if late else cutover.archive
    return archive, why is Caution.NOT_OURS and bool(ended.was_replaced_by(after.session, after.reset_id))


def abandon(journal: Journal, key: str, now: float) -> Archive | None:
    """Close an unfinished rollover and keep its files. Needs no Gateway. Returns its archive, if readable."""
    journals = [Journal(store) for store in journal.store.with_shared]
    journal = next((journal for journal in journals if journal.is_unfinished(key)), journal)
    if not journal.is_unfinished(key):
        names = Names.load(journal.store)
        others = ", ".join(sorted(names.of(key) for journal in journals for key in journal.unfinished_keys()))
        hint = others and f"Unfinished: {others}"
        raise KeeperError(f"No rollover of {names.of(key)!r} is unfinished.", hint, code="nothing_to_abandon")
    with journal.store.lock(key):
        archive = None
        with suppress(KeeperError, FileNotFoundError):  # a damaged intent is a reason to abandon it
            if intent := journal.intent(key):
                archive = Archive.open(journal.store.folder(key) / intent.archive).marked("abandoned")
        folder = archive.folder.name if archive else None
        journal.record(Record(key, now, "abandon", "Closed by hand. Its files are kept.", folder))
        journal.forget_generation(key)
        journal.clear(key, keep_as=f"abandoned-{now:.0f}.json")
    return archive
