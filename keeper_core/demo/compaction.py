"""Compaction, as a Gateway does it whose companion supplies the text."""

from collections.abc import Sequence

from keeper_core.demo.model import text_message
from keeper_core.demo.protocol import ADMIN, READ, Json, Methods, RequestError
from keeper_core.demo.store import Prepared
from keeper_core.demo.world import World
from keeper_core.transcript.messages import Message
from keeper_core.transcript.token_estimate import CHARS_PER_TOKEN, estimate_tokens

methods = Methods()

_TAIL_TOKENS = 20_000
_SUMMARY = "The user and the agent talked."


@methods.serve("keeper.prepare", ADMIN)
def prepare(world: World, session: str, marker: str, text: str, stamps: Sequence[float]) -> Json:
    world.existing(session).prepared = Prepared(marker, text) if text else None
    return {}


@methods.serve("keeper.notes", READ)
def notes(world: World, session: str) -> Json:
    found = world.find(session) if session else None
    prepared = found.prepared if found else None
    return {"markers": [prepared.marker], "dropped": prepared.dropped} if prepared else {}


@methods.serve("sessions.compact", ADMIN)
def compact(world: World, key: str) -> Json:
    session = world.existing(key)
    if session.runs:
        raise RequestError(f"Session {key} has an active run; retry after it finishes.")
    rows = [Message(raw) for raw in session.messages[session.compacted_to :]]
    if len(rows) < 2 or rows[-1].is_compaction_row:
        return {"ok": False, "compacted": False, "reason": "Nothing to compact"}
    sizes = [row.context_chars // CHARS_PER_TOKEN for row in rows]
    room = _TAIL_TOKENS * min(1, sum(sizes) / (session.tokens or 1))
    turn_starts = [index for index, row in enumerate(rows) if index and row.is_user] or [len(rows) - 1]
    cut = next((index for index in turn_starts if sum(sizes[index:]) <= room), turn_starts[-1])
    summary = session.prepared.text if session.prepared else _SUMMARY
    if session.prepared:
        session.prepared.dropped = [rows[cut - 1].stamp]
    session.compacted_to, session.summary = session.compacted_to + cut, summary
    session.tokens, session.tokens_fresh = estimate_tokens(summary) + sum(sizes[cut:]), True
    about = {"kind": "compaction", "tokensAfter": session.tokens}
    world.record(session, {**text_message("system", "Compaction"), "__openclaw": about})
    world.changed(session, reason="compact")
    return {"ok": True, "compacted": True, "result": {"summary": summary}}
