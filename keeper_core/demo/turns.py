"""The agent: one turn at a time in each session, from the user's message to the model's last answer."""

import asyncio
import json
from dataclasses import replace

from keeper_core.demo.model import Model, Prompt, ToolCall, text_message
from keeper_core.demo.protocol import milliseconds
from keeper_core.demo.store import Run, StoredSession
from keeper_core.demo.world import World


def start_turn(
    world: World, session: StoredSession, text: str, run_id: str | None = None, model: Model | None = None
) -> Run:
    """Queues behind the session's other turns. A `run_id` that was seen before starts nothing."""
    run_id = run_id or world.new_id()
    if run_id in world.runs:
        return world.runs[run_id]
    run = world.runs[run_id] = Run(run_id, text_message("user", text))
    run.task = asyncio.create_task(_take_turn(world, session, run, model or world.model))
    session.runs.append(run)
    world.changed(session, reason="send")
    return run


def abort_turns(world: World, session: StoredSession, run_id: str | None = None) -> list[Run]:
    """Abort all turns, or one. A message that was still waiting never reaches the transcript."""
    aborted = [run for run in session.runs if run_id in (None, run.id)]
    session.runs = [run for run in session.runs if run not in aborted]
    session.interrupted += [run for run in aborted if not run.begun]
    for run in aborted:
        run.task.cancel()
    if aborted:
        session.fields["status"] = "killed"
        _announce_end(world, session, "end")
    return aborted


def spawn_subagent(
    world: World, parent: StoredSession, task: str, model: Model | None = None
) -> StoredSession:
    child = world.find_or_create(f"agent:{parent.key.split(':')[1]}:subagent:{world.new_id()}")
    child.fields |= {"spawnedBy": parent.key, "displayName": task}
    parent.subagents.append(child)
    start_turn(world, child, task, model=model)
    world.changed(parent, reason="subagent-status")
    return child


async def _take_turn(world: World, session: StoredSession, run: Run, model: Model) -> str:
    while session.runs[0] is not run:
        await asyncio.wait([session.runs[0].task])
    run.begun = True
    session.fields |= {"status": "running", "startedAt": milliseconds(world.clock())}
    world.changed(session, phase="start", runId=run.id)
    world.record(session, run.message)
    status = "error"
    try:
        status = await _converse(world, session, run, model)
    finally:
        if run in session.runs:  # else it was aborted
            session.runs.remove(run)
            session.fields["status"] = "done" if status == "ok" else "failed"
            _announce_end(world, session, "end" if status == "ok" else "error")
    return status


async def _converse(world: World, session: StoredSession, run: Run, model: Model) -> str:
    events = [text_message("user", f"System: {text}") for text in run.events]
    while True:
        answer = await model(Prompt(session.key, session.model, (*session.context, *events)))
        if answer.tool and answer.tool.name == "sessions_spawn":
            answer = replace(answer, tool=_spawned(world, session, answer.tool))
        if answer.prompt_tokens is None:
            session.tokens_fresh = False
        world.record_answer(session, answer)
        if not answer.tool:
            return "error" if answer.error else "ok"


def _spawned(world: World, parent: StoredSession, call: ToolCall) -> ToolCall:
    child = spawn_subagent(world, parent, call.arguments["task"])
    return replace(call, output=json.dumps({"status": "accepted", "childSessionKey": child.key}))


def _announce_end(world: World, session: StoredSession, phase: str) -> None:
    world.changed(session, phase=phase)
    if parent := world.sessions.get(session.fields.get("spawnedBy", "")):
        world.changed(parent, reason="subagent-status")
