"""Taking up a rollover that an earlier run left unfinished, or closing one that cannot be finished."""

from contextlib import suppress
from dataclasses import replace

from keeper_core.base.errors import BusyError, KeeperError
from keeper_core.base.progress import Step
from keeper_core.base.tasks import finish_despite_cancel
from keeper_core.rollover.cutover import still_holds
from keeper_core.rollover.outcome import Outcome
from keeper_core.rollover.pipeline import Pipeline
from keeper_core.state.archive import Archive
from keeper_core.state.journal import Intent, Journal, Record


async def recover(pipeline: Pipeline, intent: Intent) -> Outcome:
    """The Gateway, not the journal, says whether the cutover happened."""
    gateway, key = pipeline.gateway, pipeline.key
    pipeline.reason, pipeline.automatic, pipeline.generation = intent.reason, False, None
    with pipeline.step(Step.CHECK):
        pipeline.archive = archive = Archive.open(pipeline.keeper.store.folder(key) / intent.archive)
        uncut = await still_holds(gateway, await gateway.session(key), archive.manifest.outline.anchor_id)
        pipeline.detail = f"an earlier run stopped {'before' if uncut else 'after'} the cutover"
    if uncut:
        return await _start_again(pipeline, archive, intent)
    return await finish_despite_cancel(pipeline.complete(archive, intent, resumed=True))


async def _start_again(pipeline: Pipeline, archive: Archive, intent: Intent) -> Outcome:
    """The old intent stays until a new one replaces it, as its cutover may still be on its way."""
    journal, outline = pipeline.journal, archive.manifest.outline
    status = await pipeline.gateway.status(intent.key)
    kept = replace(intent, edited=intent.edited and status.newest_id == outline.newest_id)
    try:
        return await pipeline.run(kept, outline.first_id)
    except KeeperError as error:
        if journal.intent(intent.key) not in (None, intent):
            raise
        if not await still_holds(pipeline.gateway, status.session, outline.anchor_id):
            return await finish_despite_cancel(pipeline.complete(archive, journal.save(intent), resumed=True))
        if isinstance(error, BusyError):
            journal.clear(intent.key)
        raise


def abandon(journal: Journal, key: str, now: float) -> Archive | None:
    """Close an unfinished rollover and keep its files. Needs no Gateway. Returns its archive, if readable."""
    if not journal.is_unfinished(key):
        others = ", ".join(sorted(journal.unfinished_keys()))
        hint = others and f"Unfinished: {others}"
        raise KeeperError(f"No rollover of {key!r} is unfinished.", hint, code="nothing_to_abandon")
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
