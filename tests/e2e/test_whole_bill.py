"""The bill of a whole Gateway against the scripted model's own record, and budgets."""

import shutil

import pytest

from tests.lab.demo import LabDemo
from tests.lab.install import NEW
from tests.lab.model import AnthropicMessages, Completions, ModelServer
from tests.lab.openclaw import RealGateway, merged, on_anthropic
from tests.lab.scene import Scene
from tests.lab.user import eventually, unique
from tests.lab.webhook import webhook_for

pytestmark = pytest.mark.gateway("own")


@pytest.fixture
def api():
    return Completions


@pytest.fixture
def model(api):
    """One of its own, whose record is that of one Gateway."""
    server = ModelServer(api)
    yield server
    server.stop()


@pytest.fixture
def lab(request, api, model, tmp_path):
    config = {"agents": {"defaults": {"heartbeat": {"isolatedSession": True}}}}
    if api is AnthropicMessages:
        config = merged(config, on_anthropic(model))
    folder = tmp_path / "gateway"
    gateway = (
        LabDemo(folder, model)
        if request.param == "demo"
        else RealGateway(request.param, folder, model, config)
    )
    yield gateway.start()
    gateway.stop()


async def run_job(user, job, word):
    asked = len(user.model.requests_for(word))
    await user.call("cron.run", id=job["id"], mode="force")
    await eventually(lambda: len(user.model.requests_for(word)) > asked)

    async def has_ended():
        return all("runningAtMs" not in each["state"] for each in (await user.call("cron.list"))["jobs"])

    await eventually(has_ended)


@pytest.mark.on(NEW)
@pytest.mark.parametrize("api", [Completions, AnthropicMessages])
async def test_a_day_with_jobs_heartbeats_subagents_a_fork_clearings_and_an_undo_is_billed_to_the_cent(
    home, user, model
):
    await user.in_session("agent:main:main").say("Good morning.")
    await user.say("one", prompt_tokens=30_000)
    await home.run("spend")
    for number in range(2):
        await user.clear()
        await user.say(f"after /new {number}", prompt_tokens=20_000)
    job = await user.call(
        "cron.add",
        name="Count the stock",
        schedule={"kind": "every", "everyMs": 86_400_000},
        sessionTarget="isolated",
        wakeMode="now",
        payload={"kind": "agentTurn", "message": "count-the-stock"},
        delivery={"mode": "none"},
    )
    beat = next(
        each for each in (await user.call("cron.list"))["jobs"] if each["payload"]["kind"] == "heartbeat"
    )
    for _ in range(3):
        await run_job(user, job, "count-the-stock")
        await run_job(user, beat, "heartbeat")
    for context in ("isolated", "fork"):
        await user.say(
            unique("delegate"), tool=("sessions_spawn", {"task": unique("task"), "context": context})
        )
        await eventually(lambda: is_at_rest(user))
    scene = Scene(home, user)
    for _ in range(2):
        await user.say(unique("more"), prompt_tokens=90_000, cached_tokens=20_000)
        await eventually(lambda: is_rolled_over(scene))
    assert (await home.run("undo", user.key)).status == 0
    await user.say("last")

    async def is_billed_to_the_cent():
        report.update((await home.run("spend", "--json")).json)
        return report["totals"][0]["cost"] == pytest.approx(sum(model.bill_for("")), abs=0.005)

    report = {}
    await eventually(is_billed_to_the_cent, 60)
    by_name = {session["name"]: session for session in report["sessions"]}
    assert (by_name["Job: Count the stock"]["requests"], by_name["Heartbeats of main"]["requests"]) == (3, 3)
    assert [session["parent"] for session in report["sessions"] if "subagent" in session["key"]] == [
        user.key
    ] * 2
    assert report["totals"][0]["unattributed_cost"] == 0

    shutil.rmtree(home.config.state_dir / "gateways")
    [afresh] = (await home.run("spend", "--json")).json["totals"]
    assert afresh["cost"] == pytest.approx(sum(model.bill_for("")), abs=0.005)


async def is_at_rest(user):
    return not await user.gateway.tasks(user.key) and not any(
        row.running for row in await user.gateway.sessions()
    )


async def is_rolled_over(scene):
    """A subagent's report may still be on its way."""
    return (await scene.roll()).action == "rollover"


async def test_each_view_adds_up_to_the_total(home, user):
    await user.say("one", prompt_tokens=100_000)
    await user.say("[OpenClaw heartbeat poll]", "HEARTBEAT_OK", prompt_tokens=100_000)
    for view, rows in {"day": 1, "week": 1, "month": 1, "agent": 1, "model": 1, "cause": 2}.items():
        [total] = (await home.run("spend", "--by", view, "--json")).json["totals"]
        assert sum(group["cost"] for group in total["groups"]) == pytest.approx(1.0006)
        assert len(total["groups"]) in (rows, rows + (view in ("day", "week", "month")))  # at midnight
    assert "heartbeats" in (await home.run("spend", "--by", "cause")).stdout


async def test_a_budget_alerts_once_at_each_level_through_restarts_and_a_429(home, user):
    home.configure(budget={"monthly": 1, "agents": {"other": {"monthly": 1}}})
    with webhook_for(home, refusals=[0.1, 3_600]) as posts:
        await user.say("one", prompt_tokens=170_000)
        assert "will be sent again" in (await home.run("--run-once")).stderr
        assert posts == []
        await home.run("--run-once")
        await user.say("two", prompt_tokens=50_000)
        for _ in range(2):
            await home.run("--run-once")

    assert [post["content"] for post in posts] == [
        f"keeper-tui: The monthly budget is 80% used: $0.85 of $1.00 (85%). {user.name} spent the most.",
        f"keeper-tui: The monthly budget is used up: $1.10 of $1.00 (110%). {user.name} spent the most.",
    ]
    assert "alert: The monthly budget is used up" in (await home.run("status")).stderr
