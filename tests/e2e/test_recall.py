"""Recall from the command line and as the agent's tool, over archives that real rollovers made."""

import base64
import re
import shlex
import sys
from contextlib import asynccontextmanager

import pytest

from keeper_core.recall.index import INDEX
from keeper_core.setup.doctor import diagnose
from keeper_core.transcript.markers import RECALL_TOOL, handle_of
from tests.lab.install import NEW, OLD, VERSIONS
from tests.lab.model import newest_input
from tests.lab.openclaw import free_port
from tests.lab.scene import Scene
from tests.lab.user import eventually, unique

FACT = "The locker's combination is 31-07-58."


@pytest.fixture
async def rolled(home, user):
    """A session whose fact stood in a tool call, which no note quotes. It gives the scene and the handle."""
    scene = Scene(home, user)
    await user.say(unique("look"), tool=("exec", {"command": f"echo {shlex.quote(FACT)} | cat"}))
    await scene.fill()
    archive = (await scene.roll()).archive
    await user.until_idle()
    return scene, handle_of(archive.manifest.marker)


async def recalled(home, *arguments):
    finished = await home.run("recall", *arguments, "--json")
    assert finished.status == 0, finished.stderr
    return finished.json


def holds(answer, words):
    return any(words in passage["text"] for passage in answer["passages"])


@pytest.mark.on("demo", NEW, OLD)
async def test_the_user_and_the_notes_command_reach_back_to_the_last_clearing(rolled, home, user):
    scene, handle = rolled
    for name, text in (("receipt-0412.txt", "what does this receipt say"), ("contract.txt", "")):
        upload = {
            "type": "file",
            "mimeType": "text/plain",
            "fileName": name,
            "content": base64.b64encode(b"42").decode(),
        }
        sent = {
            "sessionKey": user.key,
            "message": text,
            "idempotencyKey": unique("send"),
            "attachments": [upload],
        }
        await user.finish((await user.call("chat.send", **sent))["runId"])
    answer = await recalled(home, user.key, "receipt-0412.txt, contract.txt, the locker?")
    assert (holds(answer, "receipt-0412"), holds(answer, "contract")) == (True, True)
    found = next(passage for passage in answer["passages"] if "31-07-58" in passage["text"])
    assert (found["key"], found["generation"]) == (user.key, 1)
    assert re.fullmatch(r"20\d\d-\d\d-\d\dT\d\d:\d\d:\d\dZ", found["at"])
    assert holds(await recalled(home, user.key, "--around", f"1:{found['seq']}"), scene.opening)

    (note,) = await scene.notes()
    command = shlex.split(next(line for line in note.split("\n") if f"recall --handle {handle}" in line))
    as_named = [*command[command.index("--config") : -1], "locker combination"]
    assert "31-07-58" in (await home.run(*as_named)).stdout

    await user.clear()
    refused = await home.run(*as_named)
    assert (refused.status, refused.stdout, "opens nothing" in refused.stderr) == (1, "", True)
    answer = await recalled(home, user.key, "locker receipt contract")
    assert (answer["passages"], answer["left_out"], "--cleared" in answer["warnings"][0]) == ([], 1, True)


async def test_without_the_gateway_the_user_gets_the_archives_and_a_handle_nothing(rolled, home, user):
    scene, handle = rolled
    await user.in_session(other := unique("agent:main:other")).say("My locker is empty.")
    everywhere = await recalled(home, "--all", "locker")
    assert {user.key, other} <= {passage["key"] for passage in everywhere["passages"]}
    assert (await home.run("recall", "agent:main:typo", "locker")).status == 1

    home.url = f"ws://127.0.0.1:{free_port()}"
    scene.configure()
    printed = await home.run("recall", user.key, "--max-chars", "4k", "-which", "locker")
    assert ("31-07-58" in printed.stdout, "Only the archives" in printed.stderr) == (True, True)
    refused = await home.run("recall", "--handle", handle, "locker")
    assert (refused.status, refused.stdout) == (3, "")


