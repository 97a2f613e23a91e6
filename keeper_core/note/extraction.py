"""Folding a transcript of any size into the words that a note may quote."""

import re
from collections.abc import Collection, Iterable, Iterator

from msgspec.structs import replace

from keeper_core.gateway.wire import Task
from keeper_core.note.conversation import AGENT, TOOL, Conversation, Kind, Quote, RequestFate
from keeper_core.note.cues import ANNOUNCEMENT
from keeper_core.note.files import note_command, note_touch
from keeper_core.note.quotes import bounded, harmless, shortened
from keeper_core.note.steps import is_worth_keeping, step_text
from keeper_core.transcript.envelopes import without_subagent_lines
from keeper_core.transcript.markers import BRIEF_REQUEST
from keeper_core.transcript.messages import Message
from keeper_core.transcript.speech import Cause, Ending
from keeper_core.transcript.tools import ToolCall
from keeper_core.transcript.turns import Part, Speech, Turn, turns

LONGEST_MESSAGE = 12_000
_FATES = {
    Ending.NO_REPLY_YET: RequestFate.UNANSWERED,
    Ending.CONTINUES: RequestFate.UNFINISHED,
    Ending.BROKEN_OFF: RequestFate.BROKEN_OFF,
    Ending.FAILED: RequestFate.FAILED,
    Ending.ABORTED: RequestFate.ABORTED,
    Ending.FINISHED: RequestFate.SILENT,
}
_ASIDES = {Cause.HEARTBEAT: "heartbeat", Cause.GATEWAY: "scheduled"}
_ANNOUNCED_WORK = re.compile(r"(?i)\b(?:let me|i'll|i will|now i|next i)\b[^.!?\n]*[:…]\s*$")
_REMARK_CHARS = 300  # up to this long, words beside a tool call mostly announce it
_FINDING_CHARS = 30  # less is only "Good." or "I see."
_LAST_STEPS, _NEWEST_POSTS = 10, 1_000
_HELD_CHARS, _AGED_CHARS = 1_000_000, 600


def fold(
    rows: Iterable[Message],
    generation: int,
    earlier: Conversation | None = None,
    *,
    forgotten: Collection[str] = (),
    stopped: Ending | None = None,
) -> Conversation:
    """Add one generation to the `earlier` ones. `stopped` is how the Gateway says that its last turn ended."""
    conversation = earlier or Conversation()
    said, conversation.brief = conversation.said, None
    forgotten = set(forgotten)
    known = {name for old in said for name in old.ids}  # OpenClaw's own reset keeps a few messages
    held, aged, turn, last_request, its_words = 0, len(said), Turn(), None, slice(0)
    for turn in turns(rows):
        forgotten |= turn.with_their_calls(forgotten)
        _note_effects(conversation, turn, forgotten)
        if turn.is_aside:
            if turn.answer and turn.prompt and turn.prompt.text.endswith(BRIEF_REQUEST):
                conversation.brief = _spoken(turn, turn.answer, generation)
            continue
        new = list(_said_in(turn, generation, in_full=False))
        if turn.is_request:
            last_request, its_words = turn, slice(len(said), len(said) + len(new))
        said += new
        # Memory stays small, as the oldest messages are cut to what a note that full could show of them.
        held += sum(len(each.text) for each in new)
        while held > _HELD_CHARS:
            held -= len(said[aged].text)
            said[aged] = _within(said[aged], _AGED_CHARS)
            aged += 1
    if last_request:
        said[its_words] = _said_in(last_request, generation, in_full=True)
        if stopped and last_request is turn and turn.is_under_way:
            said[its_words.start] = replace(said[its_words.start], fate=_FATES[stopped])
    conversation.said = [each for each in said if each.generation != generation or known.isdisjoint(each.ids)]
    conversation.said = _without_old_posts(conversation.said)
    conversation.remove(forgotten)
    return conversation


def _without_old_posts(said: list[Quote]) -> list[Quote]:
    """Keep only the newest of the agent's words that nobody asked for, as weighing each takes memory."""
    posts = [index for index, each in enumerate(said) if each.kind is Kind.OTHER and each.speaker == AGENT]
    dropped = set(posts[:-_NEWEST_POSTS])
    return [each for index, each in enumerate(said) if index not in dropped]


