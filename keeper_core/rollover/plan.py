"""A rollover that is prepared and can be looked at, before anything on the Gateway has changed."""

import asyncio
import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from keeper_core.base.progress import Progress
from keeper_core.gateway.companion import ask_companion
from keeper_core.gateway.history import Transcript
from keeper_core.gateway.labels import label_for
from keeper_core.gateway.sessions import Settings, Status
from keeper_core.gateway.settings import progress_card
from keeper_core.keeper import Keeper
from keeper_core.note import Note, NoteRequest, check_edited, compose, with_brief
from keeper_core.rollover.archive_writer import check_complete
from keeper_core.rollover.checks import Check, idle_checks
from keeper_core.rollover.cutover import CUTOVERS, choose_cutover, require_clearable
from keeper_core.rollover.outcome import Outcome
from keeper_core.state.archive import (
    TRANSCRIPT,
    Archive,
    ancestors,
    bytes_before,
    current_generation,
    own_archives,
)
from keeper_core.state.forgotten import forgotten_ids
from keeper_core.state.journal import Intent, Method
from keeper_core.state.manifest import Outline
from keeper_core.transcript.markers import new_marker
from keeper_core.transcript.messages import Message


@dataclass(frozen=True)
class Plan:
    status: Status
    archive: Archive
    note: Note
    intent: Intent
    budget: int
    why_reset: str = ""  # where `auto` has not chosen a rewind
    steps: tuple[Progress, ...] = ()  # that made it, for the journal

    @property
    def checks(self) -> tuple[Check, ...]:
        return idle_checks(self.status)

    @property
    def settings(self) -> Settings:
        """What the session is to have afterwards."""
        return replace(self.intent.settings, model=None) if self.intent.drop_model else self.intent.settings

    @property
    def guarantee(self) -> str:
        guarantee = CUTOVERS[self.intent.method].guarantee
        why = self.why_reset and f", as {self.why_reset}"
        return f"{guarantee} It {'can' if self.can_be_undone else 'cannot'} be undone{why}."

    @property
    def can_be_undone(self) -> bool:
        return self.status.session.can_undo(by_rewind=self.intent.method == "rewind")

    def still_shows(self, status: Status) -> bool:
        made = self.archive.manifest
        return (status.session.session_id, status.newest_id) == (made.session_id, made.outline.newest_id)

    def with_note(self, text: str) -> "Plan":
        """The user's own wording. Raises KeeperError if it has lost its marker or outgrown the budget."""
        check_edited(text, self.intent.marker, self.budget)
        intent = replace(self.intent, note=text, edited=self.intent.edited or text != self.note.text)
        return replace(self, note=replace(self.note, text=text), intent=intent)

    def dropping_model(self, drop: bool) -> "Plan":
        return replace(self, intent=replace(self.intent, drop_model=drop))


async def make_plan(
    keeper: Keeper,
    status: Status,
    archive: Archive,
    reason: str,
    kept: Intent | None,
    method: Method | None = None,
) -> Plan:
    """Choose the cutover and compose the note. The choices and edits of `kept`, an earlier plan, carry over."""
    session, outline = status.session, archive.manifest.outline
    rules = keeper.config.rules_for(session.key)
    made, why_reset = archive.manifest, ""
    if method is None:
        method, why_reset = choose_cutover(
            keeper, session, outline, rules.cutover, made.generation, made.gateway_bytes
        )
    note_request = await note_request_for(
        keeper, status, outline, made.session_id, reason, archive.transcript, archive.sha256
    )
    note_request = replace(note_request, generation=archive.manifest.generation + 1)
    note_request = replace(note_request, marker=kept.marker) if kept and kept.edited else note_request
    note = await compose(keeper.gateway, keeper.setup, keeper.config, note_request, archive.messages())
    if kept and kept.edited:
        moved = kept.note.replace(kept.archive, archive.folder.name).replace(kept.sha256, archive.sha256)
        budget = max(kept.budget, note.budget)
        note = replace(note, text=with_brief(moved, note.text, budget), budget=budget)
    intent = Intent(
        key=session.key,
        reason=reason,
        method=method,
        session_id=session.session_id,
        archive=archive.folder.name,
        sha256=archive.sha256,
        marker=note_request.marker,
        note=note.text,
        edited=bool(kept and kept.edited),
        budget=note.budget,
        settings=Settings(keeper.setup.model_override(session), session.thinking, session.fast),
        drop_model=kept.drop_model if kept else rules.drop_model_override,
        managed=rules.managed,
        had_goal=bool(session.goal),
        name=label_for(session, note.first_request),
    )
    archive = archive.with_note(note.text, intent.marker)
    return Plan(status, archive, note, intent, note.budget, why_reset)


async def rehearse(keeper: Keeper, status: Status, reason: str) -> Outcome:
    """The note that a rollover would send, made in memory: nothing is written."""
    key, rules = status.session.key, keeper.config.rules_for(status.session.key)
    require_clearable(keeper, status.session)
    transcript, outline = Transcript(keeper.gateway, status.session), Outline()
    owner_id = keeper.setup.owners.id_in(status.session)
    messages = [row.vouched_for(owner_id) for row in await transcript.read_all()]
    outline.add_older(messages)
    check_complete(outline, transcript, accept_incomplete=rules.accept_incomplete_archive)
    archives = own_archives(keeper.store, key)
    copied_bytes = bytes_before(archives) + sum(len(message.to_line()) for message in messages)
    method, _ = choose_cutover(
        keeper, status.session, outline, rules.cutover, current_generation(archives), copied_bytes
    )
    path = keeper.store.folder(key) / "dry-run" / TRANSCRIPT
    note_request = await note_request_for(
        keeper,
        status,
        outline,
        status.session.session_id,
        reason,
        path,
        await asyncio.to_thread(_sha256, messages),
    )
    note_request = replace(note_request, is_rehearsal=True)
    note = await compose(keeper.gateway, keeper.setup, keeper.config, note_request, messages)
    return Outcome(key, "rollover", reason, note=note, cutover=method, warnings=tuple(outline.gaps))


async def note_request_for(
    keeper: Keeper,
    status: Status,
    outline: Outline,
    session_id: str,
    reason: str,
    transcript: Path,
    sha256: str,
) -> NoteRequest:
    """Gather what a note needs beside the messages."""
    key = status.session.key
    archives = own_archives(keeper.store, key)
    return NoteRequest(
        status=status,
        rules=keeper.config.rules_for(key),
        generation=current_generation(archives) + 1,
        reason=reason,
        marker=new_marker(),
        transcript=transcript,
        sha256=sha256,
        card=await progress_card(keeper.gateway, key),
        has_companion=bool(await ask_companion(keeper.gateway)),
        earlier=tuple(ancestors(archives, *outline.links(session_id))),
        forgotten=forgotten_ids(keeper.store, key),
        rollover_tokens=keeper.assess(status.session).limits.rollover,
    )


def _sha256(messages: Iterable[Message]) -> str:
    return hashlib.sha256(b"".join(message.to_line() for message in messages)).hexdigest()
