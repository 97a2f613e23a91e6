"""Settings come back as the user left them."""

import pytest

from keeper_core import Rollover
from tests.lab.install import NEW, OLD
from tests.lab.relay import CUTOVERS

cutovers = pytest.mark.parametrize("cutover", ["auto", "reset"])


def changes(relay):
    return [
        {name: value for name, value in patch.items() if name != "key"}
        for patch in relay.sent("sessions.patch")
        if patch.keys() - {"key", "label"}
    ]


@pytest.mark.on("demo", NEW, OLD)
@cutovers
async def test_what_is_kept_is_not_patched_and_unset_stays_unset(scene, user, relay, cutover):
    scene.configure(cutover=cutover)
    await user.choose(model="lab/large", thinkingLevel="medium")
    assert (await scene.roll()).action == "rollover"
    row = await user.row()
    assert (row["model"], row["thinkingLevel"], row.get("fastMode")) == ("large", "medium", None)
    assert changes(relay) == []


@pytest.mark.on("demo", NEW)
@pytest.mark.essential(NEW)
async def test_what_the_cutover_changed_is_put_back(scene, user, relay, lab):
    both = {"model": "lab/large", "fastMode": None}
    await user.choose(model="lab/large", thinkingLevel="high")
    relay.trap(*CUTOVERS, after=lambda: user.choose(model=None, fastMode=False))
    await scene.roll()
    assert changes(relay) == ([both] if lab.version == OLD else [{"model": "lab/large"}, {"fastMode": None}])
    await scene.assert_rolled_over_once()
    assert user.models_asked() == ["large"]


async def test_a_patch_that_does_not_read_back_stops_the_rollover_until_it_does(scene, user, relay):
    await user.choose(thinkingLevel="high")
    relay.trap(*CUTOVERS, after=lambda: user.choose(thinkingLevel=None))
    relay.trap("sessions.patch", answer={"ok": True, "payload": {}})
    assert (await scene.run_once(status=1))["error"]["code"] == "settings"
    assert (await scene.run_once())["action"] == "rollover"
    assert (await user.row())["thinkingLevel"] == "high"


@pytest.mark.on("demo", OLD)
@pytest.mark.essential(OLD)
async def test_the_preview_shows_a_forgotten_override_and_can_drop_it(scene, user):
    await user.choose(model="lab/large", thinkingLevel="high")
    async with scene.keeper() as keeper:
        assert (await keeper.examine(user.key)).model_override == "lab/large"
        rollover = Rollover(keeper, user.key)
        plan = await rollover.preview()
        assert str(plan.settings) == "model lab/large, thinking high"
        await rollover.confirm(plan.dropping_model(True))
    await scene.assert_rolled_over_once()
    assert (user.models_asked(), (await user.row())["thinkingLevel"]) == (["small"], "high")


@pytest.mark.on(NEW)
async def test_restoring_a_model_leaves_openclaws_config_alone(scene, user, relay, lab):
    await user.choose(model="lab/large")
    relay.trap(*CUTOVERS, after=lambda: user.choose(model=None))
    before = (own_config := lab.home / ".openclaw/openclaw.json").read_bytes()

    await scene.roll()

    await scene.assert_rolled_over_once()
    assert (user.models_asked(), own_config.read_bytes()) == (["large"], before)
    asked_for = [connect["scopes"] for connect in relay.sent("connect")]
    assert lab.version == OLD or "operator.admin" not in asked_for[-1]
