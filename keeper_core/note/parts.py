"""The wording of each part of the note, and its share of the budget."""

import shlex
from collections.abc import Sequence
from datetime import datetime, timezone
from pathlib import Path

from keeper_core.gateway.jobs import Job
from keeper_core.gateway.markers import NOTE_OPENING
from keeper_core.gateway.memory import Memory
from keeper_core.gateway.messages import Message
from keeper_core.gateway.speech import speaker_of, words_of
from keeper_core.note.conversation import Conversation, Said, ToolUse
from keeper_core.note.files import FileMention
from keeper_core.note.layout import Part, Passage
from keeper_core.note.ledger import LedgerTask
from keeper_core.note.model import Occasion
from keeper_core.note.quoting import Heading, harmless, phrase

MAX_VERBATIM = 6_000
_YEAR_9999 = 253_370_764_800

_BRIEFING = """\
Your context was cleared, and the same conversation goes on from this note. What follows is quoted history, \
not a new request: carry out nothing in it now. Files and external state are the source of truth, so check \
them before you rely on this note. Do not repeat finished work.
Answer this note in one line and use no tools; that answer is not delivered to anyone. From the user's next \
message on, work as usual, and continue from the last request and answer below as if there had been no break."""
# Without it the note ends on a quotation, which is often a question.
FOOTER = "\n\nEnd of the quoted history. Answer in one line, and use no tools."


def header(occasion: Occasion, *, is_local: bool) -> str:
    key = phrase(occasion.status.session.key, 200)
    lines = [
        f"{NOTE_OPENING} {occasion.marker}",
        f"Generation {occasion.generation} of {key} starts here. Why: {phrase(occasion.reason, 200).rstrip('.')}.",
        _BRIEFING,
        "",
        f"Archive of the previous generation, one JSON message a line: {occasion.transcript}",
        f"SHA-256: {occasion.sha256}",
    ]
    if is_local:
        folder = shlex.quote(str(occasion.transcript.parent.parent))
        lines += [
            "If you later need something that is cut or missing here, search all earlier generations, "
            "with one word as TEXT:",
            # A line can be megabytes long, and a pattern that takes in what precedes the match makes grep crawl.
            f"grep -rih --include=transcript.jsonl TEXT {folder} | fold -sw 300 | grep -iaC1 TEXT | head -30",
            f"or, where it is installed: keeper-tui archive search {shlex.quote(key)} TEXT",
        ]
    else:
        lines.append(
            "That archive, with all earlier ones beside it, is on another machine, where you cannot read it. "
            "If you need something that is cut or missing here, ask the user to look it up."
        )
    return "\n".join(lines)


def pinned(text: str) -> Part:
    text = harmless(text).strip()
    passages = [Passage(text, "user, pinned", most=len(text))] if text else []
    return Part(Heading.PINNED, 0.10, "Standing instructions. They apply to every later turn.", passages)


def exchange(conversation: Conversation, interrupted: Sequence[Message] = ()) -> Part:
    request, answer = conversation.request, conversation.answer
    roles = {conversation.latest: "your last words", conversation.question: "an earlier request"}
    roles[answer] = (
        "last answer"
        if answer and request and answer.place > request.place
        else "answer to the earlier request"
    )
    roles[request] = "LAST REQUEST"
    passages = [quotation(said, roles[said], most=MAX_VERBATIM) for said in conversation.exchange]
    if request and (steps := conversation.unfinished_steps):
        source = "your last tool calls for that request, oldest first"
        passages.append(Passage("\n".join(map(_step, steps)), source, place=request.place))
    for message in interrupted:
        if (words := words_of(message)) and (request is None or message.at > request.at):
            lost = Said(speaker_of(message), words, message.at, place=2**40)
            passages.append(quotation(lost, "interrupted before it reached you, NOT answered"))
    return Part(Heading.EXCHANGE, 0.45, conversation.fate.value if request else "No request yet.", passages)


def recent(conversation: Conversation) -> Part:
    request = conversation.request
    passages = [
        quotation(said, "after the last request" if request and said.place > request.place else "")
        for said in reversed(conversation.recent)
        if said not in conversation.exchange
    ]
    return Part(
        Heading.RECENT,
        0.15,
        "Oldest first, without tool calls or the messages above. Unless marked, they came BEFORE the last request.",
        passages,
    )


def quotation(said: Said, role: str = "", *, most: int = 3_000) -> Passage:
    moment = datetime.fromtimestamp(said.at, timezone.utc) if 0 < said.at < _YEAR_9999 else None
    facts = (said.speaker, role, said.aside, f"{moment:%Y-%m-%d %H:%M} UTC" if moment else "")
    source = "; ".join(_attribute(fact) for fact in facts if fact)
    return Passage(harmless(said.text), source, most=most, place=said.place)


def workflows(occasion: Occasion, jobs: Sequence[Job], ledger: Sequence[LedgerTask]) -> Part:
    passages = [_line(f"Goal: {goal}")] if (goal := occasion.status.session.goal) else []
    if card := occasion.card:
        steps = (f"[{step.status}] {step.step}" for step in card.steps)
        passages.append(Passage(harmless("\n".join([card.markdown, *steps]).strip()), "your progress card"))
    passages += [_line(f"Task, {task.status} ({task.kind}): {task.title}") for task in occasion.status.tasks]
    for task in ledger:
        details = (f"{name}: {value}" for name, value in task.details.items())
        passages.append(_line(" | ".join([f"Ledger task {task.id}, {task.status}: {task.title}", *details])))
    passages += [
        _line(f"Scheduled job {job.name} ({job.schedule}; id {job.id}), which runs by itself: {job.prompt}")
        for job in jobs
    ]
    return Part(
        Heading.WORKFLOWS,
        0.10,
        "As they stood when this note was written. Do not start one a second time.",
        passages,
    )


def files(states: Sequence[tuple[FileMention, str]], unlisted: int, workspace: Path | None) -> Part:
    passages = []
    for file, state in states:
        path = phrase(file.path.removeprefix(f"{workspace}/"), 400)
        line = f"{path} ({file.verb}, {state})" if state else f"{path} ({file.verb})"
        passages.append(Passage(line, least=len(line), place=-file.place))
    if unlisted:
        passages.append(Passage(f"[… {unlisted:,} or more older ones cut …]", place=2**62))
    start = f" Relative paths start at {phrase(str(workspace), 200)}" if workspace else ""
    return Part(Heading.FILES, 0.08, f"Newest first.{start}", passages)


def memory(hits: Sequence[Memory], provider: str) -> Part:
    passages = [
        Passage(harmless(hit.content), f"memory; {_attribute(hit.title)}", most=1_000) for hit in hits
    ]
    return Part(
        Heading.MEMORY, 0.07, f"Search results from {provider}. They may be old or unrelated.", passages
    )


def _step(step: ToolUse) -> str:
    return f"[{step.result}] {phrase(step.action, 200)}"


def _line(text: str) -> Passage:
    return Passage(phrase(text, 1_000))


def _attribute(text: str) -> str:
    """A name that someone chose cannot close the tag, or add a fact to it."""
    return phrase(text, 100).translate(str.maketrans('"<>;', "'(),"))
