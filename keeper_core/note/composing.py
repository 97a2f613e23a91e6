"""Gathering what a note says, and putting it together. Nothing but a cache is written."""

import asyncio
import os
import re
from bisect import bisect_left
from collections.abc import Callable, Iterable
from pathlib import Path

from keeper_core.base.errors import KeeperError
from keeper_core.base.masking import MASK
from keeper_core.config import Config
from keeper_core.config.loading import home_of
from keeper_core.config.rules import DEFAULT_NOTE_TOKENS
from keeper_core.gateway.client import Gateway
from keeper_core.gateway.jobs import scheduled_jobs
from keeper_core.gateway.messages import Message
from keeper_core.gateway.setup import Setup
from keeper_core.gateway.speech import GUEST
from keeper_core.note import parts, thread
from keeper_core.note.body import Body
from keeper_core.note.conversation import FATES, Conversation
from keeper_core.note.files import MAX_CHANGED, MAX_NAMED, FileLog, state_of
from keeper_core.note.folding import fold
from keeper_core.note.lasting import Lasting, from_archives
from keeper_core.note.layout import Part
from keeper_core.note.ledger import CONVENTIONAL_FOLDER, LedgerTask, active_tasks
from keeper_core.note.memory import provider_for, recall
from keeper_core.note.model import Note, Occasion
from keeper_core.note.quoting import phrase
from keeper_core.policy.tokens import CHARS_PER_TOKEN

_MAX_QUERY = 300
_PROCESSES_LISTED = 5
_LEAST_BODY = 1_600  # with less, the smallest share cannot even say that it was cut
_LEAST_BUDGET = 4_000
_WIDE = re.compile("[\u3000-\u9fff\uac00-\ud7af\uff00-\uffef]")


