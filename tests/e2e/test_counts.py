"""Token counts, idle time and limits, as read from a Gateway."""

import asyncio

import pytest

from keeper_core import Keeper
from keeper_core.watch.monitor import Monitor
from keeper_core.watch.spend_monitor import SpendMonitor
from tests.lab.install import NEW, OLD
from tests.lab.user import eventually, unique

HEARTBEAT = "[OpenClaw heartbeat poll]"


async def examined(scene):
    async with scene.keeper() as keeper:
        return await keeper.examine(scene.key)


def row_says(relay, **fields):
    relay.trap("sessions.describe", rewrite=lambda reply: reply["session"].update(fields), times=99)


@pytest.mark.on("demo", NEW, OLD)
async def test_heartbeats_restart_no_idle_timer_and_lower_no_count(scene, user):
    before = await examined(scene)
    await user.say(HEARTBEAT, "HEARTBEAT_OK", prompt_tokens=900)
    await user.say(HEARTBEAT, "The disk is nearly full.", prompt_tokens=900)
    after = await examined(scene)
    assert (after.idle_since, after.born_at) == (before.idle_since, before.born_at)
    assert (after.count.tokens, after.decision.action) == (240_000, "rollover")


@pytest.mark.on("demo", NEW, OLD)
async def test_a_cron_wake_restarts_no_idle_timer_and_a_person_does(scene, user):
    before = await examined(scene)
    await user.say(unique("[OpenClaw cron wake] water the plants"), "Watered.")
    assert (await examined(scene)).idle_since == before.idle_since
    await user.say(unique("thanks"))
    assert (await examined(scene)).idle_since > before.idle_since


async def test_age_and_idle_time_are_found_behind_two_weeks_of_heartbeats(scene, user):
    before = await examined(scene)
    for _ in range(40):
        await user.say(HEARTBEAT, "HEARTBEAT_OK")
    after = await examined(scene)
    assert (after.idle_since, after.born_at) == (before.idle_since, before.born_at)


async def test_heartbeats_that_were_paged_through_once_are_skipped(scene, user, relay):
    def as_a_real_gateway(page):
        """It gives up on a run of hidden messages, where the demo reads on."""
        if page["offset"] < page["totalMessages"] - 4:
            page.update(messages=[], hasMore=True, nextOffset=page["offset"] + 1)

    before = await examined(scene)
    for _ in range(12):
        await user.say(HEARTBEAT, "HEARTBEAT_OK")
    relay.trap("chat.history", rewrite=as_a_real_gateway, times=99)
    async with scene.keeper() as keeper:
        seen = await keeper.examine(scene.key)
        await user.say(HEARTBEAT, "HEARTBEAT_OK")
        relay.requests.clear()
        again = await keeper.examine(scene.key, seen.facts.reading)
    assert seen.idle_since == again.idle_since == before.idle_since
    assert [params["offset"] for params in relay.sent("chat.history")] == [0, 1, 26]


async def test_the_newest_reply_stands_in_for_a_missing_count(scene, relay):
    row_says(relay, totalTokens=None, totalTokensFresh=False)
    entry = await scene.run_once("--dry-run")
    assert (entry["tokens"], entry["tokens_trust"]) == (240_000, "stale")


async def test_a_count_that_fills_the_window_on_a_small_transcript_is_suspect(scene, relay):
    row_says(relay, totalTokens=1_000_000)
    entry = await scene.run_once()
    assert (entry["tokens_trust"], entry["action"], relay.cutovers) == ("suspect", "none", [])


async def test_a_suspect_count_reads_only_what_is_new(scene, user, relay):
    row_says(relay, totalTokens=1_000_000)
    async with scene.keeper() as keeper:
        before = await keeper.examine(scene.key)
        await user.say(unique("more"))
        relay.requests.clear()
        after = await keeper.examine(scene.key, before.facts.reading)
    assert [params["limit"] for params in relay.sent("sessions.get", "chat.history")] == [30, 3]
    assert after.count.trust == "suspect"
    assert before.activity.context_chars < after.activity.context_chars
    assert after.activity.context_chars == (await examined(scene)).activity.context_chars


async def test_the_transcript_confirms_a_count_beyond_a_wrong_window(scene, user, relay):
    for _ in range(8):
        await user.inject("word " * 20_000)
    row_says(relay, totalTokens=215_000, totalTokensFresh=True, contextTokens=128_000)
    seen = await examined(scene)
    assert (seen.count.trust, seen.limits.limit, seen.decision.action) == ("confirmed", 272_000, "checkpoint")


@pytest.mark.on("demo", NEW, OLD)
async def test_a_model_that_reports_no_usage_gets_a_marked_estimate(scene, user):
    scene.key = unique("agent:main:local")
    await user.in_session(scene.key).say(unique("x" * 8000), reports_usage=False)
    count = (await examined(scene)).count
    assert count.trust == "estimate"
    assert 2000 <= count.tokens < 20_000  # OpenClaw's own guess includes its system prompt


@pytest.mark.on("demo", NEW)
async def test_the_limit_follows_a_model_switch(scene, user):
    tier = {"above": 200_000, "input": 10, "output": 45}
    scene.configure({"prices": {"lab/large": {"input": 5, "output": 30, "tiers": [tier]}}})
    assert (await examined(scene)).limits.limit == 272_000
    await user.choose(model="lab/large")
    seen = await examined(scene)
    assert (seen.limits.limit, seen.limits.set_by) == (200_000, "the price tier")


@pytest.mark.on(NEW)
async def test_it_warns_when_openclaw_would_compact_first(scene):
    assert "compaction" not in " ".join((await examined(scene)).warnings)
    scene.configure(rollover_tokens=995_000)
    assert "compaction comes at about 980,000 tokens" in " ".join((await examined(scene)).warnings)


@pytest.mark.on("demo", NEW, OLD)
async def test_size_and_cost_follow_each_model_call_of_a_turn(home, user, model):
    await user.say(unique("short"), prompt_tokens=14_000)
    word, sizes = unique("long-turn"), (60_000, 150_000)
    steps = [model.when(word, held=True, prompt_tokens=size, tool=("session_status", {})) for size in sizes]
    last = model.when(word, held=True)
    async with Keeper(home.config) as keeper:
        monitor = Monitor(keeper)
        monitor.want([user.key])
        spending = SpendMonitor(monitor)
        tasks = [asyncio.create_task(each) for each in (monitor.run(), spending.run(lambda *keys: None))]
        await eventually(lambda: user.key in spending.recent)
        run_id = await user.send(word)
        for step, size in zip(steps, sizes, strict=True):
            step.release()
            await eventually(lambda size=size: monitor.sessions[user.key].count.tokens == size, 30)
            await eventually(lambda size=size: spending.recent[user.key].sizes[-1] == size, 30)
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)

    sessions = (await home.run("status", "--json")).json["sessions"]
    last.release()
    await user.finish(run_id)
    assert [(one["tokens"], one["tokens_trust"]) for one in sessions if one["key"] == user.key] == [
        (150_000, "fresh")
    ]
