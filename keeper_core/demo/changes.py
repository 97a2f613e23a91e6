"""The methods that change a session or start a turn."""

import asyncio
import json
from collections.abc import Sequence
from types import EllipsisType
from typing import Any

from keeper_core.demo.model import text_message
from keeper_core.demo.protocol import ADMIN, WRITE, Json, Methods, RequestError, without_none
from keeper_core.demo.store import StoredSession
from keeper_core.demo.turns import abort_turns, start_turn
from keeper_core.demo.world import World
from keeper_core.transcript.messages import Message

methods = Methods()

_RESET_ROW = {**text_message("system", "Reset"), "__openclaw": {"kind": "reset"}}
_KEPT_BY_OWN_RESET = 6


@methods.serve("sessions.create", WRITE)
def create(world: World, key: str, label: str | None = None) -> Json:
    session = world.find_or_create(key)
    session.fields |= without_none(label=label)
    return _changed(world, session, "create")


@methods.serve("config.patch", ADMIN)
def patch_config(world: World, raw: str, base_hash: str, replace_paths: Sequence[str] = ()) -> Json:
    if base_hash != world.config_hash:
        raise RequestError("config changed since last load; re-run config.get and retry")
    world.config = _merged(world.config, json.loads(raw))
    return {"ok": True}


def _merged(old: object, patch: Any) -> Any:
    if not isinstance(patch, dict):
        return patch
    table = old if isinstance(old, dict) else {}
    return without_none(**(table | {name: _merged(table.get(name), value) for name, value in patch.items()}))


@methods.serve("sessions.delete", ADMIN)
def delete(world: World, key: str) -> Json:
    if session := world.find(key):
        abort_turns(world, session)
        del world.sessions[session.key]
        world.emit("sessions.changed", {"sessionKey": session.key, "reason": "delete"})
    return {"ok": True, "key": key, "deleted": session is not None}


@methods.serve("sessions.patch", WRITE)
def patch(
    world: World,
    key: str,
    label: str | EllipsisType | None = ...,
    model: str | EllipsisType | None = ...,
    thinking_level: str | EllipsisType | None = ...,
    fast_mode: bool | str | EllipsisType | None = ...,
    archived: bool | EllipsisType = ...,
    expected_session_id: str | None = None,
) -> Json:
    """What is left out stays, and null clears."""
    if isinstance(model, str) and model not in world.models:
        raise RequestError(f"model not allowed: {model}")
    session = world.find_or_create(key)
    if model is not ...:
        session.model_override = None if model == session.default_model else model
    given = {"label": label, "thinkingLevel": thinking_level, "fastMode": fast_mode, "archived": archived}
    session.fields |= {name: value for name, value in given.items() if value is not ...}
    return _changed(world, session, "patch")


@methods.serve("sessions.reset", ADMIN)
def reset(world: World, key: str, expected_session_id: str | None = None) -> Json:
    session = world.find_or_create(key)
    if expected_session_id not in (None, session.session_id):
        raise RequestError(f"Session {key} changed before reset. Retry.")
    for working in (session, *session.subagents):
        abort_turns(world, working)
    session.reset(_RESET_ROW, world.new_id(), world.clock())
    return _changed(world, session, "reset")


@methods.serve("sessions.rewind", ADMIN)
def rewind(world: World, session_key: str, entry_id: str) -> Json:
    session = _idle(world, session_key, "Rewind")
    session.rewind(entry_id, world.new_id())
    return _changed(world, session, "rewind")


@methods.serve("sessions.branches.switch", ADMIN)
def switch_branch(world: World, session_key: str, leaf_entry_id: str) -> Json:
    session = _idle(world, session_key, "Branch switch")
    session.switch_branch(leaf_entry_id, world.new_id())
    return _changed(world, session, "branch-switch")


@methods.serve("progressCard.put", WRITE)
def put_progress_card(world: World, session_key: str, markdown: str = "", plan: Sequence[Json] = ()) -> Json:
    session = world.existing(session_key)
    session.card = {"markdown": markdown, "steps": plan} if markdown or plan else None
    return {"card": session.card}


