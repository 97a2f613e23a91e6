"""The demo's scenario and handles. tests/contract holds its protocol to the real Gateways'."""

import asyncio
import os
import threading

import pytest

from keeper_core.base.errors import UnreachableError
from keeper_core.demo import open_demo, playback, running_demo
from keeper_core.demo.model import text_message
from keeper_core.gateway.client import Gateway
from keeper_core.gateway.history import read_page, read_tail
from keeper_core.gateway.jobs import scheduled_jobs
from keeper_core.gateway.memory import search_memory
from keeper_core.gateway.messages import announce
from keeper_core.gateway.settings import progress_card
from keeper_core.gateway.wire import Route
from tests.lab.user import User, eventually

NOW = 1_790_000_000
BILLING = "agent:main:billing-migration"


def still_demo(**options):
    return open_demo(clock=lambda: NOW, live=False, **options)


@pytest.fixture
def demo():
    with still_demo() as demo:
        yield demo


@pytest.fixture
async def client(demo):
    gateway = Gateway.from_config(demo.config)
    yield gateway
    await gateway.connection.close()


def test_it_uses_nothing_of_the_users_and_leaves_nothing_behind(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("OPENCLAW_GATEWAY_TOKEN", "the-users-own")
    threads = set(threading.enumerate())
    with running_demo() as config:
        folder = config.path.parent
        config.with_theme("nord")
        assert not set(config.env.items()) & set(os.environ.items())
        assert config.state_dir.is_relative_to(folder)
        assert config.file.memory.provider == "openclaw"
    assert not folder.exists()
    assert list(tmp_path.iterdir()) == []
    # Another test's Gateway may be calling the shared model server.
    assert {one for one in threading.enumerate() if "process_request_thread" not in one.name} <= threads


def test_a_folder_that_holds_something_is_refused_and_kept(tmp_path):
    (tmp_path / "mine").touch()
    with pytest.raises(FileExistsError), running_demo(folder=tmp_path):
        pass
    assert (tmp_path / "mine").exists()


def test_a_still_demo_is_the_same_in_every_run(tmp_path):
    def everything():
        with still_demo(folder=tmp_path / "demo") as demo:
            call = demo.gateway.call
            return demo.config.state_dir, call("sessions.list"), call("sessions.get", key=BILLING)

    assert everything() == everything()


async def test_the_cast_has_one_of_each_kind(client):
    sessions, setup = await client.sessions(), await client.setup()
    assert len(sessions) == 12
    assert {session.agent for session in sessions} == {"main", "ops", "research"}
    kinds = {
        "no usage": lambda session: session.tokens is None and not session.running,
        "stale": lambda session: session.tokens and not session.tokens_fresh,
        "running": lambda session: session.running and session.is_background,
        "subagent": lambda session: session.subagent_running,
        "chat": lambda session: session.route,
        "forgotten model": lambda session: setup.model_override(session) == "demo/pro",
    }
    assert {kind: sum(bool(fits(s)) for s in sessions) for kind, fits in kinds.items()} == dict.fromkeys(
        kinds, 1
    )
    assert all(session.model in setup.prices for session in sessions)


async def test_one_managed_session_is_due_and_has_all_that_a_note_draws_on(demo, client):
    status, rules = await client.status(BILLING), demo.config.rules_for(BILLING)
    assert (rules.managed, status.session.tokens, status.session.running) == (True, 241_000, False)
    assert NOW - status.newest.at > rules.min_idle_seconds
    prompts = [usage.prompt for usage in await User(client, None, BILLING).calls()]
    assert prompts == sorted(prompts)
    assert len((await progress_card(client, BILLING)).steps) == 4
    assert len(await scheduled_jobs(client, status.session)) == 1
    assert "invoice numbers" in (await search_memory(client, "main", rules.query, 1))[0].content


async def test_a_live_demo_grows_while_the_due_session_stays_quiet(monkeypatch):
    sleep = asyncio.sleep
    monkeypatch.setattr(playback, "sleep", lambda seconds: sleep(seconds / 1000))
    with open_demo() as demo:

        def tokens(key):
            return demo.gateway.call("sessions.describe", key=key)["session"]["totalTokens"]

        await eventually(lambda: tokens("agent:main:project-search") > 235_000)
        assert tokens(BILLING) == 241_000
        first = demo.gateway.call("sessions.get", key=BILLING, limit=1000)["messages"][0]
        demo.gateway.call("sessions.rewind", sessionKey=BILLING, entryId=first["__openclaw"]["id"])
        assert await eventually(lambda: tokens(BILLING)) < 190_000


async def test_thousands_of_extra_sessions_are_all_listed():
    with still_demo(extra_sessions=5_000) as demo:
        client = Gateway.from_config(demo.config)
        assert len(await client.sessions()) == 5_012
        await client.connection.close()


async def test_a_pushed_turn_runs_until_it_is_finished(demo, client):
    events = []
    async with client.events(events.append):
        finish = demo.gateway.begin_turn(BILLING, "Go on.", tokens=250_000)
        assert (await client.status(BILLING)).session.running
        finish()
        await eventually(lambda: events[-1].settled)
    assert (events[-1].apply(None).tokens, events[-1].apply(None).running) == (250_000, False)


async def test_a_restart_keeps_the_port_and_the_sessions(demo, client):
    await client.connection.open()
    demo.gateway.stop()
    await client.connection.dropped()
    with pytest.raises(UnreachableError):
        await client.connection.open()
    demo.gateway.say("agent:main:new", "Hello.", tokens=7)
    demo.gateway.start()
    assert [(await client.session(key)).tokens for key in (BILLING, "agent:main:new")] == [241_000, 7]


async def test_send_records_each_delivery_once(demo, client):
    for _ in range(2):
        await announce(client, Route("telegram", "-100"), "main", "Rolled over.", "once")
    assert demo.gateway.deliveries == [
        {"channel": "telegram", "to": "-100", "agentId": "main", "message": "Rolled over."}
    ]
    assert demo.gateway.requests["send"] == 2


async def test_the_raw_tail_is_200_messages_by_default_and_alone_has_image_bytes(demo, client):
    picture = text_message("toolResult", "A chart.")
    picture["content"].append({"type": "image", "data": "aGk=", "mimeType": "image/png"})
    for _ in range(61):
        demo.gateway.apply(lambda world: world.record(world.existing(BILLING), picture))
    tail = await read_tail(client, BILLING)
    assert (len(tail), len(demo.gateway.call("sessions.get", key=BILLING)["messages"])) == (201, 200)
    assert not tail[-1].lacks_media
    assert (await read_page(client, BILLING, limit=1)).messages[0].lacks_media
