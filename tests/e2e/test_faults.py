"""Kill it anywhere: the session is untouched, or the next run ends with one cutover and one note."""

import asyncio
import errno
import math
import os
import signal
from contextlib import AsyncExitStack

import pytest

from keeper_core import Step
from keeper_core.transcript.markers import NOTE_OPENING
from tests.lab.clock import timeouts_on_demand
from tests.lab.crash import kill_after
from tests.lab.home import Home
from tests.lab.install import NEW, OLD
from tests.lab.relay import CUTOVERS, TURNS, Relay
from tests.lab.scene import Scene
from tests.lab.user import unique

PREPARING, COMMITTING = list(Step)[:5], list(Step)[5:]
# Where a step changes something, the fault hits that very request; elsewhere, the next one.
CHANGING = {Step.CUT_OVER: CUTOVERS, Step.RESTORE: ("sessions.patch",), Step.HAND_OVER: TURNS}


def at(step, action):
    def on_progress(progress):
        if (progress.step, progress.state, progress.detail) == (step, "running", ""):
            action()

    return on_progress


async def roll_into_trap(scene, relay, step, **how):
    await scene.roll(at(step, lambda: relay.trap(*CHANGING.get(step, ()), **how)))
    assert relay.traps[0].sprung.is_set()


async def kill(scene, step, **_):
    assert await kill_after(step, scene.key, scene.home.env)


async def dropped_connection(scene, step, relay, **_):
    await roll_into_trap(scene, relay, step, hang_up=True)


async def lost_reply(scene, step, relay, monkeypatch):
    await roll_into_trap(scene, relay, step, lose_reply=True, after=timeouts_on_demand(monkeypatch))