async def test_a_broken_index_stops_no_rollover_and_a_deletion_closes_the_handle(rolled, home, user):
    scene, handle = rolled
    (scene.store.folder(user.key) / INDEX).write_text("rubbish")
    await user.say("more")
    assert (await scene.roll()).error is None
    assert "31-07-58" in (await home.run("recall", "--handle", handle, "locker")).stdout
    await user.delete()
    await user.say("a new beginning")
    await scene.roll()
    assert (await home.run("recall", "--handle", handle, "locker")).status == 1
    assert holds(await recalled(home, user.key, "locker", "--cleared"), "31-07-58")


async def test_a_handle_opens_nothing_on_another_gateway(home, user, second_lab):
    await user.say(FACT)
    handle = handle_of((await Scene(home, user).roll()).archive.manifest.marker)
    home.url, home.env["OPENCLAW_GATEWAY_TOKEN"] = second_lab.url, second_lab.token
    home.configure()
    assert "opens nothing" in (await home.run("recall", "--handle", handle, "locker")).stderr
    assert not holds(await recalled(home, "--all", "--cleared", "locker"), "31-07-58")


async def test_the_server_speaks_mcp_and_offers_one_tool_that_only_reads(rolled, home):
    from mcp import Client, StdioServerParameters

    server = StdioServerParameters(command=sys.executable, args=["-m", "keeper_tui", "mcp"], env=home.env)
    async with Client(server) as client:
        (tool,) = (await client.list_tools()).tools
        assert (tool.annotations.read_only_hint, tool.input_schema["required"]) == (True, ["handle"])
        for asked, words in [
            ({"question": "locker"}, "31-07-58"),
            ({"around": "1:1"}, "31-07-58"),
            ({}, "Give a question"),
            ({"question": "locker", "handle": ""}, "opens nothing"),
        ]:
            result = await client.call_tool("recall", {"handle": rolled[1], **asked})
            assert (words in result.content[0].text, result.is_error) == (True, words != "31-07-58")


async def doctors_word(home):
    return next(one for one in [one async for one in diagnose(None, home.env)] if one.check == "recall")


@asynccontextmanager
async def registered(home):
    """The Gateway is shared, so the change is taken back."""
    home.env["PATH"] = str(home.folder)  # so that no service is started
    await home.run("doctor", "--fix", "--yes")
    try:
        yield
    finally:
        assert (await home.run("doctor", "--take-back", "--yes")).status == 0


async def tool_result(user, **arguments):
    """The model calls the tool. Returns all that its next request holds."""
    await user.say(
        prompt := unique("remind-me"), tool=(RECALL_TOOL, {"question": "locker combination", **arguments})
    )
    return newest_input(user.model.requests_for(prompt)[-1])


@pytest.mark.on(*VERSIONS)
async def test_the_agent_recalls_with_its_handle_and_no_other_session_can(rolled, lab, home, user):
    scene, handle = rolled
    context = await user.next_context()
    assert (f"{RECALL_TOOL} with the handle {handle}" in context, "31-07-58" in context) == (True, False)
    stranger = user.in_session(unique("agent:main:group"))
    await stranger.say("Our locker has no combination.")
    strangers_handle = handle_of((await Scene(home, stranger).roll()).archive.manifest.marker)
    scene.configure()

    absent = await doctors_word(home)
    assert "has no recall tool" in absent.detail
    async with registered(home):

        async def doctor_says(words):
            return words in (await doctors_word(home)).detail

        await eventually(lambda: doctor_says("will lack the Gateway's secret"))
        home.config_path.with_name("service.env").write_text(f"OPENCLAW_GATEWAY_TOKEN='{lab.token}'\n")
        await eventually(lambda: doctor_says("only after a turn"))

        assert "31-07-58" in await tool_result(user, handle=handle)
        assert await doctor_says("The agent has the tool")
        if lab.version == NEW:
            await user.choose(model="lab/coder")
            code = f'return await MCP.keeper.recall({{handle: "{handle}", question: "locker combination"}})'
            await user.say(prompt := unique("in-code"), tool=("exec", {"code": code}))
            assert "31-07-58" in newest_input(user.model.requests_for(prompt)[-1])
            answer = await recalled(home, user.key, "locker combination")
            assert not holds(answer, handle), "recall's own calls and results are not recalled"
        own = await tool_result(stranger, handle=strangers_handle)
        assert "Our locker has no combination" in own
        assert "opens nothing" in await tool_result(stranger, handle=user.key)
        await tool_result(stranger)
        assert "31-07-58" not in await stranger.next_context()
    await stranger.delete()
