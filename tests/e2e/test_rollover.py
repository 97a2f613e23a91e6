"""The main job, through `--run-once`."""

import asyncio
import shutil
import stat
import subprocess

import pytest

from keeper_core import Outcome, Rollover
from keeper_core.gateway.settings import progress_card
from keeper_core.transcript.markers import FLUSH_OPENING, NOTE_OPENING
from tests.lab.install import NEW, OLD
from tests.lab.relay import TURNS
from tests.lab.user import unique

CHOICES = ("modelProvider", "model", "thinkingLevel", "fastMode")
CHANGING = ("sessions.rewind", "sessions.reset", "sessions.patch", *TURNS, "send", "progressCard.put")


@pytest.mark.on("demo", NEW, OLD)
async def test_a_due_session_is_rolled_over_and_a_second_run_does_nothing(scene, user, relay):
    await user.choose(model="lab/large", thinkingLevel="high", fastMode=True)
    await user.say(unique("more"), prompt_tokens=240_000)
    before = await user.row()

    entry = await scene.run_once()

    assert (entry["action"], entry["tokens"], entry["managed"]) == ("rollover", 240_000, True)
    (archive,) = scene.archives()
    assert entry["archive"] == {"path": str(archive.transcript), "sha256": archive.sha256}
    after = await user.row()
    assert after["sessionId"] != before["sessionId"]
    assert [after[name] for name in CHOICES] == ["lab", "large", "high", True]
    assert (await scene.run_once())["action"] == "none"
    assert len(relay.cutovers) == 1
    await scene.assert_rolled_over_once()


async def test_state_is_private_and_checks_without_the_keeper(scene):
    folder = (await scene.roll()).archive.folder
    for path in scene.home.config.state_dir.rglob("*"):
        assert stat.S_IMODE(path.stat().st_mode) == (0o700 if path.is_dir() else 0o600), path
    program = ["sha256sum"] if shutil.which("sha256sum") else ["shasum", "-a", "256"]
    check = subprocess.run([*program, "-c", "SHA256SUMS"], cwd=folder, capture_output=True, timeout=30)
    assert (check.returncode, check.stdout) == (0, b"transcript.jsonl: OK\nnote.md: OK\n")


@pytest.mark.on("demo", NEW)
@pytest.mark.essential(NEW)
async def test_a_session_in_mid_turn_is_deferred_and_its_turn_completes(scene, user, relay):
    reply, run = await user.begin_turn(unique("long-job"), text="job done")

    assert (await scene.run_once())["action"] == "deferred"
    assert (await scene.run_once("--session", user.key, "--force", status=4))["action"] == "deferred"

    assert relay.sent("sessions.rewind", "sessions.reset") == []  # it does not count on a refusal
    reply.release()
    assert await user.finish(run) == "ok"
    assert (await user.messages())[-1].text == "job done"
    await scene.assert_untouched()


async def test_a_dry_run_changes_nothing_and_writes_only_the_device_key(scene, user, relay):
    assert (await scene.run_once("--dry-run"))["action"] == "rollover"
    printed = await scene.home.run("--run-once", "--dry-run", "--session", user.key, "--force")

    assert NOTE_OPENING in printed.stdout
    assert scene.last_request in printed.stdout
    assert relay.sent(*CHANGING) == []
    files = {path.name for path in scene.home.folder.rglob("*") if path.is_file()}
    assert files == {"config.toml", "device.key"}


async def test_a_session_that_does_not_exist_is_reported_and_never_created(home, user):
    home.configure(sessions={user.key: {}})

    listed = await home.run("--run-once", "--json")
    forced = await home.run("--run-once", "--json", "--session", user.key, "--force")

    (entry,) = [entry for entry in listed.json["sessions"] if entry["key"] == user.key]
    assert (listed.status, entry["managed"], entry["action"]) == (0, True, "none")
    assert "does not exist" in entry["reason"]
    assert (forced.status, forced.json["ok"], forced.json["error"]["code"]) == (1, False, "no_session")
    assert await user.row() is None


async def test_only_managed_or_named_transcripts_are_read(scene, user, relay):
    other = user.in_session(unique("agent:main:other"))
    await other.say(unique("big"), prompt_tokens=260_000)
    await scene.run_once()
    assert {params["sessionKey"] for params in relay.sent("chat.history")} == {user.key}


async def test_checkpoints_leave_the_session_alone_and_only_the_newest_is_kept(scene, user):
    await user.say(unique("smaller"), prompt_tokens=200_000)
    assert (await scene.run_once())["action"] == "checkpoint"
    await user.say(later := unique("later"), prompt_tokens=200_000)
    assert (await scene.run_once())["action"] == "none"

    async with scene.keeper() as keeper:
        await Rollover(keeper, user.key).checkpoint()

    (archive,) = scene.archives()
    assert later in archive.note()
    await scene.assert_untouched()


async def test_a_reset_from_outside_is_recorded_and_its_last_checkpoint_is_kept(scene, user):
    await user.say(unique("smaller"), prompt_tokens=200_000)
    await scene.run_once()
    await user.call("sessions.reset", key=user.key)
    await user.say(unique("afresh"), prompt_tokens=240_000)

    assert (await scene.run_once())["action"] == "rollover"

    assert [record.kind for record in scene.journal.history()] == ["rollover", "outside reset", "checkpoint"]
    assert scene.opening in scene.archives("reset")[0].transcript.read_text()


