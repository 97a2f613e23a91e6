"""Gathering what a note says, and putting it together. Nothing but a cache is written."""

import asyncio
import dataclasses
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec.structs import replace

from keeper_core.base.errors import KeeperError
from keeper_core.base.secret_masks import MASK
from keeper_core.config import Config
from keeper_core.config.files import home_of
from keeper_core.config.rules import DEFAULT_NOTE_TOKENS
from keeper_core.gateway.client import Gateway
from keeper_core.gateway.jobs import scheduled_jobs
from keeper_core.gateway.setup import Setup
from keeper_core.note import parts
from keeper_core.note.body import Body, body_of, more_of
from keeper_core.note.conversation import Conversation, Quote
from keeper_core.note.earlier import conversation_through
from keeper_core.note.extraction import fold
from keeper_core.note.files import file_lines
from keeper_core.note.layout import Section
from keeper_core.note.memory import find_memories, provider_for
from keeper_core.note.model import Note, NoteRequest, Shown
from keeper_core.note.quotes import Heading, phrase
from keeper_core.note.workflow_ledger import CONVENTIONAL_FOLDER, LedgerTask, active_tasks
from keeper_core.transcript.messages import Message
from keeper_core.transcript.token_estimate import CHARS_PER_TOKEN, weighted_length

_MAX_QUERY = 300
_PROCESSES_LISTED = 5
_LEAST_BODY = 1_600  # with less, the smallest share cannot even say that it was cut
_LEAST_BUDGET = 4_000
_STORED_CHARS = 7_200  # of a compaction's text, which OpenClaw is sure to keep whole
_SURVIVES_RESTART = 5_800  # a new thread on Codex gets 6,000 UTF-16 units of each earlier message


