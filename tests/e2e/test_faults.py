"""Kill it anywhere: the session is untouched, or the next run ends with one cutover and one note."""

import asyncio
import errno
import math
import os
import signal
import sys
from pathlib import Path

import pytest

from keeper_core import Step
from keeper_core.gateway.markers import NOTE_OPENING
from tests.lab.relay import CUTOVERS
from tests.lab.user import unique

PREPARING, COMMITTING = list(Step)[:5], list(Step)[5:]
# Where a step changes something, the fault hits that very request; elsewhere, the next one.
CHANGING = {Step.CUT_OVER: CUTOVERS, Step.RESTORE: ("sessions.patch",), Step.HAND_OVER: ("agent",)}


def at(step, action):
    def on_progress(progress):
        if (progress.step, progress.state, progress.detail) == (step, "running", ""):
            action()

    return on_progress


async def roll_into_trap(scene, relay, step, **how):
    await scene.roll(at(step, lambda: relay.trap(*CHANGING.get(step, ()), **how)))
    assert relay.traps[0].sprung.is_set()


async def kill(scene, step, **_):
    command = [sys.executable, "-m", "tests.lab.crash", scene.key, step.value]
    process = await asyncio.create_subprocess_exec(
        *command, env=scene.home.env, cwd=Path(__file__).parents[2]
    )
    assert await process.wait() == -signal.SIGKILL


async def dropped_connection(scene, step, relay, **_):
    await roll_into_trap(scene, relay, step, hang_up=True)


async def lost_reply(scene, step, relay, lab, **_):
    scene.configure(
        {"gateway": {"timeout_seconds": 1 if hasattr(lab, "demo") else 8}}, drop_model_override=True
    )
    await roll_into_trap(scene, relay, step, lose_reply=True)
    scene.configure(drop_model_override=True)


async def gateway_restart(scene, step, relay, lab, **_):
    await roll_into_trap(scene, relay, step, lose_reply=True, after=lambda: asyncio.to_thread(lab.stop))
    await asyncio.to_thread(lab.restart)


