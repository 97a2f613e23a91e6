"""Sessions that fail, that never fall idle, or that the keeper cannot clear."""

import os
import shlex
import signal

import pytest

from keeper_core.prices.book import PriceBook
from scripts.update_prices import catalogue
from tests.lab.install import NEW, OLD
from tests.lab.relay import CUTOVERS, TURNS
from tests.lab.scene import Scene
from tests.lab.user import eventually, unique


@pytest.fixture
async def stuck(home, user, model):
    """At 90,000 tokens the provider refuses every request that holds this conversation."""
    scene = Scene(home, user)
    await user.say(scene.opening)
    await user.say(unique("more"), prompt_tokens=90_000)
    model.too_large.add(scene.opening)
    await user.say(scene.last_request)
    yield scene
    model.too_large.remove(scene.opening)


@pytest.mark.on(NEW)
async def test_a_named_overflow_is_rolled_over_at_once_and_lowers_the_limit(stuck):
    stuck.configure(min_idle_seconds=3_600)

    entry = await stuck.run_once()

    assert (entry["state"], entry["action"]) == ("stuck", "rollover")
    context = await stuck.assert_rolled_over_once()
    assert stuck.last_request in context
    assert "has NOT been answered" in context
    later = await stuck.run_once()
    assert (later["state"], 75_000 < later["rollover_tokens"] < 80_000) == ("idle", True)
    assert "overflowed" in later["rollover_why"]


@pytest.mark.on(OLD)
async def test_an_overflow_that_is_not_named_waits_for_the_user(stuck):
    entry = await stuck.run_once()

    assert (entry["state"], entry["action"]) == ("failing", "none")
    *_, name = shlex.split(entry["warnings"][0].partition("keeper-tui rollover ")[2])
    assert (await stuck.home.run("status", name, "--json")).json["sessions"][0]["key"] == stuck.key
    await stuck.run_once("--force", "--session", stuck.key)
    assert stuck.last_request in await stuck.assert_rolled_over_once()


async def test_a_providers_failure_is_shown_and_sets_off_no_rollover(home, user):
    scene = Scene(home, user)
    await user.say(scene.opening)
    await user.say(scene.last_request, "No such deployment.", status=400)

    entry = await scene.run_once()

    assert (entry["state"], entry["action"], entry["rollover_tokens"]) == ("failing", "none", 235_000)
    await scene.assert_untouched()
    assert (await scene.run_once())["state"] == "idle"


@pytest.mark.on(NEW, OLD)
@pytest.mark.parametrize("cutover", ["auto", "reset"])
async def test_a_dev_server_outlives_the_rollover_and_is_in_the_note(home, user, tmp_path, cutover):
    scene, pid_file = Scene(home, user), tmp_path / "pid"
    scene.configure(cutover=cutover)
    command = f"echo $$ > {pid_file}; exec sleep 300"
    await user.say(scene.opening, tool=("exec", {"command": command, "background": True}))
    pid = int(await eventually(lambda: pid_file.exists() and pid_file.read_text()))
    try:
        await user.say(scene.last_request, prompt_tokens=240_000)

        assert (await scene.run_once())["action"] == "rollover"

        (listed,) = (line for line in (await scene.notes())[0].splitlines() if "Background command" in line)
        assert "echo $$" in listed
        os.kill(pid, 0)
    finally:
        os.kill(pid, signal.SIGKILL)


async def test_an_acp_session_is_refused_untouched(scene, relay):
    def as_acp(described):
        described["session"]["agentRuntime"] = {"id": "acpx"}

    relay.trap("sessions.describe", times=1_000, rewrite=as_acp)

    entry = await scene.run_once()
    forced = await scene.run_once("--force", "--session", scene.key, status=1)

    assert (entry["action"], entry["state"], forced["error"]["code"]) == (
        "none",
        "unsupported",
        "unsupported",
    )
    assert (await scene.home.run("doctor")).status == 1
    assert (relay.sent(*CUTOVERS, *TURNS), scene.archives()) == ([], [])


async def test_with_lossless_claw_a_reset_is_refused_untouched(scene, relay):
    def with_plugin(reply):
        reply["config"]["plugins"] = {"slots": {"contextEngine": "lossless-claw"}}

    relay.trap("config.get", rewrite=with_plugin)
    scene.configure(cutover="reset")

    assert (await scene.run_once(status=1))["error"]["code"] == "unsupported"
    await scene.assert_untouched()


@pytest.mark.on(NEW)
async def test_a_goal_that_a_reset_clears_is_in_the_note_and_in_the_result(scene, user):
    await user.say(f"/goal {(goal := unique('ship'))}")

    async def has_goal():
        return (await user.row()).get("goal")

    await eventually(has_goal)
    await user.until_idle()
    scene.configure(cutover="reset")

    entry = await scene.run_once("--force", "--session", user.key)

    assert f"Goal: {goal}" in (await scene.notes())[0]
    assert not await has_goal()
    assert "cleared the session's goal" in " ".join(entry["warnings"])


@pytest.mark.on(NEW)
def test_every_model_of_openclaws_catalogue_is_priced_or_listed(lab, request):
    manual, prices = (request.config.rootpath / "docs/set-ups.md").read_text(), PriceBook({}, {})
    offered = [name for name, _ in catalogue(lab.program)]

    unpriced = [name for name in offered if not prices.lookup(name)]

    assert len(offered) > 100
    assert [
        one for one in unpriced if not (f"`{one}`" in manual or f"`{one.split('/')[0]}/*`" in manual)
    ] == []
