"""The estimator against a real Gateway: what it predicts is what the Gateway meters."""

import pytest

from tests.lab.install import NEW
from tests.lab.lived_in import REFERENCE, TIER, TIERED_MODEL

pytestmark = [pytest.mark.on(), pytest.mark.soak_on(NEW), pytest.mark.gateway("lived-in")]


@pytest.fixture(autouse=True)
async def on_the_tiered_model(user):
    await user.choose(model=TIERED_MODEL)


async def estimate(home):
    return (await home.run("cost", "--model", TIERED_MODEL, "--handover", "--json")).json["comparison"]


def assert_within_one_percent(requests, expected):
    metered = {
        "total_tokens": sum(request.prompt + request.output for request in requests),
        "cached_input_tokens": sum(request.cached for request in requests),
        "uncached_input_tokens": sum(request.uncached for request in requests),
        "output_tokens": sum(request.output for request in requests),
        "long_context_requests": sum(request.prompt > TIER for request in requests),
        "cost": sum(request.cost for request in requests),
    }
    assert metered == pytest.approx({name: expected[name] for name in metered}, rel=0.01)


async def test_forty_turns_roll_over_once_below_the_tier_and_cost_what_was_estimated(home, user):
    home.configure(sessions={user.key: {}})
    requests, actions = set(), []
    for turn in range(1, REFERENCE.turns + 1):
        await user.say(f"Do step {turn}.")
        requests.update(await user.calls())  # now, as a rewind drops the earlier ones
        if turn < REFERENCE.turns:
            finished = await home.run("--run-once", "--json")
            assert finished.status == 0, finished.stderr
            actions += [row["action"] for row in finished.json["sessions"] if row["key"] == user.key]
            await user.until_idle()

    assert [turn for turn, action in enumerate(actions, 1) if action == "rollover"] == [25]
    assert len(requests) == REFERENCE.turns + 1
    assert max(request.prompt for request in requests) <= TIER
    assert_within_one_percent(requests, (await estimate(home))["with_keeper"])


async def test_an_unmanaged_session_costs_what_was_estimated_without_rollovers(home, user):
    for turn in range(REFERENCE.turns):
        await user.say(f"Do step {turn}.")
    assert_within_one_percent(await user.calls(), (await estimate(home))["without_keeper"])
