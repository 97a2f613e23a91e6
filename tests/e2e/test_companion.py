"""The companion on a stock Gateway with a Telegram bot."""

import json

import pytest

from keeper_core import Keeper
from keeper_core.gateway.companion import ask_companion, hold_messages
from keeper_core.setup import companion
from keeper_core.setup.changes import propose
from keeper_core.transcript.markers import COMPANION_TOOL, NOTE_OPENING
from tests.lab.home import Home
from tests.lab.install import NEW, OLD
from tests.lab.lived_in import GROUP, OWNER
from tests.lab.model import newest_input
from tests.lab.relay import CUTOVERS, Relay
from tests.lab.scene import Scene
from tests.lab.user import eventually, unique

pytestmark = [pytest.mark.on(NEW), pytest.mark.gateway("companion")]
STRANGER = 22


@pytest.fixture
async def home(lab):
    """One keeper for all these tests, as the companion belongs to one."""
    home = Home(lab.home / "keeper", lab.url, lab.token)
    home.config_path.with_name("service.env").write_text(f"OPENCLAW_GATEWAY_TOKEN='{lab.token}'\n")
    finished = await home.run("companion", "install", "--yes")
    assert finished.status == 0, finished.stderr
    return home


@pytest.fixture
def owner(user):
    return user.in_session(f"agent:main:telegram:direct:{OWNER['id']}")


@pytest.fixture
def chat(lab):
    async def chat(text, replies=1, *, place=OWNER["id"]):
        heard = len(lab.telegram.texts_in(place))
        lab.telegram.post(OWNER, text) if place == GROUP else lab.telegram.write(place, text)
        await eventually(lambda: len(lab.telegram.texts_in(place)) >= heard + replies)
        return "\n".join(lab.telegram.texts_in(place)[heard:])

    return chat


@pytest.mark.essential(NEW)
async def test_the_owner_sees_pins_rolls_over_and_undoes_with_no_model_call_but_the_note(
    home, owner, chat, model
):
    model.when(opening := unique("opening"), prompt_tokens=117_500)
    await chat(opening)
    await owner.until_idle()

    asked = len(model.requests_for(opening))

    assert (await chat("/keeper")).startswith("▰▰▰▰▰▱▱▱▱▱ 50%\nOwner: 117,500 of 235,000 tokens\nToday: $")
    assert "Pinned." in await chat(f"/keeper pin {(pin := '--remove 1 $(touch x); `id`')}")
    assert "No automatic rollover until" in await chat("/keeper SNOOZE 2h")
    assert "/keeper undo" in await chat("/keeper what")
    assert "Rolled over from 117,500 tokens" in await chat("/keeper rollover", 2)
    [note] = [message.text for message in await owner.messages() if message.is_user]
    assert (pin in note, f"call {COMPANION_TOOL} with" in note) == (True, True)
    assert "Undone." in await chat("/keeper undo", 2)
    assert len(model.requests_for(opening)) == asked + 1, "only the note, which quotes it"
    assert NOTE_OPENING not in await owner.next_context()


async def test_a_stranger_is_refused_and_a_group_hears_of_no_other_session(home, user, chat):
    await user.say("hello", prompt_tokens=900_000)
    await chat("Hello, team.", place=GROUP)
    assert "requires authorization" in await chat("/keeper spend", place=STRANGER)
    assert (await chat("/keeper spend", place=GROUP)).count("\n") == 0
    assert user.name in await chat("/keeper spend")


async def test_a_rollover_from_the_web_chat_reports_there(home, user):
    await user.say("hello")
    await user.send("/keeper rollover")

    async def is_reported():
        return any("Rolled over from" in message.text for message in await user.messages())

    await eventually(is_reported)


@pytest.mark.parametrize("mode", ["lab/small", "lab/coder"], ids=["Tool Search", "Code Mode"])
async def test_the_agent_recalls_its_own_past_masked_and_up_to_the_last_clearing(home, user, mode):
    async def recalled(who):
        await who.say(prompt := unique("remind-me"), tool=(COMPANION_TOOL, {"question": "locker"}))
        first, *_, last = who.model.requests_for(prompt)
        assert COMPANION_TOOL in [tool["function"]["name"] for tool in first["tools"]]
        return newest_input(last)

    await user.say("The locker is number 3107, and the wifi password is Swordfish99x")
    await Scene(home, user).roll()
    await user.choose(model=mode)

    found = await recalled(user)
    assert ("3107" in found, "Swordfish99x" in found) == (True, False)
    assert "3107" not in await recalled(user.in_session(unique("agent:main:other")))
    await user.clear()
    assert "3107" not in await recalled(user)


