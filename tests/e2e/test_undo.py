"""A way back."""

import math

import pytest

from keeper_core import Undo, run_once
from keeper_core.transcript.markers import NOTE_OPENING
from tests.lab.install import NEW
from tests.lab.scene import Scene
from tests.lab.user import unique


@pytest.mark.on("demo", NEW)
@pytest.mark.essential(NEW)
async def test_undo_brings_the_context_back_and_holds_the_session_until_released(scene, user, relay):
    await scene.run_once()
    await user.say(since := unique("since"))

    assert (await scene.home.run("undo", user.key)).status == 0

    assert since in scene.archives("undo")[0].transcript.read_text()
    context = await user.next_context()
    assert (scene.opening in context, since in context, NOTE_OPENING in context) == (True, False, False)
    await user.say(unique("big"), prompt_tokens=260_000)
    entry = await scene.run_once()
    assert (entry["action"], entry["state"]) == ("none", "held")
    assert (await scene.home.run("undo", user.key, "--release")).status == 0
    assert (await scene.run_once())["action"] == "rollover"
    assert [record.kind for record in scene.journal.history()] == ["rollover", "undo", "rollover"]


async def test_undo_goes_back_one_generation_at_a_time(scene, user):
    await scene.roll()
    await user.say(second := unique("second"))
    await user.say(unique("and-more"))
    await scene.roll()

    await scene.home.run("undo", user.key)
    assert second in [message.text for message in await user.messages()]
    await scene.home.run("undo", user.key)
    await scene.assert_untouched()


async def test_undo_is_deferred_while_a_turn_runs(scene, user):
    await scene.roll()
    reply, run = await user.begin_turn(unique("job"))
    assert (await scene.home.run("undo", user.key)).status == 4
    reply.release()
    assert await user.finish(run) == "ok"
    assert not scene.home.config.rules_for(user.key).held


async def test_after_a_cutover_by_reset_undo_points_to_the_archive(scene, user):
    scene.configure(cutover="reset")
    archive = (await scene.roll()).archive
    finished = await scene.home.run("undo", user.key)
    assert (finished.status, str(archive.transcript) in finished.stderr) == (1, True)
    await scene.assert_rolled_over_once()


@pytest.mark.on("demo", NEW)
@pytest.mark.parametrize("meanwhile", [False, True], ids=["before it", "after its check"])
async def test_after_a_later_reset_undo_does_not_pretend(scene, user, relay, meanwhile):
    archive = (await scene.roll()).archive
    if meanwhile:
        relay.trap("sessions.branches.list", after=user.reset)
    else:
        await user.reset()
    finished = await scene.home.run("undo", user.key)
    assert (finished.status, str(archive.transcript) in finished.stderr) == (1, True)
    assert relay.sent("sessions.branches.switch") == []
    assert scene.opening not in await user.next_context()


async def test_undo_prints_json_for_each_way_that_it_ends(scene, user):
    refused = (await scene.home.run("undo", user.key, "--json")).json
    await scene.roll()
    undone = (await scene.home.run("undo", user.key, "--json")).json
    released = (await scene.home.run("undo", user.key, "--json", "--release")).json
    assert (refused["ok"], refused["error"]["code"]) == (False, "no_undo")
    assert undone["archive"]["path"] == str(scene.archives("undo")[0].transcript)
    assert "That makes the session due" in released.pop("warnings")[0]
    assert released == {"schema": 1, "ok": True, "key": user.key}


async def test_a_refused_undo_is_no_stop_in_the_history(scene, user):
    finished = await scene.home.run("undo", user.key)
    assert (finished.status, "nothing to undo" in finished.stderr) == (1, True)
    assert scene.journal.history() == []


async def test_undo_says_when_the_archive_that_it_needs_was_pruned(scene, user):
    await scene.roll()
    await user.say(unique("second"))
    await scene.roll()
    await scene.home.run("archive", "prune", "--keep", "1", "--yes")
    assert (await scene.home.run("undo", user.key)).status == 0
    assert "as after a prune" in (await scene.home.run("undo", user.key)).stderr


