"""Generations that someone else ends: OpenClaw by its own reset, or a person with /new."""

import asyncio
from contextlib import suppress
from dataclasses import replace

from keeper_core.base.errors import BusyError, KeeperError
from keeper_core.gateway.activity import Activity, GenerationStart, read_activity
from keeper_core.gateway.companion import ask_companion
from keeper_core.gateway.ended import Ended, compacted_from, read_ended
from keeper_core.gateway.sessions import Session
from keeper_core.keeper import Keeper
from keeper_core.rollover.archive_writer import write_archive
from keeper_core.state.archive import Archive, own_archives, require_readable
from keeper_core.state.journal import Record, Seen
from keeper_core.transcript.speech import is_request

_CLEARED = "The user cleared the conversation, so it began anew without a note."
_DELETED = "The session was deleted, and its key is in use again."
_BY_RULE = "OpenClaw's own rule reset the session, so it began without a note."
_SAME_MOMENT = 60  # seconds


def follow(keeper: Keeper, session: Session, activity: Activity) -> bool:
    """Keep up with the generation that was last seen. False if that has ended, which `archive_ended` is for."""
    seen, birth = keeper.journal.seen(session.key), activity.birth
    if keeper.journal.is_unfinished(session.key):
        return True
    if seen and _has_ended(seen, session, birth):
        return False
    now = _seen(session, activity)
    if seen and seen.resumable and birth and birth.by_command:  # the command is stored after its reset
        with suppress(FileNotFoundError):
            Archive.open(keeper.store.folder(session.key) / seen.resumable).marked("cleared")
    elif seen:
        now = replace(now, resumable=seen.resumable, is_offered=seen.is_offered)
    if now != seen:
        keeper.journal.see(session.key, now)
    return True


async def archive_ended(keeper: Keeper, session: Session) -> None:
    """Archive what has ended since the keeper last looked. The caller holds the lock."""
    key, moves = session.key, await compacted_from(keeper.gateway, session)
    seen = keeper.journal.seen(key)
    if seen and seen.session_id not in dict(moves):
        activity = await read_activity(keeper.gateway, session)
        if not follow(keeper, session, activity):
            await _archive_seen(keeper, seen, session, activity)
    known = {archive.manifest.leads_to for archive in own_archives(keeper.store, key)} if moves else set()
    for before, after in (move for move in moves if move[1] not in known):
        ended = await read_ended(keeper.gateway, Session(key, before), "", whole=True)
        if archive := await _archive(
            keeper, ended, seen.first_id if seen and seen.session_id == before else ""
        ):
            archive.marked("compacted", leads_to=after)
    if seen and seen.session_id in dict(moves):
        now = _seen(session, await read_activity(keeper.gateway, session))
        keeper.journal.see(key, replace(now, resumable=seen.resumable, is_offered=seen.is_offered))


async def _archive_seen(keeper: Keeper, seen: Seen, session: Session, activity: Activity) -> None:
    """Archive the generation that was last seen, and record who ended it."""
    if activity.running and not activity.birth:
        raise BusyError("the first message of the new generation is not stored yet")
    key, birth = session.key, activity.birth or GenerationStart(session.session_id, "", 0)
    anchor = seen.anchor_id or seen.first_id
    ended = await read_ended(keeper.gateway, Session(key, seen.session_id), anchor, whole=True)
    # Unless one plain reset leads from it to the live generation, a /new may lie between.
    is_next = ended.was_replaced_by(session, birth.first_id if birth.has_reset_row else "") is not False
    now = _seen(session, activity)
    archive = await _archive(keeper, ended, seen.first_id)
    if archive and is_next and not birth.by_command:
        archive = await mark_reset(keeper, archive)
        now = replace(now, resumable=archive.folder.name, is_offered=bool(archive.manifest.leads_to))
    elif archive:
        archive.marked("cleared")
    if archive or seen.first_id:
        if now.is_offered:
            summary = _BY_RULE
        elif ended.was_deleted:
            summary = _DELETED
        else:
            summary = _CLEARED
        keeper.journal.record(
            Record(key, keeper.clock(), "outside reset", summary, archive.folder.name if archive else None)
        )
    keeper.journal.see(key, now)