@pytest.mark.parametrize("cutover", ["rewind", "reset"])
@pytest.mark.essential(NEW)
async def test_messages_wait_for_the_note_and_are_answered_in_order(lab, home, user, model, cutover):
    async def speak():
        for text in texts:
            await user.send(text)
        await eventually(is_holding)

    async def is_holding():
        return await hold_messages(user.gateway, user.key, "keeper-handover")

    async def answered():
        return [message.text for message in await user.messages() if message.text in texts] == texts

    texts = [unique("first"), unique("second")]
    async with Relay(lab.url) as relay:
        home.url, scene = relay.url, Scene(home, user)
        await scene.fill()
        scene.configure(cutover=cutover)
        relay.trap(*CUTOVERS, after=speak)
        outcome = await scene.roll()

    await eventually(answered)
    await eventually(lambda: model.requests_for(texts[-1]))
    assert (outcome.action, outcome.warnings) == ("rollover", ())
    assert [model.context_for(text).count(NOTE_OPENING) for text in texts] == [1, 1]


async def test_a_hold_is_for_one_session_and_ends_when_its_keeper_has_died(home, user, model):
    await hold_messages(user.gateway, user.key, "keeper-handover")
    run = await user.send(held := unique("held"))
    await user.in_session(unique("agent:main:other")).say("hello")
    assert await user.finish(run) == "ok"
    assert model.requests_for(held)


async def test_the_companion_tells_a_clearing_from_a_reset_by_rule(lab, home, user):
    await user.say("hello")
    await user.reset()
    assert (await ask_companion(user.gateway, user.key)).ending.reason == "reset"


async def test_a_budget_alert_goes_to_the_owners_chat(lab, home, owner, chat):
    await chat(unique("hello"))
    home.configure(budget={"monthly": 0.01, "chat": owner.key})
    await home.run("--run-once")
    await eventually(lambda: "The monthly budget is used up" in lab.telegram.texts_in(OWNER["id"])[-1])


async def test_a_broken_keeper_never_takes_the_gateway_down(lab, home, chat, tmp_path, monkeypatch):
    program = tmp_path / "keeper"
    monkeypatch.setattr(companion, "keeper_command", lambda *_: [str(program)])
    monkeypatch.setattr(companion, "ANSWER_MS", 2_000)
    async with Keeper(home.config) as keeper:
        await (await propose(keeper, companion.installation(keeper))).apply(keeper)

        async def is_loaded():
            return await companion.state_of(keeper) is companion.Condition.CURRENT

        await eventually(is_loaded)

    for script in (None, "exec sleep 600", "kill -SEGV $$", "head -c 3000000 /dev/zero", "echo null"):
        if script:
            program.write_text(f"#!/bin/sh\n{script}\n")
            program.chmod(0o700)
        assert "keeper-tui did not answer" in await chat("/keeper rollover"), script
    assert lab.is_ready()


async def test_a_stale_one_is_noticed_and_replaced_and_uninstalling_leaves_the_config_as_it_was(
    lab, home, user
):
    home.env["SSL_CERT_FILE"] = "/etc/ssl/another.pem"  # as if the keeper had moved
    checks = (await home.run("doctor", "--json")).json["checks"]
    assert [check["status"] for check in checks if check["check"] == "companion"] == ["warning"]
    assert (await home.run("companion", "status")).status == 1
    assert (await home.run("companion", "install", "--yes", "--json")).json["state"] == "current"
    assert len(list(home.config.state_dir.glob("companion/*/*"))) == 1

    assert (await home.run("companion", "uninstall", "--yes", "--json")).json["state"] == "absent"

    assert "plugins" not in json.loads((lab.home / ".openclaw/openclaw.json").read_text())
    assert not list(home.config.state_dir.glob("companion/*/*"))


@pytest.mark.on(OLD)
@pytest.mark.gateway("plain")
async def test_an_old_gateway_is_refused_with_the_reason(lab, tmp_path):
    finished = await Home(tmp_path, lab.url, lab.token).run("companion", "install", "--yes")
    assert (finished.status, "needs OpenClaw 2026.9.6" in finished.stderr) == (1, True)
