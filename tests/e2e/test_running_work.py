"""Never kill work, and never lose a message that races the cutover."""

import asyncio
import re
from functools import partial

import pytest

from keeper_core import Step
from tests.lab.clock import timeouts_on_demand
from tests.lab.install import NEW, OLD
from tests.lab.relay import CUTOVERS
from tests.lab.user import eventually, unique


def before_the_recheck(relay, action, times=1):
    """Runs `action` between the archive and step 5's look at the session."""
    remaining = iter(range(times))

    def on_progress(progress):
        if (progress.step, progress.state) == (Step.RECHECK, "running") and next(remaining, None) is not None:
            done = asyncio.ensure_future(action())
            relay.trap(
                "sessions.describe",
                "chat.history",
                "sessions.get",
                "tasks.list",
                times=4,
                before=lambda: done,
            )

    return on_progress


async def test_a_turn_that_starts_after_the_archive_defers_and_is_in_the_next_archive(scene, user, relay):
    late, turns = unique("late"), []

    async def begin():
        turns.append(await user.begin_turn(late))

    assert (await scene.roll(before_the_recheck(relay, begin))).action == "deferred"
    ((reply, run),) = turns
    reply.release()
    assert await user.finish(run) == "ok"

    assert late in (await scene.roll()).archive.transcript.read_text()
    await scene.assert_rolled_over_once()


async def test_a_turn_that_ends_before_the_recheck_is_archived_again(scene, user, relay):
    late = unique("late")
    outcome = await scene.roll(before_the_recheck(relay, lambda: user.say(late)))
    assert late in outcome.archive.transcript.read_text()
    assert late in await scene.assert_rolled_over_once()


async def test_a_session_that_keeps_changing_is_deferred_after_two_retakes(scene, user, relay):
    outcome = await scene.roll(before_the_recheck(relay, lambda: user.say(unique("again")), times=3))
    assert (outcome.action, outcome.reason, relay.cutovers) == ("deferred", "new messages keep arriving", [])


@pytest.mark.on("demo", NEW, OLD)
@pytest.mark.essential(NEW)
async def test_an_idle_parent_whose_subagent_runs_is_deferred(scene, user, model, relay):
    task = unique("child-task")
    child = model.when(task, held=True)
    await user.say(unique("delegate"), tool=("sessions_spawn", {"task": task}))
    await eventually(child.asked.is_set)

    entry = await scene.run_once("--session", user.key, "--force", status=4)

    assert re.match(r'1 subagent running \(".+" for \d+s\)', entry["reason"])
    assert relay.sent(*CUTOVERS) == []
    child.release()

    async def all_ended():
        return not await user.gateway.tasks(user.key)

    await eventually(all_ended)


async def test_queued_input_defers(scene, relay):
    def queue(history):
        history["pendingInputs"] = {
            "items": [{"state": "queued", "message": {"role": "user", "content": "hi"}}]
        }

    relay.trap("chat.history", rewrite=queue)
    assert (await scene.roll()).reason == "1 message queued"


@pytest.mark.on("demo", NEW)
@pytest.mark.not_in_between  # earlier releases report no queue
async def test_a_message_that_waits_behind_a_turn_defers_and_is_answered(scene, user, model, relay):
    reply, run = await user.begin_turn(unique("work"))
    answer = model.when(waiting := unique("waiting"))
    await user.send(waiting)

    async def queued():
        return (await user.gateway.status(user.key)).queued

    await eventually(queued)
    outcome = await scene.roll()

    assert (outcome.action, relay.sent(*CUTOVERS)) == ("deferred", [])
    assert "1 message queued" in outcome.reason
    reply.release()
    await eventually(answer.asked.is_set)
    assert await user.finish(run) == "ok"
    assert scene.opening in model.context_for(waiting)


@pytest.mark.on("demo", NEW)
@pytest.mark.essential(NEW)
async def test_a_rewind_refused_as_busy_is_deferred_and_never_becomes_a_reset(scene, user, relay):
    turns = []

    async def begin():
        turns.append(await user.begin_turn(unique("racer")))

    relay.trap("sessions.rewind", before=begin)
    outcome = await scene.roll()

    assert (outcome.action, relay.sent("sessions.reset")) == ("deferred", [])
    assert not scene.journal.is_unfinished(user.key)
    ((reply, run),) = turns
    reply.release()
    assert await user.finish(run) == "ok"
    await scene.assert_untouched()


async def test_a_rewind_refused_for_good_stops_and_never_becomes_a_reset(scene, relay):
    relay.trap(
        "sessions.rewind", answer={"ok": False, "error": {"message": "owned by an external agent harness."}}
    )
    entry = await scene.run_once(status=1)
    assert 'cutover = "reset"' in entry["reason"]
    assert relay.sent("sessions.reset") == []
    await scene.assert_untouched()


