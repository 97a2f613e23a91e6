"""A turn that repeats one failing call. The number of calls that the model got is the evidence."""

import asyncio
import json
import threading
from contextlib import asynccontextmanager

import pytest

from tests.lab.home import Home
from tests.lab.install import NEW, OLD
from tests.lab.subscriber import OWNER
from tests.lab.user import eventually, unique
from tests.lab.webhook import webhook_for

pytestmark = [pytest.mark.on("demo", NEW), pytest.mark.gateway("subscriber")]
CALL_SECONDS = 0.3  # far quicker than a real model


def loop(model, calls):
    """Script a turn whose calls cost $0.50 each. Returns its prompt."""
    prompt = unique("loop")
    for _ in range(calls):
        reply = model.when(prompt, tool=("read", {"path": "missing.txt"}), prompt_tokens=100_000, held=True)
        threading.Thread(target=answer_soon, args=[reply], daemon=True).start()
    return prompt


def answer_soon(reply):
    reply.asked.wait(120)
    reply.released.wait(CALL_SECONDS)
    reply.release()


@asynccontextmanager
async def watching(home):
    """Run `--watch`, and give a function that waits for its next event of some kind."""
    watcher = await home.start("--watch", "--json")

    async def hear(kind):
        async for line in watcher.stdout:
            if kind in ((event := json.loads(line))["event"], event.get("kind")):
                return event["message"]
        raise AssertionError(await watcher.stderr.read())

    try:
        await hear("link")
        yield lambda kind: asyncio.wait_for(hear(kind), 60)
    finally:
        watcher.terminate()
        await watcher.communicate()


async def test_with_no_config_a_runaway_turn_is_told_of_and_never_stopped(home, user, model):
    for _ in range(3):
        await user.say(unique("usual"), prompt_tokens=20_000)
    prompt = loop(model, 12)
    with webhook_for(home) as posts:
        async with watching(home) as hear:
            run_id = await user.send(prompt)
            alert = await hear("runaway")
            assert len(model.requests_for(prompt)) < 12, "it is still running"
            assert await user.finish(run_id) == "ok"
            await eventually(lambda: any(post["event"] == "runaway" for post in posts))

    assert "has cost $2.50 in 5 model calls, 25 times its usual. It repeated one call" in alert
    assert alert.endswith("read missing.txt.")
    assert len(model.requests_for(prompt)) == 13
    assert [post["event"] for post in posts].count("runaway") == 1
    assert "missing.txt" not in json.dumps(posts)


@pytest.mark.essential(NEW)
@pytest.mark.soak_on(OLD)
async def test_stop_ends_the_turn_within_two_calls_and_the_session_goes_on(home, user, model):
    home.configure(budget={"turn": 1.2, "stop": True})
    prompt = loop(model, 30)
    async with watching(home) as hear:
        await user.send(prompt)
        alert = await hear("turn_stopped")
        await user.until_idle()

        assert 3 <= len(model.requests_for(prompt)) <= 5
        assert "It had cost $1.50 in 3 model calls, and the limit is $1.20." in alert
        assert prompt in await user.next_context()


async def test_a_keeper_that_starts_in_the_middle_counts_the_whole_turn(home, user, model):
    home.configure(budget={"turn": 2.2})
    prompt = loop(model, 4)
    paused = model.when(prompt, tool=("read", {"path": "missing.txt"}), prompt_tokens=100_000, held=True)
    last = model.when(prompt, held=True)
    run_id = await user.send(prompt)
    await eventually(paused.asked.is_set)
    async with watching(home) as hear:
        paused.release()
        assert "$2.50 in 5 model calls" in await hear("runaway")
        last.release()
    assert await user.finish(run_id) == "ok"


@pytest.mark.on(NEW)
async def test_the_companions_owner_is_told_and_a_waiting_message_is_kept(lab, user, model):
    home = Home(lab.home / "keeper", lab.url, lab.token)
    home.configure(budget={"turn": 3.2, "stop": True})
    home.config_path.with_name("service.env").write_text(f"OPENCLAW_GATEWAY_TOKEN='{lab.token}'\n")
    assert (await home.run("companion", "install", "--yes")).status == 0
    prompt, heard = loop(model, 6), lambda: "\n".join(lab.telegram.texts_in(OWNER))
    last = model.when(prompt, tool=("exec", {"command": "sleep 5"}), prompt_tokens=100_000, held=True)
    async with watching(home):
        lab.telegram.write(OWNER, prompt)
        await eventually(last.asked.is_set)
        reading = model.when(waiting := unique("are-you-there"), held=True)
        lab.telegram.write(OWNER, waiting)
        await asyncio.sleep(3)  # for the Gateway to take it in
        last.release()
        await eventually(lambda: "The keeper stopped a turn" in heard())
        await eventually(lambda: "The quota of lab Max 5h is 85% used" in heard())

    reading.release()
    assert "It repeated one call" in heard()
    assert "A message had just joined that turn" in heard()
    lab.telegram.write(OWNER, probe := unique("go-on"))
    await eventually(lambda: model.requests_for(probe))
    assert waiting in model.context_for(probe)
    lab.telegram.write(OWNER, "/keeper context")
    await eventually(lambda: "Neither frees" in heard())
    lab.telegram.write(OWNER, "/keeper")
    await eventually(lambda: "lab Max Week: 30% used" in heard())


async def test_a_turn_that_passes_the_limit_with_its_last_call_is_told_of(home, user):
    home.configure(budget={"turn": 1.2, "stop": True})
    async with watching(home) as hear:
        assert await user.say(unique("dear"), prompt_tokens=600_000) == "ok"
        assert "has ended, and has cost $3.00 in 1 model call" in await hear("runaway")


@pytest.mark.on("demo")
async def test_stop_needs_a_limit(home):
    home.configure(budget={"stop": True})
    finished = await home.run("status")
    assert (finished.status, "budget.stop needs a limit" in finished.stderr) == (2, True)