def _fate(turn: Turn) -> RequestFate:
    """A reply that ends by announcing more work has broken off, whatever the provider says."""
    if turn.ending is not Ending.FINISHED or not turn.answer:
        return _FATES[turn.ending]
    return RequestFate.BROKEN_OFF if _ANNOUNCED_WORK.search(turn.answer.text[-200:]) else RequestFate.ANSWERED


def _said_in(turn: Turn, generation: int, *, in_full: bool) -> Iterator[Quote]:
    """List a turn's words and steps. `in_full` adds the last tool calls, even those that only looked."""
    words = without_subagent_lines(turn.words) if turn.cause is Cause.OTHER_SESSION else turn.words
    if turn.prompt and words:
        prompt = _said(Kind.OTHER, turn.speaker, words, turn.prompt, generation)
        yield replace(prompt, kind=Kind.REQUEST, fate=_fate(turn)) if turn.is_request else prompt
    found = [(speech.row.number, _spoken(turn, speech, generation)) for speech in turn.speech]
    calls = [call for call in turn.tool_calls if not (call.is_recall or (call.sent_words and call.worked))]
    last = len(calls)
    if in_full and not _fate(turn).is_settled:
        last -= _LAST_STEPS
    for index, call in enumerate(calls):
        if index >= last or is_worth_keeping(call):
            found.append((call.row.number, _step(call, generation)))
    yield from (said for _, said in sorted(found, key=lambda pair: pair[0]) if said.text)


def _spoken(turn: Turn, speech: Speech, generation: int) -> Quote:
    """Take what is worth quoting from the agent's words.

    Of a passing remark, what the agent found out is kept, and "let me look" is not.
    """
    text, kind = speech.text, Kind.ANSWER if turn.is_request else Kind.OTHER
    aside = f"sent to {speech.recipient}" if speech.recipient else _ASIDES.get(turn.cause, "")
    if speech.part is Part.POSTED:
        kind, aside = Kind.OTHER, "posted"
    elif speech.part is Part.COMMENTARY and speech is turn.speech[-1]:  # it is all the answer there is
        aside = "while working" if turn.ending is Ending.CONTINUES else "cut off"
        kind = Kind.WORK if turn.is_request else kind
    elif speech.part is Part.COMMENTARY:
        text = text if len(text) > _REMARK_CHARS else ANNOUNCEMENT.sub("", text).strip()
        text, kind = text if len(text) >= _FINDING_CHARS else "", Kind.WORK if turn.is_request else kind
    return replace(_said(kind, AGENT, text, speech.row, generation), aside=aside)


def _step(call: ToolCall, generation: int) -> Quote:
    return Quote(
        Kind.STEP, TOOL, step_text(call), call.row.at, f"{generation}:{call.row.number}", call.row_ids
    )


def _said(kind: Kind, speaker: str, text: str, row: Message, generation: int) -> Quote:
    safe, ids = harmless(bounded(text, LONGEST_MESSAGE)), (row.id,) if row.id else ()
    return _within(Quote(kind, speaker, safe, row.at, f"{generation}:{row.number}", ids), LONGEST_MESSAGE)


def _within(said: Quote, room: int) -> Quote:
    return said if len(said.text) <= room else replace(said, text=shortened(said.text, room), is_cut=True)


def _note_effects(conversation: Conversation, turn: Turn, forgotten: Collection[str]) -> None:
    """Take note of who spoke, of the files that were touched, and of commands left in the background."""
    conversation.has_guests |= turn.is_guests
    if turn.cause is Cause.HEARTBEAT:
        return
    for call in turn.tool_calls:
        if not call.result or any(name in forgotten for name in call.row_ids):
            continue
        for path, verb in call.files() if call.worked else ():
            note_touch(conversation.files, path, verb)
            conversation.sources[path] = call.row_ids
        for path in note_command(conversation.files, call.command) if call.worked else ():
            conversation.sources[path] = call.row_ids
        match call.name, call.result.details:
            case "exec", {"status": "running", "sessionId": str(name)}:
                task = Task("exec", call.command, "perhaps still running", name, call.result.row.at * 1000)
                conversation.processes[name] = task
                conversation.sources[name] = call.row_ids
            case "process", details:
                if details.get("exitCode") is not None or call.arguments.get("action") in ("kill", "remove"):
                    conversation.processes.pop(str(call.arguments.get("sessionId")), None)
