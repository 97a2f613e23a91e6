"""The three ways to read a transcript. As on a real Gateway, each of them loses something."""

import json
from collections.abc import Iterable
from typing import Any

from keeper_core.demo.model import text_message
from keeper_core.demo.protocol import READ, Json, Methods, RequestError, without_none
from keeper_core.demo.store import Messages, StoredSession, index_of
from keeper_core.demo.world import World
from keeper_core.transcript.messages import Message

methods = Methods()

_TAIL_BYTES = 8 * 2**20
_PAGE_BYTES = 6 * 2**20
_MESSAGE_BYTES = 128 * 2**10
_PAGE_MESSAGES = 1000


@methods.serve("sessions.get", READ)
def raw_tail(world: World, key: str, limit: int = 200) -> Json:
    session = world.find(key)
    return {"messages": _newest_within(_TAIL_BYTES, reversed(session.messages[-limit:] if session else []))}


@methods.serve("chat.history", READ)
def history(
    world: World,
    session_key: str,
    limit: int = 200,
    offset: int | None = None,
    max_chars: int = 8_000,
    session_id: str | None = None,
    message_id: str | None = None,
) -> Json:
    if limit > _PAGE_MESSAGES:
        raise RequestError(f"invalid chat.history params: at /limit: must be <= {_PAGE_MESSAGES}")
    session = world.find(session_key)
    if session is None:
        return {"messages": [], "totalMessages": 0, "hasMore": False, "sessionInfo": {"hasActiveRun": False}}
    if message_id:
        page: Json = {"messages": _around(session, session_id, message_id, limit, max_chars)}
    else:
        page = _page(session.messages, offset or 0, limit, max_chars) | without_none(offset=offset)
    waiting = {"interrupted": session.interrupted, "queued": [run for run in session.runs if not run.begun]}
    inputs = [
        {"runId": run.id, "state": state, "message": run.message}
        for state, runs in waiting.items()
        for run in runs
    ]
    return {
        **page,
        "sessionKey": session.key,
        "sessionId": session.session_id,
        "sessionInfo": world.live_row(session),
        "pendingInputs": {"items": inputs, "total": len(inputs)},
    }


@methods.serve("chat.message.get", READ)
def one_message(world: World, session_key: str, message_id: str, max_chars: int = 1_000_000) -> Json:
    session = world.existing(session_key)
    messages = session.before_resets + session.messages
    index = index_of(message_id, messages)
    if index is None or _is_hidden(messages[index]):
        return {"ok": False, "unavailableReason": "not_found"}
    return {"ok": True, "message": _abridged(messages[index], max_chars)}


def _page(messages: Messages, offset: int, limit: int, max_chars: int) -> Json:
    """Cut out one page. `offset` counts hidden messages too, back from the newest."""
    older = messages[: max(0, len(messages) - offset)]
    visible = [message for message in older if not _is_hidden(message)]
    shown = _displayed(visible[-limit:], max_chars)
    page = {"messages": shown, "totalMessages": len(messages), "hasMore": len(shown) < len(visible)}
    return page | {"nextOffset": len(messages) - Message(shown[0]).seq + 1} if page["hasMore"] else page


def _around(
    session: StoredSession, session_id: str | None, message_id: str, limit: int, max_chars: int
) -> Messages:
    """The neighbours of a visible message, even in a generation that has ended."""
    generations = [*session.ended, (session.session_id, session.messages)]
    if session_id and session_id not in dict(generations):
        raise RequestError("sessionId does not belong to sessionKey")
    for owner, messages in reversed(generations):
        visible = [message for message in messages if not _is_hidden(message)]
        index = index_of(message_id, visible)
        if index is not None and owner == (session_id or session.session_id):
            start = max(0, index - limit // 2)
            nearest = sorted(
                range(start, min(start + limit, len(visible))), key=lambda place: abs(place - index)
            )
            shown = _displayed(
                [visible[place] for place in reversed(nearest)], max_chars
            )  # the farthest give way
            return sorted(shown, key=lambda raw: Message(raw).seq)
    return []


def _is_hidden(raw: Json) -> bool:
    hidden = ("[OpenClaw heartbeat poll]",) if raw["role"] == "user" else ("NO_REPLY", "HEARTBEAT_OK")
    return raw["role"] != "toolResult" and Message(raw).text.strip() in hidden


def _displayed(messages: Messages, max_chars: int) -> Messages:
    abridged = (_abridged(message, max_chars) for message in reversed(messages))
    return _newest_within(_PAGE_BYTES, map(_or_placeholder, abridged))


def _abridged(message: Json, max_chars: int) -> Json:
    """Drop a message's image bytes, and cut each of its texts to `max_chars`."""
    blocks, meta = [], message["__openclaw"]
    for block in message["content"]:
        if block["type"] == "image":
            blocks.append({"type": "image", "omitted": True, "bytes": len(block["data"])})
        elif len(block.get("text", "")) > max_chars:
            blocks.append({**block, "text": block["text"][:max_chars] + "\n...(truncated)..."})
            meta = {**meta, "truncated": True, "reason": "display-cap"}
        else:
            blocks.append(block)
    return {**message, "content": blocks, "__openclaw": meta}


def _or_placeholder(message: Json) -> Json:
    if _size(message) <= _MESSAGE_BYTES:
        return message
    return {
        **text_message(message["role"], "[chat.history omitted: message too large]"),
        "timestamp": message["timestamp"],
        "__openclaw": {**message["__openclaw"], "truncated": True, "reason": "oversized"},
    }


def _newest_within(budget: int, newest_first: Iterable[Json]) -> Messages:
    kept = []
    for message in newest_first:
        budget -= _size(message)
        if budget < 0:
            break
        kept.append(message)
    return kept[::-1]


def _size(value: Any) -> int:
    return len(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
