"""`keeper-tui --watch`, and the webhook."""

import asyncio
import json
import math
import signal
from contextlib import asynccontextmanager
from datetime import datetime
from itertools import pairwise

import pytest

from keeper_core import ConfigError, Step, run_once
from keeper_core.notify import webhook
from tests.lab.install import NEW, OLD
from tests.lab.openclaw import free_port
from tests.lab.relay import CUTOVERS, TURNS
from tests.lab.user import eventually, unique
from tests.lab.webhook import webhook_for


class Log(list):
    def saying(self, text):
        return [line for line in self if text in line["message"]]

    async def until(self, text, times=1):
        await eventually(lambda: len(self.saying(text)) >= times, 180)


@asynccontextmanager
async def watching(home):
    process, log = await home.start("--watch", "--json"), Log()

    async def read():
        async for line in process.stdout:
            log.append(json.loads(line))

    reader = asyncio.create_task(read())
    try:
        await log.until("connected")
        yield log
    finally:
        process.send_signal(signal.SIGTERM)
        await reader
    assert (await process.wait(), await process.stderr.read(), log[-1]["event"]) == (0, b"", "stopped")


@pytest.mark.on("demo", NEW, OLD)
async def test_it_rolls_a_session_over_each_time_that_a_turn_makes_it_due(scene, user, relay):
    async with watching(scene.home) as log:
        await log.until(f"{user.key} rollover")
        await scene.assert_rolled_over_once()
        user.model.when(big := unique("big"), prompt_tokens=250_000)
        await user.send(big)
        await log.until(f"{user.key} rollover", 2)
    assert len(relay.cutovers) == 2


async def test_it_waits_for_the_idle_time_and_says_so_once(scene, user):
    scene.configure(min_idle_seconds=3600)
    async with watching(scene.home) as log:
        await log.until("waiting until it has been idle")
        scene.configure(min_idle_seconds=2)
        await log.until(f"{user.key} rollover")
    assert scene.archives()[0].manifest.created_at >= scene.archives()[0].manifest.outline.newest_at + 2
    assert len(log.saying("waiting until it has been idle")) == 1


@pytest.mark.soak_on(NEW, OLD)
@pytest.mark.gateway("own")
async def test_it_catches_up_after_the_gateway_restarts(scene, user, lab):
    await user.say(unique("small"), prompt_tokens=1000)
    async with watching(scene.home) as log:
        await asyncio.to_thread(lab.restart)
        await user.until_idle()
        await user.say(unique("big"), prompt_tokens=240_000)
        await log.until(f"{user.key} rollover")
    assert len(log.saying("connected to")) == 2


async def test_a_failing_session_is_backed_off_and_holds_up_no_other(scene, user, relay):
    other = user.in_session(f"{user.key}-other")
    await other.say(unique("small"))
    scene.configure({"sessions": {f"{user.key}*": {}}})
    refusal = {"ok": False, "error": {"message": "no"}}
    relay.trap(*CUTOVERS, where=lambda params: user.key in params.values(), answer=refusal, times=99)
    async with watching(scene.home) as log:
        await log.until(f"{user.key} stopped")
        await other.say(unique("big"), prompt_tokens=240_000)
        await log.until(f"{other.key} rollover")
    stops = [datetime.fromisoformat(line["time"]) for line in log.saying(f"{user.key} stopped")]
    assert all((later - earlier).total_seconds() >= 14 for earlier, later in pairwise(stops))


async def test_it_reloads_a_changed_config_and_keeps_it_when_the_next_is_bad(scene, user):
    scene.configure(managed=False)
    async with watching(scene.home) as log:
        scene.configure(rollover_tokens=245_000, checkpoint_tokens=245_000)
        await log.until("reloaded")
        scene.home.config_path.write_text("[thresholds]\nrollover = 1")
        await log.until("The old config stays in use")
        assert log.saying(" rollover: ") == []
        await user.say(unique("big"), prompt_tokens=246_000)
        await log.until(f"{user.key} rollover")
        scene.configure(rollover_tokens=245_000, checkpoint_tokens=245_000)
        await eventually(lambda: len(log.saying("reloaded")) > 1)


async def test_a_snooze_from_the_dashboard_is_obeyed(scene, user):
    scene.home.config.with_override(user.key, snoozed_until=4e9)
    assert (await scene.run_once())["state"] == "snoozed"
    async with watching(scene.home) as log:
        await log.until("snoozed")
        scene.home.config.with_override(user.key, snoozed_until=None)
        await log.until(f"{user.key} rollover")


@pytest.mark.parametrize(
    ("method", "field"), [("chat.history", "sessionInfo"), ("sessions.describe", "session")]
)
async def test_a_reply_that_lacks_a_field_stops_only_its_session(scene, user, relay, method, field):
    other = user.in_session(f"{user.key}-other")
    await other.say(unique("big"), prompt_tokens=240_000)
    scene.configure({"sessions": {f"{user.key}*": {}}})
    spoiling = {
        "where": lambda params: user.key in params.values(),
        "rewrite": lambda reply: reply.pop(field),
    }
    trap = relay.trap(method, times=math.inf, **spoiling)

    entry = await scene.run_once(status=1)

    assert (entry["action"], entry["error"]["code"], field in entry["reason"]) == ("stopped", "reply", True)
    assert len(relay.cutovers) == 1
    async with watching(scene.home) as log:
        await log.until(f"{user.key} stopped")
        other.model.when(big := unique("big"), prompt_tokens=250_000)
        await other.send(big)
        await log.until(f"{other.key} rollover")
        trap.times = 0
        await log.until(f"{user.key} rollover")
    assert [line["error"]["code"] for line in log.saying(f"{user.key} stopped")] == ["reply"]