async def full_disk(scene, step, monkeypatch, **_):
    def no_space(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        outcome = await scene.roll(at(step, lambda: patch.setattr(os, "fsync", no_space)))
    assert (outcome.action, outcome.error.code) == ("stopped", "disk")


class Trial:
    """A due session with settings of the user's own, and what must hold for it after a fault in `step`."""

    def __init__(self, step, home, user, relay):
        home.url = relay.url
        self.step, self.scene, self.user, self.relay = step, Scene(home, user), user, relay

    async def set_up(self):
        await self.user.choose(model="lab/large", thinkingLevel="high")
        await self.scene.fill()
        self.scene.configure(drop_model_override=True)  # so that step 8 has something to do
        self.before = await self.state()
        return self

    async def state(self):
        row = await self.user.row()
        return row["sessionId"], row["model"], row["thinkingLevel"], await self.user.messages()

    async def assert_untouched(self):
        assert self.relay.sent(*CUTOVERS, *TURNS) == []
        assert await self.state() == self.before
        assert not self.scene.journal.is_unfinished(self.scene.key)
        assert self.scene.archives("rollover") == []

    async def assert_the_next_run_finishes(self):
        if self.relay.cutovers and not await self.scene.notes():
            assert self.scene.journal.is_unfinished(self.scene.key)
        await self.scene.run_once()

        assert len(self.relay.cutovers) == 1
        row = await self.user.row()
        assert (row["model"], row["thinkingLevel"]) == ("small", "high")
        await self.scene.assert_rolled_over_once()


@pytest.fixture
async def trial(step, home, user, relay):
    return await Trial(step, home, user, relay).set_up()


faults = pytest.mark.parametrize("fault", [kill, dropped_connection, lost_reply, full_disk])


@pytest.mark.soak
@pytest.mark.soak_on(NEW, OLD)
@faults
@pytest.mark.parametrize("step", PREPARING, ids=lambda step: step.name)
async def test_a_fault_while_preparing(fault, step, trial, relay, monkeypatch):
    await fault(trial.scene, step, relay=relay, monkeypatch=monkeypatch)
    if not (fault is dropped_connection and relay.cutovers):  # a read is tried again on a new connection
        await trial.assert_untouched()
    await trial.assert_the_next_run_finishes()


@pytest.mark.soak
@pytest.mark.soak_on(NEW, OLD)
@faults
@pytest.mark.parametrize("step", COMMITTING, ids=lambda step: step.name)
async def test_a_fault_while_committing(fault, step, trial, relay, monkeypatch):
    await fault(trial.scene, step, relay=relay, monkeypatch=monkeypatch)
    await trial.assert_the_next_run_finishes()
    assert sum(map(relay.accepted.count, TURNS)) == 1  # the Gateway ignores a repeat only for some minutes


async def survive_a_restart(lab, trials):
    """Each rollover is left waiting for a reply in its step, and the Gateway stops as the last gets there."""
    rollovers, arrivals = [], asyncio.Queue()
    for trial in trials:
        waiting = {"lose_reply": True, "after": lambda: arrivals.put(None)}
        rollovers.append(asyncio.create_task(roll_into_trap(trial.scene, trial.relay, trial.step, **waiting)))
        await asyncio.wait_for(arrivals.get(), 120)
    assert not any(rollover.done() for rollover in rollovers)
    try:
        await asyncio.to_thread(lab.stop)
        await asyncio.gather(*rollovers)
    finally:
        await asyncio.to_thread(lab.restart)

    for trial in trials:
        if trial.step in PREPARING:
            await trial.assert_untouched()
        await trial.assert_the_next_run_finishes()


@pytest.mark.soak
@pytest.mark.gateway("own")
@pytest.mark.parametrize("step", Step, ids=lambda step: step.name)
async def test_a_gateway_restart_in_one_step(lab, trial):
    await survive_a_restart(lab, [trial])


@pytest.mark.soak_on(NEW, OLD)
@pytest.mark.gateway("own")
async def test_a_gateway_restart_in_every_step(lab, user, tmp_path):
    """Nine sessions share one restart, as a real one takes many seconds."""
    async with AsyncExitStack() as relays:
        trials = []
        for step in Step:
            relay = await relays.enter_async_context(Relay(lab.url, jitter=0.004))
            home = Home(tmp_path / step.name, lab.url, lab.token)
            trials.append(await Trial(step, home, user.in_session(unique(user.key)), relay).set_up())
        await survive_a_restart(lab, trials)


async def signalled_at(scene, relay, methods, stop, *, ends_at_once=False, **how):
    """Run the keeper, and send it a signal as it waits for the answer to one of `methods`."""

    async def send():
        process.send_signal(stop)
        if ends_at_once:
            await process.wait()

    relay.trap(*methods, after=send, **how)
    process = await scene.home.start("--run-once")
    _, stderr = await process.communicate()
    assert b"Traceback" not in stderr
    return process.returncode


@pytest.mark.on("demo", NEW, OLD)
@pytest.mark.parametrize("methods", [CUTOVERS, TURNS], ids=["cutover", "note"])
@pytest.mark.essential(NEW)
async def test_a_kill_with_a_change_in_flight(scene, relay, methods):
    assert await signalled_at(scene, relay, methods, signal.SIGKILL, ends_at_once=True) == -signal.SIGKILL
    assert (await scene.run_once())["action"] == "rollover"
    assert (len(relay.cutovers), len(relay.sent(*TURNS))) == (1, 1)
    await scene.assert_rolled_over_once()


async def test_a_note_that_a_restart_interrupted_is_sent_anew_and_not_quoted(scene, relay):
    """What 2026.9 does when it stops between taking the note and storing it."""
    relay.trap(*TURNS, hang_up=True)
    await scene.roll()
    left = {"role": "user", "content": scene.journal.intent(scene.key).note}
    pending = {"pendingInputs": {"items": [{"state": "interrupted", "message": left}]}}
    relay.trap("chat.history", rewrite=lambda payload: payload.update(pending), times=math.inf)
    relay.trap(*TURNS, answer={"ok": False, "error": {"message": "Pending input idempotency key conflicts"}})

    outcome = await scene.roll()

    assert (outcome.action, outcome.warnings) == ("rollover", ())
    assert [params["idempotencyKey"][-2:] for params in relay.sent(*TURNS)] == ["-2"]
    await scene.assert_rolled_over_once()


async def test_a_dead_keepers_cutover_that_lands_during_the_recovery_is_completed(scene, relay, user):
    relay.trap("sessions.rewind", hang_up=True)
    await scene.roll()
    first = (await user.messages())[0]

    async def land():
        await user.gateway.rewind(user.key, first.id)

    outcome = await scene.roll(at(Step.ARCHIVE, lambda: relay.trap("sessions.get", before=land)))

    assert (outcome.action, relay.cutovers) == ("rollover", [])
    await scene.assert_rolled_over_once()


@pytest.mark.on("demo", NEW)
async def test_ctrl_c_after_the_cutover_still_hands_over(scene, relay):
    assert await signalled_at(scene, relay, CUTOVERS, signal.SIGINT) == 130
    await scene.assert_rolled_over_once()  # before any other run, which would finish it anyway
    assert (await scene.run_once())["action"] == "none"
    assert len(relay.cutovers) == 1


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP], ids=lambda stop: stop.name)
async def test_a_signal_to_stop_gives_the_agent_its_note_without_another_run(scene, relay, stop):
    await signalled_at(scene, relay, CUTOVERS, stop)
    await scene.assert_rolled_over_once()


