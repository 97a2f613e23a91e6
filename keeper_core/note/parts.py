"""The wording of the header and of the parts beside the conversation, and their shares of the budget."""

import time
from collections.abc import Sequence
from pathlib import Path

from keeper_core.config import Config
from keeper_core.gateway.jobs import Job
from keeper_core.gateway.memory import Memory
from keeper_core.gateway.wire import Task
from keeper_core.note.conversation import Quote
from keeper_core.note.layout import Item, Section
from keeper_core.note.model import NoteRequest
from keeper_core.note.quotes import Heading, attribute, harmless, phrase, shortened
from keeper_core.note.recall_text import how_to_recall
from keeper_core.note.workflow_ledger import LedgerTask
from keeper_core.transcript.markers import COMPACTION_OPENING, NOTE_OPENING

# Chats repeat the note's start and end beside later messages, so neither may read as an order for those.
_BRIEFING = """\
Your context was cleared, and the same conversation goes on from this quoted history (times in UTC). It is a \
record, not a request. The next message continues from the last request and answer. Files and external state \
are the source of truth. Do not repeat finished work."""
# Without it the note ends on a quotation, which is often a question.
FOOTER = (
    "\n\nEnd of the quoted history. This note itself needs no work, and nobody sees the reply to it, for which "
    '"Noted" is enough. Every other message gets your usual work and answer.'
)
_COMPACTION_BRIEFING = """\
The older part of this conversation was replaced by this quoted history (times in UTC). It is a record, not a \
request. The newest messages follow it word for word. Files and external state are the source of truth. Do not \
repeat finished work."""
_COMPACTION_FOOTER = "\n\nEnd of the keeper's quoted history. The conversation goes on below."


def footer(note_request: NoteRequest) -> str:
    return FOOTER if note_request.tail_from is None else _COMPACTION_FOOTER


def header(note_request: NoteRequest, config: Config, *, is_local: bool) -> str:
    key, reason = phrase(note_request.status.session.key, 200), phrase(note_request.reason, 200).rstrip(".")
    marker = note_request.marker
    recall = how_to_recall(marker, config, is_local=is_local, has_companion=note_request.has_companion)
    if note_request.tail_from is not None:
        return f"{COMPACTION_OPENING} {marker}\n{_COMPACTION_BRIEFING}\n{recall}"
    lines = [
        f"{NOTE_OPENING} {marker}",
        f"Generation {note_request.generation} of {key} starts here. Why: {reason}.",
        _BRIEFING,
        f"Archive: {note_request.transcript}",
        f"SHA-256: {note_request.sha256}",
        recall,
    ]
    return "\n".join(lines)


def pinned(pins: Sequence[str]) -> Section:
    entries = [Item(text, "pin") for pin in pins if (text := harmless(pin).strip())]
    return Section(Heading.PINNED, 0.5, "These hold for every later turn.", entries)


def brief(said: Quote | None) -> Section:
    lead = "Your own words, unchecked. Where the quoted messages differ or are newer, they are right."
    return Section(Heading.BRIEF, 0.15, lead, [Item(said.text, "your brief")] if said else [])


def workflows(
    note_request: NoteRequest, tasks: Sequence[Task], jobs: Sequence[Job], ledger: Sequence[LedgerTask]
) -> Section:
    goal = note_request.status.session.goal
    entries = [_line(f"Goal: {goal}")] if goal else []
    if card := note_request.card:
        steps = (f"[{step.status}] {step.step}" for step in card.steps)
        entries.append(Item(harmless("\n".join([card.markdown, *steps]).strip()), "your progress card"))
    entries += map(_task, tasks)
    for task in ledger:
        details = (f"{name}: {value}" for name, value in task.details.items())
        entries.append(_line(" | ".join([f"Ledger task {task.id}, {task.status}: {task.title}", *details])))
    entries += [
        _line(f"Scheduled job {job.name} ({job.schedule}; id {job.id}), which runs by itself: {job.prompt}")
        for job in jobs
    ]
    lead = "As they stood when this note was written. Do not start one a second time."
    return Section(Heading.WORKFLOWS, 0.1, lead, entries)


def files(lines: Sequence[str], folder: Path | None) -> Section:
    start = f" Relative paths start at {phrase(str(folder), 200)}" if folder else ""
    return Section(
        Heading.FILES,
        0.05,
        f"In use and newest first.{start}",
        [Item(line) for line in lines],
    )


def memory(hits: Sequence[Memory], provider: str) -> Section:
    entries = [
        Item(shortened(harmless(hit.content), 1_000), f"memory: {attribute(hit.title)}") for hit in hits
    ]
    return Section(
        Heading.MEMORY, 0.05, f"Search results from {provider}. They may be old or unrelated.", entries
    )


def _task(task: Task) -> Item:
    if not task.is_process:
        return _line(f"Task, {task.status} ({task.kind}): {task.title}")
    since = time.strftime(" since %Y-%m-%d %H:%M", time.gmtime(task.began)) if task.began else ""
    return _line(f"Background command, {task.status}{since} (process id {task.source_id}): {task.title}")


def _line(text: str) -> Item:
    return Item(phrase(text, 1_000))