async def test_a_reset_that_gave_up_on_a_turn_is_deferred_and_the_user_is_told(scene, relay):
    scene.configure(cutover="reset")
    refusal = {"message": f"Session {scene.key} is still active; try again in a moment."}
    relay.trap("sessions.reset", answer={"ok": False, "error": refusal})
    entry = await scene.run_once()
    assert (entry["action"], "may have aborted a turn" in entry["warnings"][0]) == ("deferred", True)
    await scene.assert_untouched()


async def assert_caught(scene, outcome, racer):
    assert "came just before the cutover" in " ".join(outcome.warnings)
    assert racer in outcome.archive.transcript.read_text()
    assert (await scene.assert_rolled_over_once()).count(racer) == 1


@pytest.mark.on("demo", NEW, OLD)
@pytest.mark.parametrize("cutover", ["auto", "reset"])
async def test_a_whole_turn_in_the_last_round_trip_goes_into_archive_and_note(scene, user, relay, cutover):
    scene.configure(cutover=cutover)
    racer = unique("racer")
    relay.trap(*CUTOVERS, before=lambda: user.say(racer))
    await assert_caught(scene, await scene.roll(), racer)


async def assert_a_reset_loses_no_turn(scene, relay, *, reached_model):
    """2026.7 may abort the turn and then refuse the reset. The message then stays, and the user is told."""
    user = scene.user
    reply = user.model.when(racer := unique("racer"), held=True)

    async def race():
        await user.send(racer)
        if reached_model:
            await eventually(reply.asked.is_set)

    relay.trap("sessions.reset", before=race, after=partial(asyncio.to_thread, reply.release))
    outcome = await scene.roll()
    if outcome.action == "deferred" and not user.gateway.can.rewind:
        assert "may have aborted a turn" in outcome.warnings[0]
        await user.until_idle(seconds=180)
        assert racer in [message.text for message in await user.messages()]
    else:
        await assert_caught(scene, outcome, racer)


@pytest.mark.on("demo", NEW, OLD)
@pytest.mark.parametrize("reached_model", [False, True], ids=["just sent", "running"])
@pytest.mark.essential(NEW, OLD)
async def test_a_turn_that_a_reset_aborts_goes_into_archive_and_note(scene, relay, reached_model):
    scene.configure(cutover="reset")
    await assert_a_reset_loses_no_turn(scene, relay, reached_model=reached_model)


@pytest.mark.on(OLD)
async def test_a_turn_that_a_reset_aborts_is_overheard_from_another_machine(scene, relay):
    scene.configure({"gateway": {"same_machine": False}})
    await assert_a_reset_loses_no_turn(scene, relay, reached_model=True)


@pytest.mark.soak_on(NEW, OLD)
async def test_a_caught_turn_survives_a_lost_reply(scene, user, relay, monkeypatch):
    racer, run_out_the_timeout = unique("racer"), timeouts_on_demand(monkeypatch)
    relay.trap(*CUTOVERS, before=lambda: user.say(racer), after=run_out_the_timeout, lose_reply=True)
    assert (await scene.roll()).action == "stopped"
    await assert_caught(scene, await scene.roll(), racer)


async def test_nothing_but_one_round_trip_lies_between_the_last_check_and_a_reset(scene, relay):
    scene.configure(cutover="reset")
    journalled = []

    async def look():
        journalled.append(scene.journal.is_unfinished(scene.key))

    relay.trap("tasks.list", times=3, before=look)
    await scene.roll()

    methods = [method for method, _ in relay.requests]
    last_check = methods[methods.index("sessions.reset") - 4 : methods.index("sessions.reset")]
    assert sorted(last_check) == ["chat.history", "sessions.describe", "sessions.get", "tasks.list"]
    assert journalled == [False, False, True]


async def test_word_of_a_message_that_was_cut_off_is_sent_again_after_a_crash(lab, scene, relay, user):
    route = {"channel": "telegram", "to": unique("chat")}
    lab.demo.apply(lambda world: world.existing(user.key).fields.update(deliveryContext=route))
    scene.configure(cutover="reset")
    relay.trap("sessions.reset", before=lambda: user.begin_turn(unique("late")))

    async def kill():
        process.kill()
        await process.wait()

    relay.trap("send", before=kill, hang_up=True)
    process = await scene.home.start("--run-once")
    await process.communicate()
    await scene.run_once()

    (told,) = (sent["message"] for sent in lab.demo.deliveries if sent["to"] == route["to"])
    assert "was cut off" in told
