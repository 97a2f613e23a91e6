"""Token counts, idle time and limits, as read from a Gateway."""

import pytest

from tests.lab.install import NEW, OLD
from tests.lab.user import unique

HEARTBEAT = "[OpenClaw heartbeat poll]"


async def examined(scene):
    async with scene.keeper() as keeper:
        return await keeper.examine(scene.key)


def row_says(relay, **fields):
    relay.trap("sessions.describe", rewrite=lambda reply: reply["session"].update(fields), times=99)


async def test_heartbeats_restart_no_idle_timer_and_lower_no_count(scene, user):
    before = await examined(scene)
    await user.say(HEARTBEAT, "HEARTBEAT_OK", prompt_tokens=900)
    await user.say(HEARTBEAT, "The disk is nearly full.", prompt_tokens=900)
    after = await examined(scene)
    assert (after.idle_since, after.born_at) == (before.idle_since, before.born_at)
    assert (after.count.tokens, after.decision.action) == (240_000, "rollover")


@pytest.mark.on("demo")
async def test_age_and_idle_time_are_found_behind_two_weeks_of_heartbeats(scene, user):
    before = await examined(scene)
    for _ in range(40):
        await user.say(HEARTBEAT, "HEARTBEAT_OK")
    after = await examined(scene)
    assert (after.idle_since, after.born_at) == (before.idle_since, before.born_at)


async def test_the_newest_reply_stands_in_for_a_missing_count(scene, relay):
    row_says(relay, totalTokens=None, totalTokensFresh=False)
    entry = await scene.run_once("--dry-run")
    assert (entry["tokens"], entry["tokens_trust"]) == (240_000, "stale")


async def test_a_count_that_fills_the_window_on_a_small_transcript_is_suspect(scene, relay):
    row_says(relay, totalTokens=1_000_000)
    entry = await scene.run_once()
    assert (entry["tokens_trust"], entry["action"], relay.cutovers) == ("suspect", "none", [])


async def test_the_transcript_confirms_a_count_beyond_a_wrong_window(scene, user, relay):
    for _ in range(8):
        await user.inject("word " * 20_000)
    row_says(relay, totalTokens=215_000, totalTokensFresh=True, contextTokens=128_000)
    seen = await examined(scene)
    assert (seen.count.trust, seen.limits.limit, seen.decision.action) == ("confirmed", 272_000, "checkpoint")


async def test_a_model_that_reports_no_usage_gets_a_marked_estimate(scene, user):
    scene.key = unique("agent:main:local")
    await user.in_session(scene.key).say(unique("x" * 8000), reports_usage=False)
    count = (await examined(scene)).count
    assert count.trust == "estimate"
    assert 2000 <= count.tokens < 20_000  # OpenClaw's own guess includes its system prompt


async def test_the_limit_follows_a_model_switch(scene, user):
    tier = {"above": 200_000, "input": 10, "output": 45}
    scene.configure({"prices": {"lab/large": {"input": 5, "output": 30, "tiers": [tier]}}})
    assert (await examined(scene)).limits.limit == 272_000
    await user.choose(model="lab/large")
    seen = await examined(scene)
    assert (seen.limits.limit, seen.limits.set_by) == (200_000, "the price tier")


@pytest.mark.on(NEW, OLD)
async def test_it_warns_when_openclaw_would_compact_first(scene):
    assert "compacts" not in " ".join((await examined(scene)).warnings)
    scene.configure(rollover_tokens=995_000)
    assert "OpenClaw compacts this session" in " ".join((await examined(scene)).warnings)