@methods.serve("chat.send", WRITE)
def chat(
    world: World,
    session_key: str,
    message: str,
    idempotency_key: str,
    attachments: Sequence[Json] = (),
    deliver: bool = False,
    suppress_command_interpretation: bool = False,
    queue_mode: str = "steer",
    system_input_provenance: Json | None = None,
) -> Json:
    session = world.find_or_create(session_key)
    idle_minutes = world.config.get("session", {}).get("reset", {}).get("idleMinutes")
    if idle_minutes and session.messages and world.clock() - session.updated_at > idle_minutes * 60:
        session.reset(_RESET_ROW, world.new_id(), world.clock(), keep=_KEPT_BY_OWN_RESET)
    if message.strip() in ("/new", "/reset"):
        reset(world, session_key)
        world.record(session, text_message("user", message))
        inject(world, session_key, "New session started.")
        return {"runId": idempotency_key, "status": "ok"}
    run = start_turn(world, session, message, idempotency_key)
    run.events, session.events = session.events, []
    run.message |= without_none(provenance=system_input_provenance)
    if attachments:  # a transcript holds only a reference to an upload
        media = [
            {"url": f"media://{world.new_id()}", "fileName": entry.get("fileName")} for entry in attachments
        ]
        run.message["__openclaw"] = {"media": media}
    return {"runId": run.id, "status": "started"}


@methods.serve("wake", WRITE)
def wake(world: World, mode: str, text: str, session_key: str = "main") -> Json:
    """No heartbeat runs in the demo, so the text waits for the next message."""
    world.find_or_create(session_key).events.append(text)
    return {"ok": True}


@methods.serve("agent", WRITE)
def agent(
    world: World,
    session_key: str,
    message: str,
    idempotency_key: str,
    deliver: bool = False,
    disable_message_tool: bool = False,
    force_restart_safe_tools: bool = False,
) -> Json:
    run = start_turn(world, world.find_or_create(session_key), message, idempotency_key)
    return {"runId": run.id, "status": "accepted"}


@methods.serve("agent.wait", WRITE)
async def wait_for_run(world: World, run_id: str, timeout_ms: int = 30_000) -> Json:
    run = world.runs.get(run_id)
    await asyncio.wait([run.task if run else asyncio.Future()], timeout=timeout_ms / 1000)
    if run is None or not run.task.done():
        return {"runId": run_id, "status": "timeout"}
    return {"runId": run_id, "status": "error" if run.task.cancelled() else run.task.result()}


@methods.serve("chat.inject", ADMIN)
def inject(world: World, session_key: str, message: str) -> Json:
    injected = {**text_message("assistant", message), "provider": "openclaw", "model": "gateway-injected"}
    return {"ok": True, "messageId": Message(world.record(world.existing(session_key), injected)).id}


@methods.serve("chat.abort", WRITE)
def abort(world: World, session_key: str, run_id: str | None = None) -> Json:
    aborted = abort_turns(world, world.existing(session_key), run_id)
    return {"ok": True, "aborted": bool(aborted), "runIds": [run.id for run in aborted]}


@methods.serve("sessions.abort", WRITE)
def abort_session(world: World, key: str, run_id: str | None = None) -> Json:
    aborted = abort_turns(world, world.existing(key), run_id)
    return {"ok": True, "status": "aborted" if aborted else "no-active-run"}


@methods.serve("send", WRITE)
def send_to_chat(
    world: World,
    channel: str,
    to: str,
    message: str,
    idempotency_key: str,
    agent_id: str | None = None,
    account_id: str | None = None,
    thread_id: str | None = None,
) -> Json:
    """Records what a real Gateway would deliver."""
    route = without_none(channel=channel, to=to, agentId=agent_id, accountId=account_id, threadId=thread_id)
    world.deliveries.setdefault(idempotency_key, {**route, "message": message})
    return {"runId": idempotency_key, "channel": channel}


def _idle(world: World, key: str, action: str) -> StoredSession:
    session = world.existing(key)
    if session.runs:
        raise RequestError(f"{action} is unavailable while the agent is working.", "UNAVAILABLE")
    return session


def _changed(world: World, session: StoredSession, reason: str) -> Json:
    session.updated_at = world.clock()
    world.changed(session, reason=reason)
    entry = {"sessionId": session.session_id, **without_none(**session.fields)}
    return {"ok": True, "key": session.key, "entry": entry}