async def test_verbose_logs_each_step_and_request_but_no_words_and_no_secret(scene, relay, lab):
    scene.home.env["KEEPER_TUI_WEBHOOK_URL"] = f"http://127.0.0.1:{free_port()}/hush-hush"
    path = scene.home.config.state_dir / "keeper.log"
    relay.trap(*CUTOVERS, answer={"ok": False, "error": {"message": scene.opening}})
    told = (await scene.home.run("--run-once", "--verbose")).stderr
    assert ("sessions.rewind" in told, "stopped (cutover)" in told, path.exists()) == (True, True, False)

    relay.trap(*TURNS, answer={"ok": False, "error": {"message": scene.opening}})
    process = await scene.home.start("--watch", "--verbose")
    await eventually(lambda: path.exists() and "stopped (refused)" in path.read_text())
    process.terminate()
    _, stderr = await process.communicate()

    logged = path.read_text()
    assert logged == stderr.decode()
    assert all(words in logged for words in (f"{scene.key}: cut over done", ": chat.history"))
    assert not any(words in logged for words in (scene.opening, scene.last_request, lab.token, "hush-hush"))


@pytest.fixture
def posts(scene):
    with webhook_for(scene.home) as received:
        yield received


async def test_the_webhook_hears_once_of_an_emergency_a_stop_and_a_rollover(scene, user, relay, posts):
    await user.say(said := unique("private"), prompt_tokens=260_000)
    reply, run = await user.begin_turn(unique("job"), prompt_tokens=260_000)
    await scene.run_once()
    await scene.run_once()
    reply.release()
    await user.finish(run)
    relay.trap(*CUTOVERS, answer={"ok": False, "error": {"message": said}}, times=2)
    await scene.run_once(status=1)
    await scene.run_once(status=1)
    await scene.run_once()
    assert [post["event"] for post in posts] == ["emergency", "stopped", "rollover"]
    assert said not in str(posts)


async def test_the_webhook_hears_once_of_each_run_of_failures(scene, user, posts):
    scene.configure(rollover_tokens=900_000)
    for status in (500, 500, 200, 500):
        await user.say(unique("again"), status=status)
        await scene.run_once()
    assert [post["event"] for post in posts] == ["failing", "failing"]


async def test_watch_calls_the_webhook(scene, posts):
    async with watching(scene.home):
        await eventually(lambda: posts)
    assert [(post["event"], post["key"], post["tokens"]) for post in posts] == [
        ("rollover", scene.key, 240_000)
    ]


async def test_a_dead_webhook_affects_no_rollover_and_its_url_is_never_shown(scene):
    scene.home.env["KEEPER_TUI_WEBHOOK_URL"] = f"http://127.0.0.1:{free_port()}/hush-hush"
    finished = await scene.home.run("--run-once", "--json")
    assert (finished.status, "could not be reached" in finished.stderr) == (0, True)
    assert "hush-hush" not in finished.stdout + finished.stderr
    await scene.assert_rolled_over_once()


@pytest.mark.parametrize(
    ("opening", "failure"),
    [(b"HTTP/1.1 200 OK\r\nSlow: ", "no answer within"), (b"HTTP/1.1 500 No\r\n\r\n", "answered 500")],
    ids=["headers", "body"],
)
async def test_a_webhook_that_never_stops_answering_is_left(scene, opening, failure, monkeypatch):
    async def trickle(reader, writer):
        await reader.read(1)
        writer.write(opening)
        while not writer.is_closing():
            writer.write(b"x")
            await asyncio.sleep(0.02)

    if failure == "no answer within":
        monkeypatch.setattr(webhook, "_TIMEOUT_SECONDS", 0.5)
    async with await asyncio.start_server(trickle, "127.0.0.1", 0) as server:
        scene.configure({"webhook": {"url": f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"}})
        news = []
        async with scene.keeper() as keeper:
            await run_once(keeper, only=scene.key, on_news=news.append)
    assert [failure in line for line in news] == [True]


@pytest.mark.parametrize("force", [False, True])
async def test_a_rollover_that_completes_after_an_interrupt_is_posted_by_the_next_pass(scene, force):
    def interrupt(progress):
        if progress.step is Step.VERIFY and progress.state == "done":
            running.cancel()

    with webhook_for(scene.home) as posts:
        async with scene.keeper() as keeper:
            running = asyncio.create_task(
                run_once(keeper, only=scene.key, force=force, on_progress=interrupt)
            )
            await asyncio.wait([running])
        assert (running.cancelled(), posts) == (True, [])
        await scene.run_once()

    assert [post["event"] for post in posts] == ["rollover"]
    await scene.assert_rolled_over_once()


@pytest.mark.parametrize("port", ["99999", "0", "http"])
def test_a_webhook_on_an_impossible_port_is_a_config_error(home, port):
    home.configure(webhook={"url": f"http://127.0.0.1:{port}/hook"})
    with pytest.raises(ConfigError, match="from 1 to 65535"):
        webhook.webhook_url(home.config)
