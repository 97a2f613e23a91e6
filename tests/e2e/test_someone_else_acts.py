"""The user's own clearing wins, and what someone else ends is archived."""

import asyncio
import shutil
import time
from dataclasses import replace

import pytest

from keeper_core import Keeper, Monitor, Rollover, Step, Watcher, run_once
from keeper_core.rollover import recovery
from keeper_core.transcript.markers import NOTE_OPENING
from tests.lab.crash import kill_after
from tests.lab.install import NEW, OLD
from tests.lab.relay import CUTOVERS, TURNS
from tests.lab.scene import Scene
from tests.lab.user import eventually, unique

either_side = pytest.mark.parametrize("side", ["before the cutover", "after the cutover"])
both_ways = pytest.mark.parametrize("way", ["auto", "reset"])


async def break_off(scene, relay, side):
    """Leaves an intent. Before the cutover, its request was sent and never arrived."""
    if side == "before the cutover":
        relay.trap(*CUTOVERS, hang_up=True)
        await scene.roll()
    else:
        assert await kill_after(Step.CUT_OVER, scene.key, scene.home.env)
    assert scene.journal.is_unfinished(scene.key)


async def assert_nothing_came_back(scene, relay, why):
    assert relay.sent(*TURNS) == []
    assert not scene.journal.is_unfinished(scene.key)
    assert why in scene.journal.history(scene.key)[0].summary
    assert scene.last_request in scene.archives()[0].transcript.read_text()
    assert scene.archives()[0].verify() == []
    context = await scene.user.next_context()
    assert (scene.last_request in context, NOTE_OPENING in context) == (False, False)
    return context


def archived_text(scene):
    return "".join(archive.transcript.read_text() for archive in scene.archives())


@pytest.mark.on("demo", NEW, OLD)
@either_side
@pytest.mark.essential(NEW, OLD)
async def test_new_after_a_crash_stands(scene, relay, user, side):
    await break_off(scene, relay, side)
    await user.clear()
    await user.say(fresh := unique("fresh"))

    entry = await scene.run_once()

    assert (entry["action"], "cleared the conversation" in entry["warnings"][0]) == ("none", True)
    assert fresh in await assert_nothing_came_back(scene, relay, "cleared")
    assert (await scene.home.run("resume", scene.key, "--json")).json["error"]["code"] == "no_resume"


@pytest.mark.on("demo", NEW, OLD)
@either_side
@pytest.mark.essential(NEW)
async def test_a_deleted_session_is_not_created_again(scene, relay, user, side):
    await break_off(scene, relay, side)
    await user.delete()
    await scene.run_once()
    assert await user.row() is None
    await assert_nothing_came_back(scene, relay, "deleted")


@pytest.mark.soak_on(NEW, OLD)
@either_side
async def test_a_key_that_was_deleted_and_used_again_is_another_conversation(scene, relay, user, side):
    await break_off(scene, relay, side)
    await user.delete()
    await user.say(unique("fresh"))
    await scene.run_once()
    await assert_nothing_came_back(scene, relay, "no note was sent")


@pytest.mark.soak_on(NEW, OLD)
@pytest.mark.parametrize("act", ["delete", "clear"])
@pytest.mark.parametrize("step", [Step.VERIFY, Step.HAND_OVER], ids=lambda step: step.name)
async def test_clearing_between_the_cutover_and_the_note_stands(scene, relay, user, act, step):
    def on_progress(progress):
        if (progress.step, progress.state) == (step, "running"):
            relay.trap("sessions.describe", before=getattr(user, act))

    outcome = await scene.roll(on_progress)

    assert (outcome.action, outcome.error.code) == ("stopped", "overtaken")
    assert (await user.row() is None) == (act == "delete")
    await assert_nothing_came_back(scene, relay, {"delete": "deleted", "clear": "cleared"}[act])


@pytest.mark.on("demo", NEW, OLD)
@both_ways
async def test_new_and_a_turn_just_before_the_cutover(scene, relay, user, way):
    async def start_afresh():
        await user.clear()
        await user.say(fresh)

    fresh = unique("fresh")
    scene.configure(cutover=way)
    relay.trap(*CUTOVERS, before=start_afresh)

    assert (await scene.roll()).error.code == "overtaken"

    assert fresh in await assert_nothing_came_back(scene, relay, "cleared") + archived_text(scene)


