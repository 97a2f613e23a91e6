"""OpenClaw's config changes only with a yes, only where it was shown, and can be put back."""

import json
from dataclasses import replace

import pytest

from keeper_core import Keeper, KeeperError
from keeper_core.advice.savings import Saving
from keeper_core.gateway.setup import Agents, Setup, dig
from keeper_core.gateway.wire import decode
from keeper_core.setup import fixes
from keeper_core.setup.changes import Change, Edit, propose, propose_taking_back, standing_changes
from tests.lab.install import NEW, OLD
from tests.lab.user import unique

pytestmark = pytest.mark.gateway("second")
HEARTBEATS = Saving("heartbeats", None, 1, 1, "USD")


@pytest.fixture
def written(user):
    async def written():
        config = (await user.call("config.get"))["resolved"]
        return {name: table for name, table in config.items() if name not in ("meta", "wizard")}

    return written


@pytest.mark.on("demo", NEW, OLD)
@pytest.mark.essential(NEW)
async def test_doctor_mends_with_a_yes_touches_nothing_else_and_takes_it_back(lab, home, user, written):
    await user.say("hello")
    async with Keeper(home.config) as keeper:
        rule = {
            ("session", "resetByChannel", "slack", "mode"): "daily",
            ("session", "reset", "mode"): "daily",
        }
        await (await propose(keeper, Change("the user's", "", rule))).apply(keeper)
        (keeper.store.root / "openclaw-changes.json").unlink()
    home.configure(sessions={user.key: {}})
    await home.run("--run-once")  # so that no service is wanted
    before = await written()

    unasked = await home.run("doctor", "--fix")
    declined = await home.run("doctor", "--fix", typing=b"\n\n")
    assert "session.reset.mode: " in unasked.stdout
    assert ("Add --yes" in unasked.stderr, "[y/N]" in declined.stderr, await written()) == (
        True,
        True,
        before,
    )

    mended = await home.run("doctor", "--fix", "--yes", "--json")
    after = await written()
    assert {name for name in after if after[name] != before.get(name)} == {"session", "mcp"}
    assert [check["status"] for check in mended.json["checks"] if check["check"] == "resets"] == ["ok"]
    assert lab.token not in mended.stdout + mended.stderr

    assert (await home.run("doctor", "--take-back", "--yes")).status == 0
    assert await written() == before
    assert "no change" in (await home.run("doctor", "--take-back")).stdout


@pytest.mark.on("demo", NEW)
async def test_a_change_is_refused_if_the_config_has_moved_since_it_was_shown(home, written):
    before = await written()
    async with Keeper(home.config) as keeper:
        shown = await propose(keeper, fixes.for_saving(keeper, HEARTBEATS))
        await (await propose(keeper, fixes.idle_servers())).apply(keeper)
        with pytest.raises(KeeperError, match="config changed"):
            await shown.apply(keeper)
        assert standing_changes(keeper.store) == ["idle servers"]
        await (await propose_taking_back(keeper, "idle servers")).apply(keeper)
        assert (await propose(keeper, Change("port", "", {("gateway", "port"): 1}))).restarts
    assert (shown.restarts, await written()) == (False, before)


async def test_advise_applies_a_saving_and_uninstalling_offers_it_back(home, user, written):
    await user.say(unique("hello"), prompt_tokens=90_000)
    for _ in range(3):
        await user.say("[OpenClaw heartbeat poll]", "HEARTBEAT_OK", prompt_tokens=90_000)
    [saving] = (await home.run("advise", "--json")).json["savings"]
    assert (saving["kind"], saving["key"], saving["amount"] > 1) == ("heartbeats", None, True)
    assert (saving["recommended"], "loses the conversation" in saving["gives_up"]) == (False, True)
    assert "Not recommended" in (await home.run("advise")).stdout
    assert saving["command"] not in (await home.run("status")).stdout

    assert (await home.run(*saving["command"].split()[1:], "--yes")).status == 0
    assert dig(await written(), "agents", "defaults", "heartbeat") == {"isolatedSession": True}
    assert "heartbeats" not in (await home.run("status")).stderr, "the user was told what it gives up"
    assert (await home.run("advise", "--json")).json["savings"] == []

    assert "doctor --take-back" in (await home.run("service", "uninstall")).stderr
    leaving = await home.run("service", "uninstall", typing=b"\n")
    assert "Run heartbeats with the conversation again." in leaving.stdout
    assert "openclaw devices remove " in leaving.stdout
    assert "agents" not in await written()


@pytest.mark.on("demo", NEW)
@pytest.mark.parametrize(
    ("kind", "path", "value"),
    [
        ("heartbeats", ("heartbeat", "isolatedSession"), True),
        ("heartbeat_interval", ("heartbeat", "every"), "1h"),
        ("heartbeat_model", ("heartbeat", "model"), "lab/small"),
        ("long_cache", ("models", "lab/small", "params", "cacheRetention"), "long"),
    ],
)
async def test_the_gateway_takes_each_saving_without_a_restart(home, written, kind, path, value):
    before = await written()
    async with Keeper(home.config) as keeper:
        shown = await propose(keeper, fixes.for_saving(keeper, Saving(kind, None, 1, 1, "USD", "lab/small")))
        await shown.apply(keeper)
        after = await written()
        await (await propose_taking_back(keeper, kind)).apply(keeper)
    assert (shown.restarts, dig(after, "agents", "defaults", *path)) == (False, value)
    assert await written() == before


@pytest.mark.on("demo", NEW)
async def test_what_enter_took_from_heartbeats_in_0_3_0_is_named_and_taken_back(home, written):
    before, table = await written(), ("agents", "defaults", "heartbeat")
    light = {(*table, "isolatedSession"): True, (*table, "lightContext"): True}
    async with Keeper(home.config) as keeper:
        for change in (
            Change("heartbeats", "", light),
            Change("heartbeat_interval", "", {(*table, "every"): "1h"}),
        ):
            await (await propose(keeper, change)).apply(keeper)
    path = keeper.store.root / "openclaw-changes.json"
    record = json.loads(path.read_text().replace("was_explained", "unknown_to_0_3_0"))
    path.write_text(json.dumps({"format": 3, "changes": record["changes"], "tables": record["tables"]}))

    for told in ((await home.run("status")).stderr, (await home.run("doctor")).stdout):
        assert [
            lack in told for lack in ("without AGENTS.md", "without the conversation", "half as often")
        ] == [True] * 3
    await home.run("doctor", "--fix", typing=b"n\ny\ny\n")

    assert await written() == before
    assert "heartbeats" not in (await home.run("status")).stderr


async def test_isolating_heartbeats_turns_them_on_for_no_further_agent(home):
    agents = decode(Agents, {"agents": [{"id": name, "workspace": "."} for name in ("main", "ops")]}, "")
    async with Keeper(home.config) as keeper:
        keeper.sources = replace(keeper.sources, setup=Setup.of({}, agents, keeper.gateway.can))
        assert (
            fixes.for_saving(keeper, HEARTBEATS).values["agents", "defaults", "heartbeat", "agentId"]
            == "main"
        )


@pytest.mark.parametrize(
    ("before", "after", "current", "reverted"),
    [
        (None, True, True, None),
        (None, True, False, False),
        (None, ["ours"], ["ours", "theirs"], ["theirs"]),
        (["old", "kept"], ["kept", "new"], ["kept", "new", "theirs"], ["kept", "theirs", "old"]),
    ],
)
def test_taking_back_keeps_what_the_user_has_changed_since(before, after, current, reverted):
    assert Edit(("key",), before, after).reverted(current) == reverted
