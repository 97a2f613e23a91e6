"""`spend` against the scripted model's own record, and `economy` from a history to a rollover."""

import asyncio
import itertools
import shutil

import pytest

from keeper_core import Rollover, Undo
from keeper_core.gateway.messages import start_turn
from keeper_core.gateway.sessions import Session
from tests.lab.install import NEW, OLD
from tests.lab.scene import Scene
from tests.lab.user import unique

HEARTBEAT = "[OpenClaw heartbeat poll]"


@pytest.fixture
def word():
    """It is in each of the session's requests, as a note quotes the last one."""
    return unique("word")


@pytest.fixture
def work(user, word):
    numbers = itertools.count()

    async def work(tokens, cached=0):
        await user.say(f"{word} step {next(numbers)}.", prompt_tokens=tokens, cached_tokens=cached)

    return work


@pytest.fixture
def assert_billed(home, user, model, word):
    async def assert_billed():
        report = (await home.run("spend", user.key, "--json")).json
        [found], warnings = report["sessions"], report["warnings"]
        billed = model.bill_for(word)
        assert (found["requests"], found["unpriced_requests"]) == (len(billed), 0), warnings
        assert found["cost"] == pytest.approx(sum(billed), abs=1e-6)
        assert sum(found["by"].values()) == pytest.approx(found["cost"])
        return found

    return assert_billed


@pytest.mark.on("demo", NEW, OLD)
async def test_each_request_counts_once_through_rollovers_a_checkpoint_an_undo_and_a_prune(
    lab, home, user, work, assert_billed
):
    scene = Scene(home, user)
    await work(200_000)
    async with scene.keeper() as keeper:
        assert (await Rollover(keeper, user.key).checkpoint()).action == "checkpoint"
        for tokens in (210_000, 120_000, 130_000):
            await work(tokens, cached=9_000)
            assert (await Rollover(keeper, user.key).run()).action == "rollover"
            await user.until_idle()
        await work(40_000)
        if lab.version != OLD:
            assert (await Undo(keeper, user.key).run()).action == "undo"
            await work(135_000, cached=130_000)
    pruned = await home.run("archive", "prune", "--keep", "1", "--yes", "--json")
    assert pruned.json["archives"]
    found = await assert_billed()
    assert found["requests"] == (8 if lab.version == OLD else 9)
    assert 0 < found["keeper_cost"] < found["cost"]
    assert found["saved"] is not None
    assert await assert_billed() == found


@pytest.mark.on("demo", NEW, OLD)
async def test_a_session_that_was_never_archived_counts_through_resets_with_its_heartbeats(
    lab, user, model, work, assert_billed
):
    await work(150_000)
    if lab.version != OLD:  # nothing there leads from a key to a generation that the keeper never saw
        await user.reset()
        await work(149_000)
    await assert_billed()
    await work(151_000, cached=150_000)
    await user.reset()
    await work(20_000)
    model.when("heartbeat poll", text="HEARTBEAT_OK", prompt_tokens=20_100)
    await user.finish(await start_turn(user.gateway, Session(user.key), HEARTBEAT, unique("once")))
    found = await assert_billed()
    assert (found["requests"], found["saved"]) == (4 if lab.version == OLD else 5, None)
    assert found["heartbeat_cost"] == pytest.approx(0.1008)


async def test_economy_rolls_over_at_the_advised_threshold(home, user, work):
    for tokens in range(20_000, 200_000, 18_000):
        await work(tokens)
    scene = Scene(home, user)
    advice = (await home.run("advise", user.key, "--json")).json
    assert advice["candidates"][0]["cost"] == pytest.approx(advice["actual_cost"])
    assert (await scene.run_once("--session", user.key))["action"] == "none"
    scene.configure(economy=True)
    entry = await scene.run_once("--session", user.key)
    assert (entry["action"], entry["rollover_tokens"]) == (
        "rollover",
        advice["recommended"]["rollover_tokens"],
    )
    assert "economy" in entry["reason"]
    await user.until_idle()


@pytest.mark.on(NEW)
async def test_a_keeper_with_no_state_counts_a_rollover_an_undo_and_a_rollover_once(home, user):
    scene = Scene(home, user)
    await user.say("one", prompt_tokens=100_000)
    await scene.roll()
    await user.say("two", prompt_tokens=30_000)
    assert (await home.run("undo", user.key)).status == 0
    await user.say("three", prompt_tokens=130_000)
    await scene.roll()
    await user.say("four", prompt_tokens=20_000)
    [seen] = (await home.run("spend", user.key, "--json")).json["sessions"]

    shutil.rmtree(home.config.state_dir / "gateways")

    [afresh] = (await home.run("spend", user.key, "--json")).json["sessions"]
    assert (afresh["requests"], afresh["cost"]) == (6, pytest.approx(seen["cost"]))


@pytest.mark.on(NEW, OLD)
async def test_a_slow_model_call_counts_once(user, word, assert_billed):
    reply, run_id = await user.begin_turn(word, prompt_tokens=100_000)
    await asyncio.sleep(2.5)  # the Gateway's totals date it by its start, and its row by its end
    reply.release()
    await user.finish(run_id)
    await assert_billed()