async def full_disk(scene, step, monkeypatch, **_):
    def no_space(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        outcome = await scene.roll(at(step, lambda: patch.setattr(os, "fsync", no_space)))
    assert (outcome.action, outcome.error.code) == ("stopped", "disk")


async def survives(fault, step, scene, relay, lab, monkeypatch):
    await scene.user.choose(model="lab/large", thinkingLevel="high")
    await scene.user.say(unique("more"), prompt_tokens=240_000)
    scene.configure(drop_model_override=True)  # so that step 8 has something to do

    await fault(scene, step, relay=relay, lab=lab, monkeypatch=monkeypatch)
    if relay.cutovers and not await scene.notes():
        assert scene.journal.is_unfinished(scene.key)
    await scene.run_once()

    assert len(relay.cutovers) == 1
    row = await scene.user.row()
    assert (row["model"], row["thinkingLevel"]) == ("small", "high")
    await scene.assert_rolled_over_once()


faults = pytest.mark.parametrize("fault", [kill, dropped_connection, lost_reply, gateway_restart, full_disk])


@faults
@pytest.mark.on("demo")
@pytest.mark.parametrize("step", PREPARING, ids=lambda step: step.name)
async def test_a_fault_while_preparing(fault, step, scene, relay, lab, monkeypatch):
    await survives(fault, step, scene, relay, lab, monkeypatch)


@faults
@pytest.mark.parametrize("step", COMMITTING, ids=lambda step: step.name)
async def test_a_fault_while_committing(fault, step, scene, relay, lab, monkeypatch):
    await survives(fault, step, scene, relay, lab, monkeypatch)


async def signalled_at(scene, relay, methods, stop, moment="after"):
    """Run the keeper, and send it a signal as it waits for the answer to one of `methods`."""

    async def send():
        process.send_signal(stop)
        await asyncio.sleep(0.1)

    relay.trap(*methods, **{moment: send})
    process = await scene.home.start("--run-once")
    _, stderr = await process.communicate()
    assert b"Traceback" not in stderr
    return process.returncode


@pytest.mark.parametrize("methods", [CUTOVERS, ("agent",)], ids=["cutover", "note"])
async def test_a_kill_with_a_change_in_flight(scene, relay, methods):
    assert await signalled_at(scene, relay, methods, signal.SIGKILL) == -signal.SIGKILL
    assert (await scene.run_once())["action"] == "rollover"
    assert (len(relay.cutovers), len(relay.sent("agent"))) == (1, 1)
    await scene.assert_rolled_over_once()


@pytest.mark.on("demo")
async def test_a_note_that_a_restart_interrupted_is_sent_anew_and_not_quoted(scene, relay):
    """What 2026.9 does when it stops between taking the note and storing it."""
    relay.trap("agent", hang_up=True)
    await scene.roll()
    left = {"role": "user", "content": scene.journal.intent(scene.key).note}
    pending = {"pendingInputs": {"items": [{"state": "interrupted", "message": left}]}}
    relay.trap("chat.history", rewrite=lambda payload: payload.update(pending), times=math.inf)
    relay.trap("agent", answer={"ok": False, "error": {"message": "Pending input idempotency key conflicts"}})

    outcome = await scene.roll()

    assert (outcome.action, outcome.warnings) == ("rollover", ())
    assert [params["idempotencyKey"][-2:] for params in relay.sent("agent")] == ["-2"]
    await scene.assert_rolled_over_once()


@pytest.mark.on("demo")
async def test_a_dead_keepers_cutover_that_lands_during_the_recovery_is_completed(scene, relay, user):
    relay.trap("sessions.rewind", hang_up=True)
    await scene.roll()
    first = (await user.messages())[0]

    async def land():
        await user.gateway.rewind(user.key, first.id)

    outcome = await scene.roll(at(Step.ARCHIVE, lambda: relay.trap("sessions.get", before=land)))

    assert (outcome.action, relay.cutovers) == ("rollover", [])
    await scene.assert_rolled_over_once()


async def test_ctrl_c_after_the_cutover_still_hands_over(scene, relay):
    assert await signalled_at(scene, relay, CUTOVERS, signal.SIGINT) == 130
    await scene.run_once()
    assert len(relay.cutovers) == 1
    await scene.assert_rolled_over_once()


@pytest.mark.on("demo")
async def test_ctrl_c_gives_the_agent_its_note_without_another_run(scene, relay):
    await signalled_at(scene, relay, CUTOVERS, signal.SIGINT)
    await scene.assert_rolled_over_once()


@pytest.mark.on("demo")
async def test_ctrl_c_before_the_cutover_leaves_the_session_untouched(scene, relay):
    assert await signalled_at(scene, relay, ["progressCard.get"], signal.SIGINT) == 130
    assert not scene.journal.is_unfinished(scene.key)
    await scene.assert_untouched()


async def test_a_user_who_spoke_after_a_crash_keeps_their_turn_and_their_settings(scene, relay, user):
    await user.choose(thinkingLevel="high")
    await kill(scene, Step.CUT_OVER)
    await user.choose(thinkingLevel=None)
    await user.say(meanwhile := unique("meanwhile"), prompt_tokens=250_000)

    entry = await scene.run_once()

    assert "The user spoke after the cutover" in " ".join(entry["warnings"])
    assert len(relay.cutovers) == 1
    assert "thinkingLevel" not in await user.row()
    context = await scene.assert_rolled_over_once()
    assert context.index(meanwhile) < context.index(NOTE_OPENING)
    assert "This note arrives late" in (await scene.notes())[0]


async def test_a_user_who_speaks_right_after_the_cutover_is_noticed(scene, relay, user):
    meanwhile = unique("meanwhile")
    relay.trap(*CUTOVERS, after=lambda: user.say(meanwhile))
    outcome = await scene.roll()
    assert "The user spoke after the cutover" in " ".join(outcome.warnings)
    assert "This note arrives late" in outcome.note.text
    assert meanwhile in await scene.assert_rolled_over_once()


@pytest.mark.on("demo")
async def test_an_unfinished_rollover_shows_and_is_finished_even_if_unmanaged(scene):
    await kill(scene, Step.CUT_OVER)
    scene.configure(managed=False)
    assert (await scene.run_once("--dry-run"))["state"] == "unfinished"
    assert (await scene.run_once())["action"] == "rollover"
    await scene.assert_rolled_over_once()


@pytest.mark.on("demo")
async def test_abandon_closes_what_cannot_be_finished_and_keeps_its_files(scene, user):
    await kill(scene, Step.CUT_OVER)
    await user.call("sessions.delete", key=user.key)
    assert (await scene.run_once(status=1))["action"] == "stopped"
    assert f"Unfinished: {user.key}" in (await scene.home.run("abandon", "typo")).stderr

    closed = await scene.home.run("abandon", user.key, "--json")

    assert (await scene.run_once())["action"] == "none"
    (archive,) = scene.archives("abandoned")
    assert (closed.status, closed.json["folder"]) == (0, str(archive.folder))
    assert archive.verify() == []
    assert await user.row() is None
    assert (await scene.home.run("abandon", user.key)).status == 1


@pytest.mark.on("demo")
async def test_a_damaged_intent_stops_the_session_until_it_is_abandoned(scene, relay):
    await kill(scene, Step.CUT_OVER)
    (scene.store.folder(scene.key) / "intent.json").write_text("{")
    assert "intent.json is damaged" in (await scene.run_once(status=1))["reason"]
    assert (await scene.home.run("abandon", scene.key)).status == 0
    assert (await scene.run_once())["action"] == "none"
