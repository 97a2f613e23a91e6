"""status, history, manage, unmanage, snooze and set, and the signs of life that status reads."""

import asyncio
import sys
import time
import uuid
from pathlib import Path
from subprocess import PIPE

import pytest

from tests.lab.install import NEW
from tests.lab.openclaw import free_port
from tests.lab.relay import CUTOVERS, TURNS
from tests.lab.scene import Scene
from tests.lab.user import eventually, unique


async def status(scene):
    report = (await scene.home.run("status", scene.key, "--json")).json
    return report["gateways"][0], report["sessions"][0]


async def test_a_session_is_managed_tuned_snoozed_and_rolled_over_by_its_label(scene, user, home):
    home.configure()
    await user.choose(label=(label := unique("My Plans")))
    name = f" {label.upper()} "

    assert (await home.run("manage", name, "--json")).json["key"] == user.key
    tuned = await home.run("set", name, "Rollover-Tokens", "150k", "--json")
    await home.run("snooze", name, "2h")

    assert tuned.json["settings"] == {"rollover_tokens": 150_000}
    _, session = await status(scene)
    assert (session["managed"], session["rollover_tokens"]) == (True, 150_000)
    assert session["next"] == "snoozed for 1h 59m"
    await home.run("snooze", name, "off")
    assert (await scene.run_once("--session", name))["action"] == "rollover"
    (entry,) = (await home.run("history", name, "--json")).json["entries"]
    assert (entry["kind"], entry["archive"]) == ("rollover", str(scene.archives()[0].transcript))
    await home.run("set", name, "rollover_tokens")
    await home.run("unmanage", name)
    rules = home.config.rules_for(user.key)
    assert (rules.managed, rules.rollover_tokens, rules.snoozed_until) == (False, None, 0)


async def test_an_ambiguous_name_lists_the_candidates_and_a_whole_key_beats_a_label(scene, user, relay):
    end = unique("end")
    other, third = (user.in_session(f"agent:main:{place}:{end}") for place in ("here", "there"))
    await other.say("hello")
    await third.say("hello")

    refused = await scene.home.run("--run-once", "--force", "--session", end, "--json")

    assert (refused.status, refused.json["error"]["code"], relay.sent(*CUTOVERS)) == (2, "ambiguous", [])
    assert refused.stderr.split()[-2:] == [f"here:{end}", f"there:{end}"]
    await other.choose(label=user.key)
    assert (await status(scene))[1]["key"] == user.key


async def test_bad_choices_are_refused_and_save_nothing(scene, home):
    for arguments, exit_status, words in [
        (["manage", "agent:main:nobody"], 1, "no session"),
        (["manage", "agent:main:*"], 2, "glob"),
        (["snooze", scene.key, "soon"], 2, "30m"),
        (["set", scene.key, "rolover_tokens", "1"], 2, "Did you mean rollover_tokens?"),
        (["set", scene.key, "economy", "perhaps"], 2, "true or false"),
        (["set", scene.key, "checkpoint_tokens", "300k"], 2, "rising order"),
    ]:
        refused = await home.run(*arguments)
        assert (refused.status, words in refused.stderr) == (exit_status, True), refused.stderr
    assert not home.config.overrides_path.exists()
    assert "write 235k" in (await home.run("set", scene.key, "rollover_tokens", "235")).stderr
    assert (
        "compaction comes at about 980,000"
        in (await home.run("set", scene.key, "rollover_tokens", "5M")).stderr
    )


async def test_a_watcher_shows_until_it_is_killed_and_a_pass_counts_too(scene, home):
    scene.configure(rollover_tokens=900_000, checkpoint_tokens=800_000)

    async def doctor():
        checks = (await home.run("doctor", "--json")).json["checks"]
        return next(check["status"] for check in checks if check["check"] == "watching")

    async def is_watched():
        return (await status(scene))[0]["watched"]

    watcher = await home.start("--watch")
    try:
        await eventually(is_watched)
        assert [one["pid"] for one in (await status(scene))[0]["watchers"]] == [watcher.pid]
        assert await doctor() == "ok"
    finally:
        watcher.kill()
        await watcher.wait()

    await scene.run_once("--dry-run")
    assert (await is_watched(), await doctor()) == (False, "warning")
    await scene.run_once()
    assert await is_watched()
    async with scene.keeper() as keeper:
        assert not keeper.presence.protects(time.time() + 3_700)