async def compose(
    gateway: Gateway, setup: Setup, config: Config, note_request: NoteRequest, messages: Iterable[Message]
) -> Note:
    """The same input gives the same note. `messages` is read once, oldest first, off the event loop."""
    session, is_local, table = note_request.status.session, gateway.is_on_this_machine, config.file.note
    header = parts.header(note_request, config, is_local=is_local and not setup.is_sandboxed(session))
    tokens = min(DEFAULT_NOTE_TOKENS, note_request.rollover_tokens // 10)
    budget = table.budget_chars or max(_LEAST_BUDGET, tokens * CHARS_PER_TOKEN)
    footer = parts.footer(note_request)
    _require_room(header + footer, budget)
    workspace = setup.workspaces.get(session.agent)
    conversation = await asyncio.to_thread(_conversation, note_request, messages)
    ledger = await asyncio.to_thread(_ledger, config, note_request, workspace if is_local else None)
    jobs = await scheduled_jobs(gateway, session)
    tasks = list(note_request.status.tasks)
    if not gateway.can.lists_processes:
        tasks += list(conversation.processes.values())[-_PROCESSES_LISTED:]
    provider, hits = "none", []
    if _may_quote_memory(config, note_request, conversation):
        provider = provider_for(config, setup, session.agent)
        hits = await find_memories(gateway, setup, config, session.agent, _query(note_request, conversation))

    def write(beside: Sequence[Section], budget: int, *, is_in_tokens: bool) -> Note:
        chars = budget
        while True:
            room = chars - len(header + footer)
            first_room = (
                max(_LEAST_BODY, _SURVIVES_RESTART - len(header)) if session.runs_in_harness else room
            )
            quoted, excerpts = _in_two_stages(
                beside, conversation, note_request.generation - 1, first_room, room, table.recent_messages
            )
            text = header + quoted + footer
            weight = weighted_length(text)
            if not is_in_tokens or weight <= budget or chars == _LEAST_BUDGET:
                break
            chars = max(_LEAST_BUDGET, int(0.98 * len(text) * budget / weight))
        shown = tuple((said, _shown(excerpts.get(index))) for index, said in enumerate(conversation.said))
        return Note(text, len(MASK.findall(text)), provider, len(hits), chars, shown)

    def write_all() -> Note:
        folder, lines = file_lines(conversation, workspace, home_of(config.env) if is_local else None)
        beside = [
            parts.pinned(note_request.rules.all_pins),
            parts.brief(conversation.brief if note_request.rules.brief else None),
            parts.workflows(note_request, tasks, jobs, ledger),
            parts.files(lines, folder),
            parts.memory(hits, provider),
        ]
        # The default budget is one of tokens, and a Chinese character is a whole one.
        note = write(beside, budget, is_in_tokens=not table.budget_chars)
        if note_request.tail_from is None:
            return note
        stored, room = note.text, _STORED_CHARS
        while _utf16_units(stored) > _STORED_CHARS:  # which is how OpenClaw counts
            stored = write(beside, room, is_in_tokens=False).text
            room = room * 9 // 10
        return dataclasses.replace(note, stored=stored)

    return await asyncio.to_thread(write_all)


def _utf16_units(text: str) -> int:
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def _conversation(note_request: NoteRequest, messages: Iterable[Message]) -> Conversation:
    """The earlier generations, then this one, then what a restart kept from reaching the agent."""
    status, forgotten = note_request.status, note_request.forgotten
    earlier = conversation_through(note_request.earlier, forgotten, save=not note_request.is_rehearsal)
    conversation = fold(
        messages,
        note_request.generation - 1,
        earlier,
        forgotten=forgotten,
        stopped=status.session.failed_ending,
    )
    if note_request.tail_from is not None:
        conversation.leave_tail(
            note_request.generation - 1, note_request.tail_from, is_running=status.session.running
        )
        return conversation
    asked_at = conversation.request.at if conversation.request else -1
    if lost := [message for message in status.interrupted if message.at > asked_at]:
        waiting = fold(lost, note_request.generation - 1).said
        conversation.said += [
            replace(said, place=f"{said.generation}:0", aside="never reached you") for said in waiting
        ]
    return conversation


def _in_two_stages(
    beside: Sequence[Section],
    conversation: Conversation,
    generation: int,
    first_room: int,
    room: int,
    recent: int | None,
) -> Body:
    """Write a note whose `first_room` stands by itself, and fill the rest of `room` with what that lacks."""
    if first_room >= room:
        return _fitted(beside, conversation, generation, room, recent)
    text, excerpts = _fitted(beside, conversation, generation, first_room, recent)
    for part in beside:
        if (longer := part.fitted(part.share * (room - first_room))) not in text:
            text += longer
    if recent is not None:
        return Body(text, excerpts)
    more = more_of(conversation, generation, room - len(text), excerpts)
    return Body(text + more.text, excerpts | more.excerpts)


def _fitted(
    beside: Sequence[Section], conversation: Conversation, generation: int, room: int, recent: int | None
) -> Body:
    """Fit the conversation and the parts beside it into `room`.

    Each part gets its share, the conversation the rest, and what that leaves goes back to the parts.
    """
    texts = [part.fitted(part.share * (room - _LEAST_BODY // 2)) for part in beside]
    body = body_of(conversation, generation, room - sum(map(len, texts)), recent)
    for index, part in enumerate(beside):
        if part.heading is not Heading.BRIEF:
            spare = room - len(body.text) - sum(map(len, texts))
            texts[index] = part.fitted(len(texts[index]) + spare) or texts[index]
    return Body("".join([texts[0], body.text, *texts[1:]]), body.excerpts)


def _shown(excerpt: Quote | None) -> Shown:
    if excerpt is None:
        return Shown.LEFT_OUT
    return Shown.SHORTENED if excerpt.is_cut else Shown.WHOLE


def _may_quote_memory(config: Config, note_request: NoteRequest, conversation: Conversation) -> bool:
    """Whether memory may be quoted. It is the owner's: with others there, it takes a `query` for that very session."""
    session = note_request.status.session
    if not (session.is_group or conversation.has_guests):
        return True
    tables = (config.file.sessions.get(session.key), config.choices.get(session.key))
    return any(table and table.query for table in tables)


def _require_room(fixed: str, budget: int) -> None:
    if budget - len(fixed) < _LEAST_BODY:
        raise KeeperError(
            f"The archive's path leaves no room in a note of {budget:,} characters.",
            "Choose a shorter state_dir, or raise budget_chars under [note].",
            code="note",
        )


def _ledger(config: Config, note_request: NoteRequest, workspace: Path | None) -> list[LedgerTask]:
    rules, session = note_request.rules, note_request.status.session
    names = [name for name in (rules.project, rules.label, session.label) if name]
    if typed := config.file.note.workflow_dir:
        folder = config.locate(typed)
    elif workspace and os.path.exists(workspace / CONVENTIONAL_FOLDER):
        folder = workspace / CONVENTIONAL_FOLDER
    else:
        return []
    return active_tasks(folder, names or [session.title])


def _query(note_request: NoteRequest, conversation: Conversation) -> str:
    label = note_request.rules.label or note_request.status.session.title
    request = conversation.request.text if conversation.request else ""
    return phrase(note_request.rules.query or f"{label} {request}", _MAX_QUERY)