async def mark_reset(keeper: Keeper, archive: Archive) -> Archive:
    """Mark a generation that a reset ended. It leads on to the live one only if that was OpenClaw's own."""
    session = await keeper.gateway.session(archive.manifest.key)
    birth = (await read_activity(keeper.gateway, session)).birth
    if birth and await _was_by_rule(keeper, session, birth, archive):
        return archive.marked("reset", leads_to=birth.first_id if birth.has_reset_row else session.session_id)
    return archive.marked("reset")


async def _was_by_rule(keeper: Keeper, session: Session, birth: GenerationStart, ended: Archive) -> bool:
    """The companion is told why a generation ends. Without it, a rule must have been due."""
    companion = await ask_companion(keeper.gateway, session.key)
    ending = companion and companion.ending
    if ending and abs(ending.at - birth.at) < _SAME_MOMENT:
        return ending.reason in ("idle", "daily")
    if keeper.gateway.can.keeps_ended and not birth.kept_messages:
        return False
    return keeper.setup.reset_rule(session).was_due(
        await asyncio.to_thread(_last_request_at, ended), birth.at
    )


def _last_request_at(archive: Archive) -> float:
    requests = (message.sent_at for message in archive.messages() if is_request(message))
    return max(requests, default=archive.manifest.outline.newest_at)


def offered(keeper: Keeper, key: str) -> Archive:
    """The generation from which `resume` can make a note."""
    with suppress(FileNotFoundError):
        seen = keeper.journal.seen(key)
        if seen and seen.resumable:
            return Archive.open(keeper.store.folder(key) / seen.resumable)
    raise KeeperError(
        "There is nothing to resume. A note can be sent once, for a managed session that was reset, "
        "and never for a conversation that was cleared with /new or deleted.",
        "`keeper-tui archive list` shows what is kept.",
        code="no_resume",
    )


async def record_generation(keeper: Keeper, key: str, resumable: Archive | None = None) -> None:
    """Record the session's generation after the keeper's own work. A failure leaves it to the next pass."""
    with suppress(KeeperError, OSError):
        if resumable or keeper.config.rules_for(key).managed:
            session = await keeper.gateway.session(key)
            seen = _seen(session, await read_activity(keeper.gateway, session))
            if resumable:
                seen = replace(
                    seen, resumable=resumable.folder.name, is_offered=bool(resumable.manifest.leads_to)
                )
            keeper.journal.see(key, seen)


async def _archive(keeper: Keeper, ended: Ended, first_id: str) -> Archive | None:
    """Archive an ended generation. Its checkpoint is completed where it has one, as that holds hidden rows."""
    require_readable(keeper.store, ended.session.key)
    ids, damaged = [] if ended.was_deleted else ended.ids, None
    for archive in reversed(own_archives(keeper.store, ended.session.key)):
        made, outline = archive.manifest, archive.manifest.outline
        if made.kind == "checkpoint" and first_id == (outline.reset_id or outline.first_id):
            if not ids:
                return archive
            if await asyncio.to_thread(archive.verify):
                damaged = archive.folder.name
            elif outline.newest_id in ids:
                return await asyncio.to_thread(archive.with_late, ended.each_after(outline.newest_id))
    if not ids:
        return None
    # Nobody can ask for more than the Gateway still gives, so an incomplete one is taken.
    return await write_archive(
        keeper.store,
        ended,
        now=keeper.clock(),
        accept_incomplete=True,
        keep=damaged,
        owner_id=keeper.setup.owners.id_in(ended.session),
    )


def _seen(session: Session, activity: Activity) -> Seen:
    birth = activity.birth
    return (
        Seen(session.session_id, birth.first_id, birth.anchor_id) if birth else Seen(session.session_id, "")
    )


def _has_ended(seen: Seen, session: Session, birth: GenerationStart | None) -> bool:
    """A rewind from the middle changes the session's id and ends nothing, and 2026.9's reset keeps the id."""
    if birth and (birth.marker or birth.first_id == seen.first_id):
        return False
    return session.session_id != seen.session_id or bool(birth and birth.has_reset_row)
