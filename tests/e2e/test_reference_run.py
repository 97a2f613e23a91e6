"""The estimator against a real Gateway: what it predicts is what the Gateway meters."""

import pytest

from keeper_core.cost.generation import Workload
from keeper_core.cost.payback import HANDOVER_OUTPUT
from keeper_core.gateway.client import Gateway
from keeper_core.gateway.markers import NOTE_OPENING
from keeper_core.gateway.usage import read_usage
from tests.lab.home import Home
from tests.lab.install import NEW
from tests.lab.model import ModelServer, newest_input
from tests.lab.openclaw import RealGateway, lab_model
from tests.lab.user import User, unique

pytestmark = pytest.mark.real

REFERENCE = Workload()
TIER = 272_000
BASE_PRICES = {"input": 125, "cacheRead": 12.5, "cacheWrite": 0, "output": 750}
LONG_PRICES = {"input": 250, "cacheRead": 25, "cacheWrite": 0, "output": 1125}


class GrowingModel(ModelServer):
    """Sizes each prompt by the replies that are really in it, so only a real cutover makes it shrink."""

    def take(self, request):
        reply = super().take(request)
        earlier = sum(message["role"] == "assistant" for message in request["messages"])
        reply.prompt_tokens = REFERENCE.initial_prompt_tokens + earlier * REFERENCE.growth_per_turn
        reply.cached_tokens = reply.prompt_tokens - REFERENCE.growth_per_turn if earlier else 0
        is_handover = NOTE_OPENING in newest_input(request)
        reply.output_tokens = HANDOVER_OUTPUT if is_handover else REFERENCE.output_per_turn
        return reply


@pytest.fixture(scope="module")
def tiered(tmp_path_factory):
    model = GrowingModel()
    bands = [{**BASE_PRICES, "range": [0, TIER + 1]}, {**LONG_PRICES, "range": [TIER + 1]}]
    small = lab_model("small", cost={**BASE_PRICES, "tieredPricing": bands})
    config = {"models": {"providers": {"lab": {"models": [small]}}}}
    gateway = RealGateway(NEW, tmp_path_factory.mktemp("tiered"), model, config).start()
    yield gateway
    gateway.stop()
    model.stop()


@pytest.fixture
def home(tiered, tmp_path):
    return Home(tmp_path / "keeper", tiered.url, tiered.token)


@pytest.fixture
async def user(tiered, tmp_path):
    gateway = Gateway.from_config(Home(tmp_path / "user", tiered.url, tiered.token).config)
    yield User(gateway, tiered.model, unique("agent:main:reference"))
    await gateway.connection.close()


async def estimate(home):
    return (await home.run("cost", "--model", "lab/small", "--handover", "--json")).json["comparison"]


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
        requests.update(await read_usage(user.gateway, user.key))  # now, as a rewind drops the earlier ones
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
    assert_within_one_percent(
        await read_usage(user.gateway, user.key), (await estimate(home))["without_keeper"]
    )
