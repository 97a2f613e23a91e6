"""The pieces of a prompt, with their sizes estimated from their characters."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from keeper_core.base.secret_masks import mask
from keeper_core.base.text import one_line
from keeper_core.gateway.history import Transcript
from keeper_core.gateway.prompt_report import PromptReport
from keeper_core.gateway.sessions import Session
from keeper_core.keeper import Keeper
from keeper_core.state.compaction_notes import saved_notes
from keeper_core.state.forgotten import forgotten_ids
from keeper_core.transcript.messages import Message
from keeper_core.transcript.speech import Cause, is_injected
from keeper_core.transcript.token_estimate import CHARS_PER_TOKEN, estimate_tokens
from keeper_core.transcript.tools import ToolCall, tool_calls
from keeper_core.transcript.turns import Turn

Kind = Literal["system", "workspace_file", "skills", "tools", "note", "conversation", "tool_output"]

UNEXPLAINED = "not in its text, such as images"
_PROGRAM = re.compile(r"(?:cd \S+ && )?([\w./-]{1,40})(?:\s|$)")
_NAME_CHARS = 200


class Piece(NamedTuple):
    """`path` names it within its kind. `at` is when it was said, and None for what every prompt begins with."""

    kind: Kind
    path: tuple[str, ...]
    tokens: float
    at: float | None = None

    def times(self, factor: float) -> "Piece":
        return self._replace(tokens=self.tokens * factor)


def fixed_pieces(report: PromptReport) -> Iterator[Piece]:
    def piece(kind: Kind, name: str, chars: int) -> Piece:
        return Piece(kind, (_shown(name),), max(0, chars) / CHARS_PER_TOKEN)

    files, skills = report.injected_workspace_files, report.skills
    own = report.system_prompt.chars - skills.prompt_chars - sum(file.injected_chars or 0 for file in files)
    yield Piece("system", (), max(0, own) / CHARS_PER_TOKEN)
    yield from (piece("workspace_file", file.name, file.injected_chars or 0) for file in files)
    yield from (piece("skills", skill.name, skill.block_chars) for skill in skills.entries)
    introduction = skills.prompt_chars - sum(skill.block_chars for skill in skills.entries)
    yield piece("skills", "how to use skills", introduction)
    for tool in report.tools.entries:
        yield piece("tools", tool.name, tool.summary_chars + tool.schema_chars)


async def conversation_pieces(keeper: Keeper, session: Session) -> list[Piece]:
    """Read the messages that the model is still sent, oldest first: after a compaction, the note and the tail."""
    forgotten, pieces = forgotten_ids(keeper.store, session.key), list[Piece]()
    tail: float | None = None  # how much of it is yet to be found
    async for turn in Transcript(keeper.gateway, session).turns():
        hidden = turn.with_their_calls(forgotten)
        calls = {id(call.result.row): call for call in tool_calls(turn.rows) if call.result}
        for row in reversed(turn.rows):
            if row.is_reset_row:
                return pieces[::-1]
            if row.is_compaction_row and tail is None:
                pieces += _note_of(keeper, session, row)
                tail = min(row.tokens_after or keeper.setup.tail_tokens, keeper.setup.tail_tokens)
            elif piece := _piece_of(row, turn, calls.get(id(row)), is_forgotten=row.id in hidden):
                if tail is not None and (tail := tail - piece.tokens) < 0:
                    return pieces[::-1]
                pieces.append(piece)
    return pieces[::-1]


def _piece_of(row: Message, turn: Turn, call: ToolCall | None, *, is_forgotten: bool) -> Piece | None:
    """None for a row that no model is sent."""
    tokens = row.context_chars / CHARS_PER_TOKEN
    if turn.marker and row is turn.prompt:
        return Piece("note", (), tokens, row.at)
    if (turn.is_aside and turn.cause is not Cause.KEEPER) or is_injected(row):
        return None
    if row.role == "toolResult":
        tool = _shown(call.name if call else str(row.raw.get("toolName") or "unknown"))
        aim = "" if is_forgotten or not call else _aim_of(call)
        return Piece("tool_output", (tool, f"{tool} {aim}".strip()), tokens, row.at)
    if row.role in ("user", "assistant"):
        name = "the agent's words and calls" if row.is_assistant else "messages to the agent"
        return Piece("conversation", (name,), tokens, row.at)
    return None


def _note_of(keeper: Keeper, session: Session, compaction: Message) -> list[Piece]:
    """The note of a compaction. The transcript does not show a summary of OpenClaw's own."""
    notes = (note for note in saved_notes(keeper.store, session.key) if note.is_for(compaction))
    return [Piece("note", (), estimate_tokens(note.text), compaction.at) for note in notes][-1:]


def _aim_of(call: ToolCall) -> str:
    """The file that it was about, or the program that it ran."""
    program = _PROGRAM.match(call.command)
    return _shown(next((path for path, _ in call.files()), program[1] if program else ""))


def _shown(name: str) -> str:
    return one_line(mask(name)[0])[:_NAME_CHARS]