@pytest.mark.on("demo", NEW)
@pytest.mark.essential(NEW)
async def test_two_keepers_at_once_give_one_rollover(scene, relay):
    runs = await asyncio.gather(*(scene.home.run_as_child("--run-once", "--json") for _ in range(3)))
    assert [scene.entry_in(run)["action"] for run in runs].count("rollover") == 1
    assert len(relay.cutovers) == 1
    await scene.assert_rolled_over_once()


async def test_an_open_preview_blocks_nothing_and_cannot_cut_the_next_generation(scene, relay):
    async with scene.keeper() as keeper:
        rollover = Rollover(keeper, scene.key)
        plan = await rollover.preview()
        assert (await scene.run_once())["action"] == "rollover"
        outcome = await rollover.confirm(plan)
    assert (outcome.action, outcome.error.code, len(relay.cutovers)) == ("deferred", "changed", 1)
    await scene.assert_rolled_over_once()


@pytest.mark.on("demo", NEW)
async def test_the_flush_prompt_runs_once_and_never_for_a_preview_or_a_dry_run(scene, user, model):
    prompt = unique("save-your-memory")
    scene.configure(flush_prompt=prompt)

    def flushes():
        return model.requests_for(f"{FLUSH_OPENING}\n{prompt}")

    await scene.run_once("--dry-run", "--session", user.key, "--force")
    async with scene.keeper() as keeper:
        rollover = Rollover(keeper, user.key)
        plan = await rollover.preview()
        assert flushes() == []
        outcome = await rollover.confirm(plan.with_note(plan.note.text + "\nMy own line."))

    assert len(flushes()) == 1
    assert prompt in outcome.archive.transcript.read_text()
    context = await scene.assert_rolled_over_once()
    assert "My own line." in context
    assert str(outcome.archive.transcript) in context


async def test_a_flush_is_not_repeated_when_the_rollover_after_it_fails(scene, relay):
    scene.configure(flush_prompt="save")
    relay.trap("sessions.rewind", answer={"ok": False, "error": {"message": "the agent is working"}})
    assert (await scene.roll()).action == "deferred"
    assert (await scene.roll()).action == "rollover"
    assert [params["message"].startswith(FLUSH_OPENING) for params in relay.sent(*TURNS)] == [True, False]


async def test_the_note_stays_when_its_model_call_fails(scene, user, model):
    await user.choose(model="lab/large")  # a chosen model has no fallback
    model.when(scene.last_request, status=400, text="bad request")
    outcome = await scene.roll()
    assert "model call for the note failed" in " ".join(outcome.warnings)
    await scene.assert_rolled_over_once()


@pytest.mark.on("demo", NEW)
async def test_a_progress_card_that_a_reset_clears_is_put_back(scene, user):
    scene.configure(cutover="reset")
    await user.call(
        "progressCard.put", sessionKey=user.key, markdown="Ship", plan=[{"step": "Test", "status": "pending"}]
    )
    card = await progress_card(user.gateway, user.key)
    assert (await scene.roll()).cutover == "reset"
    assert await progress_card(user.gateway, user.key) == card


async def test_a_generation_that_starts_above_its_threshold_gets_a_warning_and_no_loop(
    scene, user, model, relay
):
    model.when(scene.last_request, prompt_tokens=240_000)
    await scene.run_once()
    assert (await scene.run_once())["state"] == "note only"
    await user.say(unique("next"), prompt_tokens=241_000)
    entry = await scene.run_once()
    assert (entry["action"], len(relay.cutovers)) == ("none", 1)
    assert "started at 240,000" in entry["warnings"][0]


async def test_an_empty_session_has_nothing_to_preview(home, user, scene):
    await user.call("sessions.reset", key=user.key)
    async with scene.keeper() as keeper:
        outcome = await Rollover(keeper, user.key).preview()
    assert isinstance(outcome, Outcome)
    assert outcome.error.code == "empty"


async def test_the_library_refuses_a_short_key_and_names_the_whole_one(scene, user):
    async with scene.keeper() as keeper:
        outcome = await Rollover(keeper, user.key.removeprefix("agent:main:")).run()
    assert f"Did you mean {user.key}?" in outcome.reason
    await scene.assert_untouched()


async def test_a_rollover_that_is_used_again_reports_on_that_run_alone(scene, user, relay):
    relay.trap("sessions.rewind", after=lambda: user.say(unique("meanwhile")))
    async with scene.keeper() as keeper:
        rollover = Rollover(keeper, scene.key)
        first, second = await rollover.run(), await rollover.run()
        reply, run = await user.begin_turn(unique("job"))
        third = await rollover.run()
    reply.release()
    await user.finish(run)
    assert [one.archive.manifest.generation for one in (first, second)] == [1, 2]
    assert (len(first.warnings), second.warnings, second.action) == (1, (), "rollover")
    assert (third.action, third.archive, third.note) == ("deferred", None, None)


async def test_a_listed_session_that_is_missing_is_called_a_short_key_only_if_it_is_one(home):
    home.configure(sessions={"global": {}, "mian": {}})
    listed = (await home.run("--run-once", "--json")).json["sessions"]
    assert [entry["key"] for entry in listed if "takes whole keys" in entry["reason"]] == ["mian"]