async def test_another_keepers_rollover_is_in_progress_until_that_keeper_dies(scene, home, relay):
    release = asyncio.Event()
    handover = relay.trap(*TURNS, before=release.wait, hang_up=True)
    other = await home.start("--run-once")
    try:
        await handover.sprung.wait()
        _, session = await status(scene)
        assert (session["state"], session["next"]) == ("in progress", "rollover: 9/9 hand over")
    finally:
        other.kill()
        await other.wait()
        release.set()

    assert (await status(scene))[1]["state"] == "unfinished"


async def test_bash_completes_commands_and_sessions(scene, home):
    script = (await home.run("completion", "bash")).stdout
    env = {**home.env, "PATH": f"{Path(sys.executable).parent}:{home.env['PATH']}"}

    async def completions(line):
        ask = 'COMP_LINE=$1; COMP_POINT=${#1}; _python_argcomplete keeper-tui; echo "${COMPREPLY[@]}"'
        bash = await asyncio.create_subprocess_exec(
            "bash", "-c", f"{script}\n{ask}", "-", line, env=env, stdout=PIPE
        )
        return (await bash.communicate())[0].decode().split()

    name = scene.key.rpartition(":")[2]
    assert await completions("keeper-tui sno") == ["snooze"]
    assert await completions(f"keeper-tui snooze {name[:-2]}") == [name]
    await scene.user.choose(label=(label := unique("Plans")))
    assert await completions(f"keeper-tui snooze {label[:-2]}") == [label]
    assert await completions("keeper-tui set x econ") == ["economy"]


@pytest.mark.parametrize("answer", [b"\n", b"y\n", None], ids=["no", "yes", "no terminal"])
async def test_a_choice_that_starts_a_rollover_says_so_and_asks_first_on_a_terminal(scene, home, answer):
    scene.configure(managed=False)
    finished = await home.run("manage", scene.key, typing=answer)
    assert "That makes the session due" in finished.stderr
    is_saved = answer != b"\n"
    assert (finished.status == 0, home.config.rules_for(scene.key).managed) == (is_saved, is_saved)


async def test_no_command_accepts_an_option_and_ignores_it(scene, home, user):
    other = Scene(home, user.in_session(unique("agent:main:other")))
    for rolled in (scene, other, scene, other):
        await rolled.user.say(unique("more"))
        await rolled.roll()

    assert (await home.run("--session", scene.key, "archive", "prune", "--keep", "1", "--yes")).status == 0

    assert (len(scene.archives()), len(other.archives())) == (1, 2)
    for ignored in (
        ("--session", scene.key, "undo", other.key),
        ("--session", scene.key, "doctor"),
        ("--json", "service"),
    ):
        assert (await home.run(*ignored)).status == 2


@pytest.mark.on("demo", NEW)
@pytest.mark.parametrize("what", ["1:1", "--all"])
async def test_forgetting_the_first_message_takes_the_keepers_label_with_it(home, user, what):
    user = user.in_session(f"agent:main:{uuid.uuid4()}")
    await user.say(secret := unique("my diagnosis"))
    await Scene(home, user).roll()
    assert (await user.row())["label"] == secret

    finished = await home.run("forget", user.key, what, "--yes")

    assert (await user.row())["label"] == user.key.removeprefix("agent:main:")
    assert ("sessions_search" in finished.stdout, finished.stderr) == (True, "")


@pytest.mark.gateway("own")
async def test_a_session_has_one_name_in_every_command_and_while_the_gateway_is_down(scene, user, relay):
    await user.choose(label="Tax return")
    await scene.roll()
    await user.say("more", prompt_tokens=240_000)
    commands = [
        "status",
        "history",
        "spend",
        "spend --by turn",
        "archive list",
        "doctor",
        "--run-once --dry-run",
    ]
    about_it = ["status", "context", "advise", "pin", "manage", "rollover"]

    for words in [*map(str.split, commands), *([command, "tax return"] for command in about_it)]:
        shown = (await scene.home.run(*words)).stdout.replace(f"Key      {user.key}", "")
        assert ("Tax return" in shown, user.key in shown) == (True, False), words

    scene.configure({"gateway": {"url": f"ws://127.0.0.1:{free_port()}"}})
    assert "Tax return" in (await scene.home.run("history", "Tax return")).stdout


async def test_with_the_gateway_down_no_budget_is_said_to_be_unused_and_a_label_still_takes(scene):
    await scene.roll()
    scene.configure({"gateway": {"url": f"ws://127.0.0.1:{free_port()}"}, "budget": {"daily": 5}})
    assert "Budget" not in (await scene.home.run("status")).stdout
    await scene.home.run("set", scene.key, "label", "Casa")
    assert "Casa" in (await scene.home.run("history")).stdout
