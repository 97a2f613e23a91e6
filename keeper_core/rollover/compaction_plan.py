"""A compaction that is prepared and can be looked at, before anything on the Gateway has changed."""

import asyncio
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from keeper_core.base.errors import KeeperError
from keeper_core.base.progress import Progress
from keeper_core.gateway.compaction import read_notes
from keeper_core.gateway.history import Transcript
from keeper_core.gateway.sessions import Session, Status
from keeper_core.keeper import Keeper
from keeper_core.note import Note, NoteRequest, compose
from keeper_core.rollover.checks import Check, idle_checks
from keeper_core.rollover.outcome import Outcome
from keeper_core.rollover.plan import note_request_for
from keeper_core.state.archive import TRANSCRIPT, Archive
from keeper_core.state.compaction_notes import SavedNote
from keeper_core.state.manifest import Outline
from keeper_core.transcript.messages import Message
from keeper_core.transcript.token_estimate import CHARS_PER_TOKEN

_SURELY_KEPT = 0.6  # of the tail that OpenClaw aims at, as it counts tokens in its own way


class Row(NamedTuple):
    """What places a message in or before the tail."""

    seq: int
    stamp: float
    tokens: int


@dataclass(frozen=True)
class CompactionPlan:
    status: Status
    archive: Archive
    request: NoteRequest
    note: Note
    rows: Sequence[Row]
    steps: tuple[Progress, ...] = ()  # that made it, for the journal

    @property
    def checks(self) -> tuple[Check, ...]:
        return idle_checks(self.status)

    def still_shows(self, status: Status) -> bool:
        made = self.archive.manifest
        return (status.session.session_id, status.newest_id) == (made.session_id, made.outline.newest_id)

    def saved(self, now: float, *, is_keepers: bool) -> SavedNote:
        made, request = self.archive.manifest, self.request
        newest = max(row.seq for row in self.rows)
        return SavedNote(
            made.key,
            request.marker,
            self.note.text,
            made.outline.first_id,
            newest,
            now,
            request.reason,
            is_keepers,
        )

    async def with_tail_after(self, keeper: Keeper, dropped: Collection[float]) -> "CompactionPlan":
        """Compose the note again if the tail begins elsewhere than was thought."""
        tail_from = tail_after(self.rows, dropped)
        if tail_from in (None, self.request.tail_from):
            return self
        request = replace(self.request, tail_from=tail_from)
        return replace(self, request=request, note=await _compose(keeper, request, self.archive.messages()))


async def require_compactable(keeper: Keeper, session: Session) -> None:
    """Raise KeeperError unless a compaction of this session would use the note."""
    if session.has_own_thread or keeper.setup.is_acp(session):
        cause = (
            "Another program, such as Codex or the Claude CLI, holds this session's context and compacts it."
        )
        raise KeeperError(cause, "Roll it over instead.", code="unsupported")
    if keeper.setup.other_compactor:
        cause = f"The plugin {keeper.setup.other_compactor} compacts this Gateway's sessions."
        raise KeeperError(cause, "Use its own command.", code="unsupported")
    if not keeper.setup.compacts_with_note or await read_notes(keeper.gateway) is None:
        raise not_set_up()


def not_set_up() -> KeeperError:
    return KeeperError(
        "This Gateway would compact with a paid summary, and not with the keeper's note.",
        "Run: keeper-tui companion install --compaction",
        code="companion",
    )


async def make_compaction_plan(
    keeper: Keeper, status: Status, archive: Archive, reason: str, dropped: Collection[float] = ()
) -> CompactionPlan:
    """Compose the note. `dropped` has the times of the last messages before the tail, if OpenClaw has said."""
    made = archive.manifest
    rows = await asyncio.to_thread(rows_of, archive.messages())
    tail_from = tail_after(rows, dropped) or _likely_tail(keeper, status.session, made.outline, rows)
    request = await note_request_for(
        keeper, status, made.outline, made.session_id, reason, archive.transcript, archive.sha256
    )
    request = replace(request, generation=made.generation + 1, tail_from=tail_from)
    note = await _compose(keeper, request, archive.messages())
    return CompactionPlan(status, archive.with_note(note.text, request.marker), request, note, rows)


async def rehearse_compaction(keeper: Keeper, status: Status, reason: str) -> Outcome:
    """The note that a compaction would use, made in memory: nothing is written."""
    session, outline = status.session, Outline()
    await require_compactable(keeper, session)
    read = await Transcript(keeper.gateway, session).read_all()
    owner_id = keeper.setup.owners.id_in(session)
    messages = [row.vouched_for(owner_id) for row in read]
    outline.add_older(messages)
    request = await note_request_for(
        keeper, status, outline, session.session_id, reason, Path(TRANSCRIPT), ""
    )
    tail_from = _likely_tail(keeper, session, outline, rows_of(messages))
    note = await _compose(keeper, replace(request, tail_from=tail_from, is_rehearsal=True), messages)
    return Outcome(session.key, "compact", reason, note=note)


def rows_of(messages: Iterable[Message]) -> list[Row]:
    return [Row(row.seq, row.stamp, row.context_chars // CHARS_PER_TOKEN) for row in messages if row.seq]


def tail_after(rows: Sequence[Row], dropped: Collection[float]) -> int | None:
    """The first message after those with these times. Two may share one, and then the note had better have both."""
    return next((row.seq + 1 for row in reversed(rows) if row.stamp in dropped), None)


def _likely_tail(keeper: Keeper, session: Session, outline: Outline, rows: Sequence[Row]) -> int:
    """Guess the first message that stays, late rather than early, so that the note leaves no gap before it."""
    # OpenClaw shortens the tail by as much as the provider's count exceeds its own.
    share = min(1, outline.context_chars / CHARS_PER_TOKEN / (session.tokens or 1))
    room, first = keeper.setup.tail_tokens * share * _SURELY_KEPT, rows[-1].seq + 1 if rows else 1
    for row in reversed(rows):
        if (room := room - row.tokens) < 0:
            break
        first = row.seq
    return first


async def _compose(keeper: Keeper, request: NoteRequest, messages: Iterable[Message]) -> Note:
    return await compose(keeper.gateway, keeper.setup, keeper.config, request, messages)
