"""Sending text: a turn to an agent, or a line to its chat; and ending a turn."""

import asyncio

from keeper_core.base.errors import BusyError, RefusedError
from keeper_core.gateway import wire
from keeper_core.gateway.client import Gateway
from keeper_core.gateway.sessions import Session

_OURS = {"kind": "internal_system", "sourceTool": "keeper-tui"}
_STOP_PAUSES = (0.2, 0.3, 0.5, 1, 2, 4, 8)


async def start_turn(
    gateway: Gateway,
    session: Session,
    text: str,
    once: str,
    *,
    may_write: bool = False,
    directly: bool = False,
) -> str:
    """Give the agent `text` word for word, with nothing sent to a chat. Returns the run's id.

    For a short while, the Gateway ignores a repeat with the same `once`. A turn that goes `directly` passes
    the session's held messages, and leaves its pending events alone.
    """
    turn: wire.Json = {
        "sessionKey": session.key,
        "message": text,
        "deliver": False,
        "idempotencyKey": once,
    }
    if gateway.can.chats_verbatim and not directly:
        # The user's next message queues behind this call. `agent` would swallow one that came too soon.
        how = {
            "suppressCommandInterpretation": True,
            "queueMode": "followup",
            "systemInputProvenance": _OURS,
        }
        try:
            return (await gateway.change(wire.Started, "chat.send", **turn, **how)).run_id
        except RefusedError as refusal:
            if "session policy" not in refusal.reason:  # sendPolicy, which `agent` is exempt from
                raise
    if gateway.can.chats_verbatim:
        turn["forceRestartSafeTools"] = not may_write
    if session.runs_in_cli:  # or the turn begins a thread that the user's next one does not resume
        turn["inputProvenance"] = _OURS
        if not gateway.can.resumes_cli_by_provenance:
            turn["sourceReplyDeliveryMode"] = "automatic"
    return (await gateway.change(wire.Started, "agent", **turn, disableMessageTool=True)).run_id


async def turn_result(gateway: Gateway, run_id: str, seconds: float) -> str:
    """Wait for a run: "ok", "error", "pending" while it is queued, or "timeout" while it has not ended."""
    params = {"runId": run_id, "timeoutMs": int(seconds * 1000)}
    result = await gateway.connection.request("agent.wait", params, extra_seconds=seconds)
    return wire.decode(wire.Awaited, result, "agent.wait").status


async def abort_turn(gateway: Gateway, key: str, run_id: str) -> None:
    """Stop this one run, and no other of its session."""
    await gateway.change(dict, "chat.abort", sessionKey=key, runId=run_id)


async def stop_turn(gateway: Gateway, session: Session, run_id: str) -> bool:
    """End a session's running turn, and wait until it is over. False if it had ended already.

    With the run's id, where the Gateway has given one, no later turn can be hit.
    """
    reply = await gateway.change(dict, "sessions.abort", key=session.key, **wire.without_blanks(runId=run_id))
    if reply.get("status") != "aborted":
        return False
    for pause in _STOP_PAUSES:
        now = (await gateway.status(session.key)).session
        if not now.running or now.started_at > session.started_at:
            return True
        await asyncio.sleep(pause)
    raise BusyError("the turn went on after it was told to stop")


async def inject(gateway: Gateway, key: str, line: str) -> None:
    """Show a line in the session's web chat. The model never gets it."""
    await gateway.change(dict, "chat.inject", sessionKey=key, message=line)


async def announce(gateway: Gateway, route: wire.Route, agent: str, line: str, once: str) -> None:
    place = {"accountId": route.account_id, "threadId": str(route.thread_id or "")}
    given = wire.without_blanks(channel=route.channel, to=route.to, **place)
    await gateway.change(dict, "send", message=line, agentId=agent, idempotencyKey=once, **given)
