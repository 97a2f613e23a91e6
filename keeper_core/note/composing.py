"""Gathering what a note says, and putting it together. Nothing here writes."""

import asyncio
import os
from collections.abc import Iterable
from pathlib import Path

from keeper_core.base.errors import KeeperError
from keeper_core.base.masking import MASK
from keeper_core.config import Config
from keeper_core.config.loading import home_of
from keeper_core.gateway.client import Gateway
from keeper_core.gateway.jobs import scheduled_jobs
from keeper_core.gateway.messages import Message
from keeper_core.gateway.setup import Setup
from keeper_core.note import parts
from keeper_core.note.conversation import FATES, Conversation, fold
from keeper_core.note.files import MAX_CHANGED, MAX_NAMED, FileLog, state_of
from keeper_core.note.layout import Part, fit
from keeper_core.note.ledger import CONVENTIONAL_FOLDER, LedgerTask, active_tasks
from keeper_core.note.memory import provider_for, recall
from keeper_core.note.model import Note, Occasion
from keeper_core.note.quoting import phrase

_MAX_QUERY = 300
_LEAST_BODY = 1_200  # with less, the smallest share cannot even say that it was cut


async def compose(
    gateway: Gateway, setup: Setup, config: Config, occasion: Occasion, messages: Iterable[Message]
) -> Note:
    """The same input gives the same note. `messages` is read once, oldest first, off the event loop."""
    session, is_local = occasion.status.session, gateway.is_on_this_machine
    header = parts.header(occasion, is_local=is_local)
    room = _room_beside(header + parts.FOOTER, config.file.note.budget_chars)
    workspace = setup.workspaces.get(session.agent)
    conversation = await asyncio.to_thread(
        _read, messages, occasion.earlier, config.file.note.recent_messages
    )
    if conversation.ends_mid_turn and session.failed_ending:
        conversation.fate = FATES[session.failed_ending]
    ledger = await asyncio.to_thread(_ledger, config, occasion, workspace if is_local else None)
    jobs = await scheduled_jobs(gateway, session)
    provider = provider_for(config, setup)
    hits = await recall(gateway, setup, config, session.agent, _query(occasion, conversation))

    def body() -> str:
        by_priority = [
            parts.pinned(occasion.rules.pinned),
            parts.exchange(conversation, occasion.status.interrupted),
            parts.workflows(occasion, jobs, ledger),
            parts.recent(conversation),
            _files(conversation.files, workspace, home_of(config.env) if is_local else None),
            parts.memory(hits, provider),
        ]
        return fit(by_priority, room)

    text = header + await asyncio.to_thread(body) + parts.FOOTER
    return Note(text, len(MASK.findall(text)), provider, len(hits))


def _room_beside(fixed: str, budget: int) -> int:
    if budget - len(fixed) < _LEAST_BODY:
        raise KeeperError(
            f"The archive's path leaves no room in a note of {budget:,} characters.",
            "Choose a shorter state_dir, or raise budget_chars under [note].",
            code="note",
        )
    return budget - len(fixed)


def _read(messages: Iterable[Message], earlier: Iterable[Path], keep: int) -> Conversation:
    """Reaches back through earlier generations for as long as there is too little to quote."""
    conversation = fold(messages, keep)
    for age, transcript in enumerate(earlier, start=1):
        if not conversation.is_thin:
            break
        try:
            with transcript.open("rb") as lines:
                conversation = conversation.after(fold(map(Message.from_line, lines), keep, age=age))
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