@pytest.mark.soak_on(NEW, OLD)
@both_ways
async def test_a_reset_from_outside_is_not_taken_for_a_cutover_that_was_never_asked_for(
    scene, relay, user, way
):
    def die_before_asking(progress):
        if (progress.step, progress.state) == (Step.CUT_OVER, "running"):
            relay.trap("tasks.list", answer={"ok": False, "error": {"message": "out of order"}})

    scene.configure(cutover=way)
    await scene.roll(die_before_asking)
    await user.say(later := unique("later"))
    await user.reset()

    await scene.run_once()

    assert later in archived_text(scene)
    await assert_nothing_came_back(scene, relay, "Nothing shows")
    assert (await scene.home.run("resume", scene.key)).status == 0
    assert later in await user.next_context()


@pytest.mark.on("demo", NEW, OLD)
async def test_a_reset_long_after_a_request_that_got_no_answer_is_not_the_keepers(scene, relay, user):
    scene.configure(cutover="reset")
    await break_off(scene, relay, "before the cutover")
    intent = scene.journal.intent(scene.key)
    scene.journal.save(replace(intent, started_at=intent.started_at - 60))
    await user.reset()
    await scene.run_once()
    await assert_nothing_came_back(scene, relay, "Nothing shows")


@pytest.mark.soak_on(NEW, OLD)
async def test_a_later_note_quotes_nothing_from_before_new(scene, user):
    scene.configure({"note": {"recent_messages": 12}})
    await scene.roll()
    await user.say(old := unique("old"))
    await user.clear()
    await scene.run_once()
    await user.say(fresh := unique("fresh"))

    note = (await scene.roll()).note.text

    assert [text in note for text in (fresh, old, scene.last_request)] == [True, False, False]
    assert [archive.manifest.kind for archive in scene.archives()] == ["rollover", "cleared", "rollover"]


async def test_an_intent_is_called_off_once_the_session_is_not_managed(scene, relay, monkeypatch):
    monkeypatch.setattr(recovery, "CUTOVER_SECONDS", 0)  # the request is known not to be on its way
    await break_off(scene, relay, "before the cutover")
    scene.configure(managed=False)
    async with scene.keeper() as keeper:
        (result,) = await run_once(keeper, only=scene.key)
    assert "no longer due" in result.outcome.warnings[0]
    assert (relay.cutovers, scene.journal.is_unfinished(scene.key)) == ([], False)
    await scene.assert_untouched()


@pytest.mark.on("demo", NEW)
async def test_an_intent_is_closed_once_the_session_is_archived(scene, relay, user):
    await break_off(scene, relay, "after the cutover")
    await user.choose(archived=True, expectedSessionId=(await user.row())["sessionId"])
    assert "archived in OpenClaw" in (await scene.run_once())["warnings"][0]
    assert (relay.sent(*TURNS), scene.journal.is_unfinished(scene.key)) == ([], False)


async def test_an_intent_from_a_restored_state_folder_sends_no_stale_note(scene, relay, user, tmp_path):
    await break_off(scene, relay, "after the cutover")
    state = scene.home.config.state_dir
    shutil.copytree(state, tmp_path / "backup")
    await scene.run_once()
    await user.say(unique("on-and-on"))
    await scene.roll()
    notes = await scene.notes()
    shutil.rmtree(state)
    shutil.copytree(tmp_path / "backup", state)

    assert "moved on" in (await scene.run_once())["warnings"][0]

    assert (await scene.notes(), len(relay.cutovers)) == (notes, 2)
    assert not scene.journal.is_unfinished(scene.key)


async def test_a_note_that_is_days_late_is_not_sent_into_a_conversation(scene, relay, user):
    await break_off(scene, relay, "after the cutover")
    await user.say(unique("on-and-on"))
    async with Keeper(scene.home.config, clock=lambda: time.time() + 7 * 86_400) as keeper:
        await run_once(keeper, only=scene.key)
    await assert_nothing_came_back(scene, relay, "moved on")


async def test_watch_closes_the_intent_of_a_deleted_session(scene, relay, user):
    await break_off(scene, relay, "after the cutover")
    await user.delete()
    results, monitor = [], Monitor(keeper := scene.keeper())
    running = asyncio.gather(monitor.run(), Watcher(monitor, results.append).run())
    await eventually(lambda: results)
    running.cancel()
    await asyncio.wait([running])
    await keeper.close()
    assert "was deleted" in results[0].outcome.warnings[0]
    assert await user.row() is None


@pytest.fixture
async def watched(scene):
    """The keeper has seen the session, and it is not due."""
    scene.configure(rollover_tokens=900_000)
    assert (await scene.run_once())["action"] == "none"
    return scene


