"""Generations that someone else ends: OpenClaw by its own reset, or a person with /new."""

import asyncio
from contextlib import suppress
from dataclasses import replace

from keeper_core.base.errors import BusyError, KeeperError
from keeper_core.gateway.activity import Activity, Birth, read_activity
from keeper_core.gateway.ended import Ended, read_ended
from keeper_core.gateway.sessions import Session
from keeper_core.keeper import Keeper
from keeper_core.state.archive import Archive, own_archives, require_readable
from keeper_core.state.archiving import write_archive
from keeper_core.state.journal import Record, Seen

_SUMMARIES = {
    "command": "The user cleared the conversation, so it began anew without a note.",
    "delete": "The session was deleted, and its key is in use again.",
    "reset": "The session was reset outside the keeper, so it began without a note.",
}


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
        now = replace(now, resumable=seen.resumable)
    if now != seen:
        keeper.journal.see(session.key, now)
    return True


async def archive_ended(keeper: Keeper, key: str) -> None:
    """Archive the generation that was last seen, if it has ended since. The caller holds the lock."""
    if (seen := keeper.journal.seen(key)) is None:
        return
    session = await keeper.gateway.session(key)
    activity = await read_activity(keeper.gateway, session)
    if follow(keeper, session, activity):
        return
    if activity.running and not activity.birth:
        raise BusyError("the first message of the new generation is not stored yet")
    birth = activity.birth or Birth(session.session_id, "", 0)
    anchor = seen.anchor_id or seen.first_id
    ended = await read_ended(keeper.gateway, Session(key, seen.session_id), anchor, whole=True)
    cause = "command" if birth.by_command else "delete" if ended.was_deleted else "reset"
    # Unless one plain reset leads from it to the live generation, a /new may lie between.
    is_next = ended.was_replaced_by(session, birth.first_id if birth.has_reset_row else "") is not False
    resumable = cause == "reset" and is_next
    archive = await _archive(keeper, seen, ended)
    folder = archive.marked("reset" if resumable else "cleared").folder.name if archive else None
    if archive or seen.first_id:
        keeper.journal.record(Record(key, keeper.clock(), "outside reset", _SUMMARIES[cause], folder))
    keeper.journal.see(
        key, replace(_seen(session, activity), resumable=folder if resumable and folder else "")
    )


def offered(keeper: Keeper, key: str) -> Archive:
    """The generation from which a note is on offer."""
    with suppress(FileNotFoundError):
        if (seen := keeper.journal.seen(key)) and seen.resumable:
            return Archive.open(keeper.store.folder(key) / seen.resumable)
    raise KeeperError(
        "There is nothing to resume. A note is offered once, for a managed session that OpenClaw has reset, "
        "and never for a conversation that was cleared with /new or deleted.",
        "`keeper-tui archive list` shows what is kept.",
        code="no_resume",
    )


async def see_afresh(keeper: Keeper, key: str, resumable: str = "") -> None:
    """After the keeper's own work. A failure leaves it to the next pass."""
    with suppress(KeeperError, OSError):
        if resumable or keeper.config.rules_for(key).managed:
            session = await keeper.gateway.session(key)
            seen = _seen(session, await read_activity(keeper.gateway, session))
            keeper.journal.see(key, replace(seen, resumable=resumable))


async def _archive(keeper: Keeper, seen: Seen, ended: Ended) -> Archive | None:
    """Its checkpoint where it has one, as that holds what the history hides, with all that came after."""
    require_readable(keeper.store, ended.session.key)
    messages = [] if ended.was_deleted else ended.messages
    for archive in reversed(own_archives(keeper.store, ended.session.key)):
        made, outline = archive.manifest, archive.manifest.outline
        if made.kind == "checkpoint" and seen.first_id == (outline.reset_id or outline.first_id):
            if not messages:
                return archive
            if any(message.id == outline.newest_id for message in messages):
                return await asyncio.to_thread(archive.with_late, ended.after(outline.newest_id))
    # Nobody can ask for more than the Gateway still gives, so an incomplete one is taken.
    return (
        await write_archive(keeper.store, ended, now=keeper.clock(), accept_incomplete=True)
        if messages
        else None
    )


def _seen(session: Session, activity: Activity) -> Seen:
    birth = activity.birth
    return (
        Seen(session.session_id, birth.first_id, birth.anchor_id) if birth else Seen(session.session_id, "")
    )


def _has_ended(seen: Seen, session: Session, birth: Birth | None) -> bool:
    """A rewind from the middle changes the session's id and ends nothing, and 2026.9's reset keeps the id."""
    if birth and (birth.marker or birth.first_id == seen.first_id):
        return False
    return session.session_id != seen.session_id or bool(birth and birth.has_reset_row)