async def compose(
    gateway: Gateway, setup: Setup, config: Config, occasion: Occasion, messages: Iterable[Message]
) -> Note:
    """The same input gives the same note. `messages` is read once, oldest first, off the event loop."""
    session, is_local, table = occasion.status.session, gateway.is_on_this_machine, config.file.note
    header = parts.header(occasion, config, is_local=is_local and not setup.is_sandboxed(session))
    tokens = min(DEFAULT_NOTE_TOKENS, occasion.rollover_tokens // 10)
    budget = table.budget_chars or max(_LEAST_BUDGET, tokens * CHARS_PER_TOKEN)
    room = _room_beside(header + parts.FOOTER, budget)
    workspace = setup.workspaces.get(session.agent)
    own = await asyncio.to_thread(fold, messages)
    conversation = await asyncio.to_thread(_filled_up, own, occasion.earlier, table.recent_messages)
    if conversation.ends_mid_turn and session.failed_ending:
        conversation.fate = FATES[session.failed_ending]
    ledger = await asyncio.to_thread(_ledger, config, occasion, workspace if is_local else None)
    jobs = await scheduled_jobs(gateway, session)
    tasks = list(occasion.status.tasks)
    if not gateway.can.lists_processes:
        tasks += [one for one in conversation.processes.values() if one][-_PROCESSES_LISTED:]
    provider, hits = "none", []
    if _may_quote_memory(config, occasion, conversation):
        provider = provider_for(config, setup, session.agent)
        hits = await recall(gateway, setup, config, session.agent, _query(occasion, conversation))

    def write() -> Note:
        by_priority = [
            parts.pinned(occasion.rules.all_pins),
            thread.exchange(conversation, occasion.status.interrupted),
            parts.brief(conversation.brief if occasion.rules.brief else None),
            parts.workflows(occasion, tasks, jobs, ledger),
            thread.thread(conversation, room, table.recent_messages),
            _files(conversation.files, workspace, home_of(config.env) if is_local else None),
            parts.memory(hits, provider),
        ]
        lasting = Lasting()
        if table.recent_messages != 0:
            earlier = from_archives(occasion.earlier[::-1], save=not occasion.is_rehearsal)
            lasting = earlier.after(own.said)
        body = Body(by_priority, conversation, lasting, fills_up=table.recent_messages is None)

        def within(chars: int) -> Note:
            quoted, shown = body.within(room - budget + chars)
            text = header + quoted + parts.FOOTER
            return Note(text, len(MASK.findall(text)), provider, len(hits), chars, shown)

        return within(budget) if table.budget_chars else _by_tokens(within, budget)

    return await asyncio.to_thread(write)


def _by_tokens(within: Callable[[int], Note], budget: int) -> Note:
    """The longest note with no more tokens than `budget` characters of English. A Chinese character is one."""

    def is_over(note: Note) -> bool:
        return len(note.text) + (CHARS_PER_TOKEN - 1) * len(_WIDE.findall(note.text)) > budget

    if not is_over(note := within(budget)):
        return note
    sizes = range(_LEAST_BUDGET, budget + 1, 200)
    return within(sizes[max(0, bisect_left(sizes, True, key=lambda chars: is_over(within(chars))) - 1)])


def _may_quote_memory(config: Config, occasion: Occasion, conversation: Conversation) -> bool:
    """Memory is the owner's. Where others take part, it takes a `query` for that very session."""
    session = occasion.status.session
    if not (session.is_group or any(said.speaker.startswith(GUEST) for said in conversation.said)):
        return True
    tables = (config.file.sessions.get(session.key), config.choices.get(session.key))
    return any(table and table.query for table in tables)


def _room_beside(fixed: str, budget: int) -> int:
    if budget - len(fixed) < _LEAST_BODY:
        raise KeeperError(
            f"The archive's path leaves no room in a note of {budget:,} characters.",
            "Choose a shorter state_dir, or raise budget_chars under [note].",
            code="note",
        )
    return budget - len(fixed)


def _filled_up(conversation: Conversation, earlier: Iterable[Path], wanted: int | None) -> Conversation:
    """Reaches back through earlier generations for as long as there is too little to quote."""
    for age, transcript in enumerate(earlier, start=1):
        if not conversation.is_thin(wanted):
            break
        try:
            with transcript.open("rb") as lines:
                conversation = conversation.after(fold(map(Message.from_line, lines), age=age), wanted or 0)
        except FileNotFoundError:
            continue  # old archives are the user's to delete
        except OSError as error:
            raise KeeperError.from_disk(error) from None
        except ValueError:
            raise KeeperError(
                f"The earlier archive {transcript} is damaged.",
                "Restore it, or move it out of its folder.",
                code="archive",
            ) from None
    return conversation


def _ledger(config: Config, occasion: Occasion, workspace: Path | None) -> list[LedgerTask]:
    rules, session = occasion.rules, occasion.status.session
    names = [name for name in (rules.project, rules.label, session.label) if name]
    if typed := config.file.note.workflow_dir:
        folder = config.locate(typed)
    elif workspace and os.path.exists(workspace / CONVENTIONAL_FOLDER):
        folder = workspace / CONVENTIONAL_FOLDER
    else:
        return []
    return active_tasks(folder, names or [session.title])


def _query(occasion: Occasion, conversation: Conversation) -> str:
    label = occasion.rules.label or occasion.status.session.title
    request = conversation.request.text if conversation.request else ""
    return phrase(occasion.rules.query or f"{label} {request}", _MAX_QUERY)


def _files(log: FileLog, workspace: Path | None, home: Path | None) -> Part:
    """Without a `home`, the files are on another machine."""
    found = log.distinct(workspace)
    listed = [file for file in found if file.is_changed][:MAX_CHANGED]
    listed += [file for file in found if not file.is_changed][:MAX_NAMED]
    can_look = workspace is not None and os.path.isdir(workspace)
    states = [
        (file, state_of(file, workspace, home) if can_look and workspace and home else "") for file in listed
    ]
    return parts.files(states, len(found) - len(listed), workspace)
