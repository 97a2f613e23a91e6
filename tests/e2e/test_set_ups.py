"""The set-ups of docs/set-ups.md, each on a real Gateway."""

import asyncio
import json

import pytest

from keeper_core import Monitor, Undo
from keeper_core.transcript.markers import FLUSH_OPENING, NOTE_OPENING
from tests.lab.install import NEW, OLD
from tests.lab.scene import Scene
from tests.lab.set_ups import HISTORY_LIMIT
from tests.lab.user import eventually, unique

pytestmark = [pytest.mark.on(NEW, OLD), pytest.mark.gateway("set-ups")]


async def filled(home, user, key):
    scene = Scene(home, user.in_session(key))
    await scene.fill()
    return scene


async def findings(home, name):
    checks = (await home.run("doctor", "--json")).json["checks"]
    return [check for check in checks if check["check"] == name]


async def test_a_claude_cli_session_keeps_its_note_and_its_tool_calls(home, user, model):
    scene = Scene(home, user.in_session(unique("agent:claude:cli")))
    await scene.user.say(scene.opening, tool=("Write", {"file_path": (path := unique("/srv/plan") + ".md")}))
    await scene.user.say(scene.last_request, prompt_tokens=240_000)
    scene.configure(flush_prompt=(flush := unique("save")))

    assert (await scene.run_once())["action"] == "rollover"

    assert scene.last_request in model.context_for(f"{FLUSH_OPENING}\n{flush}")
    context = await scene.assert_rolled_over_once()
    assert f"{path} (written" in context
    assert "<conversation_history>" not in context  # which a thread that was not resumed would begin with
    (archive,) = scene.archives("rollover")
    assert f"output of {json.dumps({'file_path': path})}" in str([one.raw for one in archive.messages()])
    assert (archive.manifest.outline.faults, archive.manifest.outline.withheld) == ([], [])
    assert path in (await home.run("recall", scene.key, path)).stdout
    async with scene.keeper() as keeper:
        refused = await Undo(keeper, scene.key).run()
    assert refused.error.code == "no_undo"
    assert NOTE_OPENING in await scene.user.next_context()


async def test_a_rollover_that_a_plugin_defeats_is_reported_and_not_repeated(home, user):
    scene = Scene(home, user.in_session(unique("agent:main:hoarded")))
    await scene.user.say(f"{scene.opening} {'ballast ' * 20_000}")
    await scene.user.say(scene.last_request)
    scene.configure(rollover_tokens=30_000)

    first = await scene.run_once(status=1)
    assert scene.opening in await scene.user.next_context()
    second = await scene.run_once()

    assert (first["action"], second["action"], second["state"]) == ("stopped", "none", "kept its context")
    for told in (first["reason"], " ".join(second["warnings"])):
        assert "the plugin hoarder brings the old context back" in told
    assert any(
        "did not make this session smaller" in one["detail"] for one in await findings(home, "context")
    )


async def test_each_agents_global_session_is_listed_followed_and_rolled_over_alone(home, user):
    ops = await filled(home, user, "global:ops")
    assert [one.key for one in await user.gateway.sessions() if "global" in one.key] == [ops.key]
    main = await filled(home, user, "global")
    ops.configure()

    report = await home.run("--run-once", "--json")

    actions = {one["key"]: one["action"] for one in report.json["sessions"] if "global" in one["key"]}
    assert actions == {"global": "none", "global:ops": "rollover"}, report.stderr
    assert main.last_request not in await ops.assert_rolled_over_once()
    await main.assert_untouched()
    async with ops.keeper() as keeper:
        running = asyncio.ensure_future((monitor := Monitor(keeper)).run())
        await eventually(lambda: monitor.link == "live")
        await ops.user.say(unique("more"), prompt_tokens=77_000)
        await eventually(lambda: monitor.sessions["global:ops"].count.tokens == 77_000)
        assert {key for key in monitor.sessions if "global" in key} == {"global", "global:ops"}
        assert monitor.sessions["global"].count.tokens != 77_000
        running.cancel()
        await asyncio.wait([running])


@pytest.mark.on(NEW)
async def test_an_agent_without_memory_search_rolls_over_without(home, user):
    scene = await filled(home, user, unique("agent:quiet:talk"))
    scene.configure({"memory": {"provider": "openclaw"}})

    entry = await scene.run_once()

    assert (entry["action"], entry["memory"]) == ("rollover", "none")


async def test_doctor_names_a_history_limit_and_a_sandbox(home, user):
    group, boxed, plain = (
        unique("agent:main:telegram:group:"),
        unique("agent:boxed:job"),
        unique("agent:ops:job"),
    )
    for key in (group, boxed, plain):
        await user.call("sessions.create", key=key)
    home.configure(sessions={group: {}, boxed: {}, plain: {}})

    checks = (await home.run("doctor", "--json")).json["checks"]

    (limit,) = (one for one in checks if f"last {HISTORY_LIMIT} turns" in one["detail"])
    (sandbox,) = (one for one in checks if one["check"] == "sandbox")
    assert (limit["keys"], sandbox["keys"]) == ([group], [boxed])
