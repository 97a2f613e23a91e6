"""Nothing keeps the note from the agent, and the note keeps no message from being answered."""

import asyncio
import uuid

import pytest

from keeper_core import Rollover, run_once, sources
from keeper_core.gateway.messages import start_turn
from keeper_core.gateway.sessions import Session
from keeper_core.rollover import cutover
from keeper_core.transcript.markers import NOTE_OPENING
from tests.lab.install import NEW, OLD
from tests.lab.relay import CUTOVERS, TURNS
from tests.lab.scene import Scene
from tests.lab.user import eventually, unique


@pytest.mark.on("demo", NEW, OLD)
@pytest.mark.parametrize("turn", ["note", "flush"])
@pytest.mark.essential(NEW)
async def test_a_message_that_follows_the_keepers_at_once_is_answered_once(scene, relay, user, model, turn):
    """The message is sent as the Gateway accepts the keeper's, before that turn has prepared its prompt."""
    scene.configure(flush_prompt="Save your notes." * (turn == "flush"))
    model.when(racer := unique("racer"), text=(answer := unique("answer")))
    relay.trap(*TURNS, after=lambda: user.send(racer))

    await scene.roll()

    await eventually(lambda: model.requests_for(racer))
    await user.until_idle()
    kept = [
        *await user.messages(),
        *(row for archive in scene.archives("rollover") for row in archive.messages()),
    ]
    assert [row.text for row in kept if row.text in (racer, answer)] == [racer, answer]
    assert NOTE_OPENING in model.context_for(racer) or turn == "flush"


@pytest.mark.on("demo", NEW)
@pytest.mark.parametrize("somebody_writes", [False, True])
async def test_an_agent_that_sets_to_work_on_the_note_is_stopped_unless_a_user_waits_for_that_turn(
    scene, user, model, relay, somebody_writes
):
    first_step = model.when(scene.last_request, tool=("exec", {"command": "sleep 5"}), held=True)
    next_step = model.when(scene.last_request, text=(answer := unique("answer")), held=not somebody_writes)
    rolling = asyncio.create_task(scene.roll())
    await eventually(first_step.asked.is_set)
    if somebody_writes:
        await user.send(unique("waiting"))
    first_step.release()

    outcome = await rolling

    model.forget([next_step])
    next_step.release()
    assert (outcome.action, "started working" in " ".join(outcome.warnings)) == ("rollover", True)
    assert len(relay.sent("chat.abort")) == (not somebody_writes)
    await scene.assert_rolled_over_once()
    assert (answer in [message.text for message in await user.messages()]) == somebody_writes


@pytest.mark.on(OLD)
async def test_a_half_written_line_in_openclaws_own_file_stops_nothing(lab, scene, user):
    path = lab.home / f".openclaw/agents/main/sessions/{(await user.row())['sessionId']}.jsonl"
    *lines, last = path.read_text().splitlines()
    path.write_text("\n".join([*lines, '{"type":"message","id":"torn","mess', last, ""]))
    assert (await scene.run_once())["action"] == "rollover"
    await scene.assert_rolled_over_once()


def fail(*_, **__):
    raise ZeroDivisionError("what the user said")


