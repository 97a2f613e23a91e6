"""One config, one pass and one watcher for several Gateways, which have a session key in common."""

import json
import shlex
import socket

import pytest

from keeper_core.transcript.markers import NOTE_OPENING
from tests.lab.home import Home
from tests.lab.install import NEW
from tests.lab.openclaw import free_port
from tests.lab.profiles import two_profiles

# The tests of faults have a second Gateway already.


@pytest.fixture
async def scenes(lab, second_lab, model, tmp_path):
    async with two_profiles(lab, second_lab, model, tmp_path) as scenes:
        for scene in scenes:
            await scene.fill()
        yield scenes


@pytest.fixture
def home(scenes, lab, second_lab, tmp_path):
    """`first` is named by its URL, `second` is a profile, and nothing listens for `down`."""
    home = Home(tmp_path / "several", None, lab.token)
    (profile := home.folder / ".openclaw-work").mkdir()
    gateway = {"port": second_lab.port, "auth": {"token": second_lab.token}}
    (profile / "openclaw.json").write_text(json.dumps({"gateway": gateway}))
    sessions = {"sessions": {scenes[0].key: {}}}
    home.configure(
        gateways={
            "down": {"url": f"ws://127.0.0.1:{free_port()}"},
            "first": {"url": lab.url, "token_env": "OPENCLAW_GATEWAY_TOKEN", **sessions},
            "second": {"profile": "work", **sessions},
        }
    )
    return home


@pytest.mark.soak_on(NEW)
async def test_one_watcher_serves_each_with_its_own_conversation(scenes, home):
    watcher = await home.start("--watch", "--json")
    try:
        rolled = set()
        while len(rolled) < 2:
            line = json.loads(await watcher.stdout.readline())
            rolled |= {line["gateway"]} if line.get("action") == "rollover" else set()
    finally:
        watcher.terminate()
        await watcher.communicate()

    for label, own, other in (("first", *scenes), ("second", *reversed(scenes))):
        context = await own.user.next_context()
        assert (context.count(NOTE_OPENING), own.opening in context, other.opening in context) == (
            1,
            True,
            False,
        )
        assert f"--gateway {label} recall" in context
    entries = (await home.run("history", "--json")).json["entries"]
    assert sorted(entry["gateway"] for entry in entries) == ["first", "second"]


async def test_a_key_that_two_have_needs_the_gateways_name_and_a_pass_outlasts_one_that_is_down(scenes, home):
    key = scenes[0].key
    refused = await home.run("unmanage", key)
    assert (refused.status, f"{scenes[0].user.name} --gateway second" in refused.stderr) == (2, True)
    assert (await home.run("unmanage", key, "--gateway", "Second")).status == 0

    finished = await home.run("--run-once", "--json")

    actions = {one["gateway"]: one["action"] for one in finished.json["sessions"] if one["key"] == key}
    assert (finished.status, actions) == (3, {"first": "rollover", "second": "none"})
    assert finished.json["error"]["message"].startswith("down: ")
    await scenes[1].assert_untouched()


async def test_errors_and_choices_name_their_gateway(scenes, home):
    mistyped = await home.run("manage", "agent:main:nobody")
    assert (mistyped.status, "offline (down)" in mistyped.stderr) == (1, True)
    assert not home.config.overrides_path.exists()

    snoozed = await home.run("snooze", scenes[0].key, "1h", "--gateway", "first")
    assert snoozed.stdout.startswith(f"{scenes[0].user.name} on first: ")
    errors = (await home.run("status")).stderr
    assert "down: No OpenClaw Gateway answers" in errors
    assert "url under [gateways.down]" in errors


async def test_a_command_that_the_keeper_suggests_works_as_pasted(scenes, home):
    finished = await home.run("rollover", scenes[1].key, "--gateway", "second", "--yes")
    _, suggested = finished.stdout.split("keeper-tui ")

    undone = await home.run(*shlex.split(suggested))

    assert undone.status == 0, undone.stderr
    await scenes[1].assert_untouched()


async def test_status_prints_each_gateway_as_it_answers(lab, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        home, url = Home(tmp_path, None, lab.token), f"ws://127.0.0.1:{silent.getsockname()[1]}"
        well = {"url": lab.url, "token_env": "OPENCLAW_GATEWAY_TOKEN"}
        home.configure(gateways={"hung": {"url": url}, "well": well})
        status = await home.start("status")
        first_line = await status.stdout.readline()
    await status.communicate()

    assert (first_line.startswith(b"Gateway  well,"), status.returncode) == (True, 3)


async def test_init_adds_a_profile(scenes, home):
    home.config_path.unlink()
    home.env["OPENCLAW_GATEWAY_PORT"] = str(free_port())

    written = await home.run("init", "--profile", "work", "--session", scenes[1].key.rpartition(":")[2])

    assert (written.status, "Gateway   work" in written.stdout) == (0, True)
    (work,) = home.config.every_gateway
    assert (work.label, work.listed_keys) == ("work", {scenes[1].key})