async def test_a_switch_that_answers_ok_and_does_nothing_is_a_failure(scene, user, relay):
    await scene.roll()
    relay.trap("sessions.branches.switch", answer={"ok": True, "payload": {}})
    finished = await scene.home.run("undo", user.key)
    assert (finished.status, "did not bring it back" in finished.stderr) == (1, True)
    assert scene.journal.history()[0].kind == "stop"


async def assert_the_next_run_settles_it(scene, switched):
    async with scene.keeper() as keeper:
        await run_once(keeper, only=scene.key)
    assert scene.journal.pending_undo(scene.key) is None
    assert (scene.home.config.rules_for(scene.key).held, len(scene.archives("undo"))) == (switched, switched)
    assert [record.kind for record in scene.journal.history()].count("undo") == switched
    await (scene.assert_untouched() if switched else scene.assert_rolled_over_once())


either_side = pytest.mark.parametrize("switched", [False, True], ids=["before", "after"])


@pytest.mark.soak_on(NEW)
@either_side
async def test_an_undo_that_is_killed_holds_the_session_only_if_it_switched(scene, relay, switched):
    async def kill():
        process.kill()
        await process.wait()

    await scene.roll()
    relay.trap(
        "sessions.branches.switch", **({"after": kill} if switched else {"before": kill, "hang_up": True})
    )
    process = await scene.home.start("undo", scene.key)
    await process.communicate()
    assert scene.journal.pending_undo(scene.key)
    await assert_the_next_run_settles_it(scene, switched)


@either_side
@pytest.mark.parametrize("comes_back", [True, False], ids=["briefly", "for good"])
async def test_an_undo_that_loses_its_connection_does_the_same(scene, relay, switched, comes_back):
    async def drop():
        relay.trap(hang_up=True, times=0 if comes_back else math.inf)
        await keeper.close()

    await scene.roll()
    relay.trap(
        "sessions.branches.switch", **({"after": drop} if switched else {"before": drop, "hang_up": True})
    )
    async with scene.keeper() as keeper:
        outcome = await Undo(keeper, scene.key).run()
    assert outcome.action == ("undo" if switched and comes_back else "stopped")
    assert scene.home.config.rules_for(scene.key).held == (switched or not comes_back)
    relay.traps.clear()
    await assert_the_next_run_settles_it(scene, switched)


async def test_an_undo_that_never_switched_does_not_hold_a_session_that_was_cleared_since(scene, user, relay):
    await scene.roll()
    relay.trap("sessions.branches.switch", hang_up=True)
    relay.trap("sessions.get", where=lambda _: relay.traps[0].sprung.is_set(), answer={"ok": False}, times=2)
    await scene.home.run("undo", scene.key)
    assert scene.home.config.rules_for(scene.key).held
    await user.clear()
    assert (await scene.run_once())["state"] != "held"


@pytest.mark.on("demo", NEW)
async def test_a_generation_after_an_old_clearing_is_as_old_as_its_note_and_can_be_undone(home, user):
    scene = Scene(home, user)
    await user.say("before")
    await user.reset()
    await scene.fill()
    await scene.roll()

    async with scene.keeper() as keeper:
        found = await keeper.examine(user.key)
        assert (
            found.born_at > scene.archives()[-1].manifest.outline.newest_at,
            found.facts.reading.was_rewound,
        ) == (True, True)
        assert (await Undo(keeper, user.key).run()).action == "undo"
    assert scene.opening in await user.next_context()


async def test_a_terminal_is_asked_before_turns_leave_the_context_and_a_script_is_told(scene):
    await scene.roll()
    await scene.user.say(unique("more"))

    declined = await scene.home.run("undo", scene.key, typing=b"\n")
    assert ("forget the 1 turn since" in declined.stderr, len(await scene.notes())) == (True, 1)

    assert "no longer has the 1 turn" in (await scene.home.run("undo", scene.key)).stdout
    await scene.assert_untouched()


async def test_a_message_in_the_round_trip_of_a_killed_undo_is_archived(scene, relay, user):
    async def kill():
        process.kill()
        await process.wait()

    late = unique("late")
    await scene.roll()
    relay.trap("sessions.branches.switch", before=lambda: user.say(late), after=kill)
    process = await scene.home.start("undo", scene.key)
    await process.communicate()

    await scene.run_once()

    (replaced,) = scene.archives("undo")
    assert (late in replaced.transcript.read_text(), replaced.verify()) == (True, [])