async def test_ctrl_c_before_the_cutover_leaves_the_session_untouched(scene, relay):
    archived = {"where": lambda _: scene.archives(), "ends_at_once": True}
    assert await signalled_at(scene, relay, ["tasks.list"], signal.SIGINT, **archived) == 130
    assert relay.sent(*CUTOVERS) == []
    assert not scene.journal.is_unfinished(scene.key)
    await scene.assert_untouched()


@pytest.mark.soak_on(NEW, OLD)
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


@pytest.mark.on("demo", NEW)
async def test_a_user_who_speaks_right_after_the_cutover_is_noticed(scene, relay, user):
    meanwhile = unique("meanwhile")
    relay.trap(*CUTOVERS, after=lambda: user.say(meanwhile))
    outcome = await scene.roll()
    assert "The user spoke after the cutover" in " ".join(outcome.warnings)
    assert "This note arrives late" in outcome.note.text
    assert meanwhile in await scene.assert_rolled_over_once()


async def test_an_unfinished_rollover_shows_and_is_finished_even_if_unmanaged(scene):
    await kill(scene, Step.CUT_OVER)
    scene.configure(managed=False)
    assert (await scene.run_once("--dry-run"))["state"] == "unfinished"
    assert (await scene.run_once())["action"] == "rollover"
    await scene.assert_rolled_over_once()


@pytest.mark.soak_on(NEW, OLD)
async def test_abandon_closes_what_cannot_be_finished_and_keeps_its_files(scene, user):
    await kill(scene, Step.CUT_OVER)
    await user.call("sessions.delete", key=user.key)
    assert "has no session 'typo'" in (await scene.home.run("abandon", "typo")).stderr

    closed = await scene.home.run("abandon", user.key, "--json")

    assert (await scene.run_once())["action"] == "none"
    (archive,) = scene.archives("abandoned")
    assert (closed.status, closed.json["folder"]) == (0, str(archive.folder))
    assert archive.verify() == []
    assert await user.row() is None
    assert (await scene.home.run("abandon", user.key)).status == 1


async def test_a_damaged_intent_stops_the_session_until_it_is_abandoned(scene, relay):
    await kill(scene, Step.CUT_OVER)
    (scene.store.folder(scene.key) / "intent.json").write_text("{")
    assert "intent.json is damaged" in (await scene.run_once(status=1))["reason"]
    assert (await scene.home.run("abandon", scene.key)).status == 0
    assert (await scene.run_once())["action"] == "none"