@pytest.mark.on("demo", NEW, OLD)
async def test_a_generation_that_a_client_resets_is_archived_whole_and_resumed_only_when_asked(
    watched, relay, user
):
    await user.inject(large := unique("large") + " word" * 40_000)
    await user.say(unseen := unique("unseen"))
    await user.reset()
    await user.say(since := unique("since"))

    entry = await watched.run_once()

    (archive,) = watched.archives("reset")
    assert {watched.opening, large, unseen} <= {message.text for message in archive.messages()}
    assert (archive.verify(), archive.manifest.outline.faults) == ([], [])
    assert [(one.kind, one.archive) for one in watched.journal.history()] == [
        ("outside reset", archive.folder.name)
    ]
    assert (relay.sent(*TURNS), "keeper-tui resume" in " ".join(entry["warnings"])) == ([], False)

    assert (await watched.home.run("resume", watched.key, "--json")).json["ok"]

    context = await user.next_context()
    assert (unseen in context, since in context, context.count(NOTE_OPENING)) == (True, True, 1)
    assert (await watched.home.run("resume", watched.key)).status == 1
    assert "keeper-tui resume" not in " ".join((await watched.run_once())["warnings"])
    assert (len(await watched.notes()), relay.cutovers) == (1, [])


@pytest.mark.on("demo", NEW, OLD)
async def test_a_generation_that_the_user_clears_is_archived_and_never_offered(watched, relay, user):
    await user.clear()
    assert "keeper-tui resume" not in " ".join((await watched.run_once())["warnings"])
    assert watched.last_request in watched.archives("cleared")[0].transcript.read_text()
    assert (await watched.home.run("resume", watched.key)).status == 1
    assert relay.sent(*TURNS) == []


@pytest.mark.on("demo", NEW, OLD)
async def test_no_note_is_offered_where_new_may_lie_between(watched, relay, user):
    await user.clear()
    await user.say(unique("between"))
    await user.reset()
    assert (await watched.home.run("resume", watched.key)).status == 1
    assert (len(watched.archives("cleared")), relay.sent(*TURNS)) == (1, [])


async def test_a_resume_that_broke_off_is_finished_with_one_note(watched, relay, user):
    await user.reset()
    relay.trap(*TURNS, hang_up=True)
    assert (await watched.home.run("resume", watched.key)).status == 3
    await watched.run_once()
    assert (await user.next_context()).count(watched.last_request) == 1


@pytest.mark.soak_on(NEW, OLD)
async def test_a_checkpoint_is_completed_and_keeps_what_the_history_hides(watched, user):
    await user.say(unique("quiet"), "HEARTBEAT_OK")
    await user.say(unique("loud"))
    async with watched.keeper() as keeper:
        await Rollover(keeper, watched.key).checkpoint()
    await user.say(unseen := unique("unseen"))
    await user.reset()
    await watched.run_once()
    (archive,) = watched.archives()
    assert {"HEARTBEAT_OK", unseen} <= {message.text for message in archive.messages()}
    assert (archive.manifest.kind, archive.verify()) == ("reset", [])


@pytest.mark.gateway("own")
async def test_notes_and_recall_reach_through_openclaws_own_resets(lab, home, user):
    scene = Scene(home, user)
    home.configure(sessions={user.key: {}})
    await user.say(rule := "From now on, never send anything without asking me.")
    for _ in range(2):
        for _ in range(4):
            await user.say(unique("routine"))
        await scene.run_once()
        lab.idle_for(7200)
        await user.say(unique("next-morning"))
        assert "keeper-tui resume" in " ".join((await scene.run_once())["warnings"])

    recalled = (await home.run("recall", user.key, "asking", "--json")).json
    assert (rule in [passage["text"] for passage in recalled["passages"]], recalled["left_out"]) == (True, 0)
    assert (await home.run("resume", user.key)).status == 0
    assert rule in await user.next_context()


@pytest.mark.on(OLD)
@pytest.mark.gateway("lived-in")
@pytest.mark.parametrize("is_watched", [True, False])
async def test_a_compaction_that_moves_to_a_new_file_is_one_conversation(home, user, is_watched):
    scene = Scene(home, user)
    home.configure(sessions={user.key: {}})
    for text in (scene.opening, *(unique("long") + " word" * 300 for _ in range(3))):
        await user.say(text)
    before = (await user.row())["sessionId"]
    if is_watched:
        await scene.run_once()
    await user.send("/compact")

    async def has_moved():
        return any("Compacted" in message.text for message in await user.messages())

    await eventually(has_moved)
    await user.say(unique("after"))
    assert (await user.row())["sessionId"] != before

    assert (await scene.run_once())["action"] == "none"
    assert scene.opening in (await scene.roll()).note.text
    assert [record.kind for record in scene.journal.history()] == ["rollover"]