@pytest.mark.parametrize(
    "failing", ["pipeline.restore_settings", "handover.amend", "pipeline.Archive.marked"]
)
async def test_the_agent_gets_its_note_whatever_fails_after_the_cutover(scene, failing, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(f"keeper_core.rollover.{failing}", fail)
        outcome = await scene.roll()
    assert (outcome.action, outcome.error.code, "what the user" in outcome.reason) == (
        "stopped",
        "internal",
        False,
    )
    assert len(await scene.notes()) == 1
    assert (await scene.roll()).action == "rollover"
    await scene.assert_rolled_over_once()


async def test_an_exception_in_one_session_does_not_end_the_pass(scene, user, monkeypatch):
    other = user.in_session(f"{user.key}-other")
    await other.say(unique("big"), prompt_tokens=236_000)
    scene.configure({"sessions": {f"{user.key}*": {}}})
    sound = sources.read_activity
    monkeypatch.setattr(
        sources, "read_activity", lambda *given: (fail if given[1].key == user.key else sound)(*given)
    )

    async with scene.keeper() as keeper:
        actions = {result.outcome.key: result.outcome.action for result in await run_once(keeper)}

    assert (actions[user.key], actions[other.key]) == ("stopped", "rollover")


@pytest.mark.parametrize("ended_by", ["a rollover", "someone else"])
async def test_late_messages_do_not_make_a_damaged_archive_verify(scene, user, relay, ended_by):
    async def damage_and_speak():
        transcript = scene.archives()[0].transcript
        transcript.write_text("".join(transcript.read_text().splitlines(keepends=True)[1:]))
        await user.say(late)

    late = unique("late")
    if ended_by == "a rollover":
        relay.trap(*CUTOVERS, before=damage_and_speak)
        assert "archive was damaged" in " ".join((await scene.roll()).warnings)
        assert late in (await scene.notes())[0]
    else:
        scene.configure(rollover_tokens=260_000, checkpoint_tokens=200_000)
        await scene.run_once()
        await damage_and_speak()
        await user.reset()
        await scene.run_once()

    assert (await scene.home.run("archive", "verify")).status == 1
    assert any(late in path.read_text() for path in scene.store.folder(user.key).glob("*/*.jsonl"))


async def test_auto_resets_once_a_rewind_would_copy_too_much_and_the_preview_says_so(
    scene, user, monkeypatch
):
    assert (await scene.roll()).cutover == "rewind"
    await user.say(unique("on"))
    assert (await scene.roll()).cutover == "rewind"
    await user.say(unique("and-on"))
    monkeypatch.setattr(cutover, "MOST_COPIED_BYTES", sum(old.manifest.size for old in scene.archives()))
    await scene.home.run("archive", "prune", "--keep", "1", "--yes")

    async with scene.keeper() as keeper:
        plan = await Rollover(keeper, user.key).preview()

    assert "cannot be undone, as a rewind would make OpenClaw copy 3 generations" in plan.guarantee
    assert (await scene.roll()).cutover == "reset"


@pytest.mark.on("demo", NEW)
async def test_a_nameless_session_is_not_named_after_its_note(home, user):
    opaque = user.in_session(f"agent:main:{uuid.uuid4()}")
    await opaque.say(request := unique("Plan the garden"))
    await user.say(unique("hello"))
    for nameless in (opaque, user):
        await Scene(home, nameless).roll()
    labels = [(await named.row())["label"] for named in (opaque, user)]
    assert labels == [request, user.key.removeprefix("agent:main:")]


async def test_a_note_that_starts_only_a_while_after_a_chats_turn_is_waited_for(scene, user, relay):
    async def deliver_late():
        await eventually(lambda: len(relay.sent("chat.history")) > looks + 3)
        await start_turn(user.gateway, Session(user.key), scene.archives()[0].note().strip(), unique("late"))

    relay.trap(*CUTOVERS, after=lambda: user.say(unique("racer")))
    relay.trap(*TURNS, answer={"ok": True, "payload": {"runId": "queued"}})
    waited = relay.trap("agent.wait", answer={"ok": True, "payload": {"status": "ok"}})
    rolling = asyncio.create_task(scene.roll())
    await waited.sprung.wait()
    looks = len(relay.sent("chat.history"))
    await deliver_late()

    assert (await rolling).action == "rollover"
    await scene.assert_rolled_over_once()


@pytest.mark.on(NEW, OLD)
async def test_the_name_of_the_keepers_device_reaches_neither_the_session_nor_the_model(scene, user):
    await scene.roll()
    assert "keeper-tui on " not in str(await user.row()) + await user.next_context()
