"""Who hears of a budget alert: the webhook and the owner's chat, once each, whatever happens to the other."""

import asyncio

import pytest

from tests.lab.user import eventually
from tests.lab.webhook import webhook_for

pytestmark = pytest.mark.gateway("own")

ALERT = "keeper-tui: The monthly budget is used up"


@pytest.fixture
async def owner(lab, user):
    """The owner's Telegram chat, labelled Home, which has cost $1."""
    chat = user.in_session("agent:main:telegram:direct:11")
    await chat.say("hello", prompt_tokens=200_000)
    fields = {"label": "Home", "deliveryContext": {"channel": "telegram", "to": "11"}}
    lab.demo.apply(lambda world: world.existing(chat.key).fields.update(fields))
    return chat


def alerts_in_chat(lab):
    return [sent["to"] for sent in lab.demo.deliveries if sent["message"].startswith(ALERT)]


async def test_the_chat_can_be_named_by_its_label(lab, home, owner):
    home.configure(budget={"monthly": 0.5, "chat": "home"})
    for _ in range(2):
        await home.run("--run-once")
    assert alerts_in_chat(lab) == ["11"]


async def test_a_typo_keeps_the_alert_for_the_chat_and_from_nobody_else(lab, home, owner):
    home.configure(budget={"monthly": 0.5, "chat": "agent:main:telegram:direct:111"})
    with webhook_for(home) as posts:
        finished = await home.run("--run-once")
        assert (finished.status, len(posts), alerts_in_chat(lab)) == (0, 1, [])
        assert "did not reach the chat" in finished.stderr
        findings = (await home.run("doctor", "--json")).json["checks"]
        (finding,) = (finding for finding in findings if finding["check"] == "budget")
        assert "direct:111" in finding["detail"]

        home.configure(budget={"monthly": 0.5, "chat": owner.key})
        await home.run("--run-once")

    assert (len(posts), alerts_in_chat(lab)) == (1, ["11"])


async def test_two_watchers_outlast_a_typo_and_tell_each_recipient_once(lab, home, owner):
    home.configure(budget={"monthly": 0.5, "chat": "nowhere"})
    with webhook_for(home) as posts:
        watchers = [await home.start("--watch") for _ in range(2)]
        try:
            await eventually(lambda: posts)
            home.configure(budget={"monthly": 0.5, "chat": "Home"})
            await home.run("--run-once")
            await eventually(lambda: alerts_in_chat(lab))
            assert [watcher.returncode for watcher in watchers] == [None, None]
        finally:
            for watcher in watchers:
                watcher.terminate()
            await asyncio.gather(*(watcher.communicate() for watcher in watchers))

    assert ([post["event"] for post in posts], alerts_in_chat(lab)) == (["budget"], ["11"])


async def test_a_webhook_that_is_set_wrongly_keeps_the_alert_from_nobody_else(lab, home, owner):
    home.configure(budget={"monthly": 0.5, "chat": "Home"})
    home.env["KEEPER_TUI_WEBHOOK_URL"] = "no-scheme/hook"
    assert "must start with https://" in (await home.run("--run-once")).stderr
    assert alerts_in_chat(lab) == ["11"]

    with webhook_for(home) as posts:
        await home.run("--run-once")
    assert ([post["event"] for post in posts], alerts_in_chat(lab)) == (["budget"], ["11"])


async def test_with_the_companion_and_no_known_owner_only_a_web_chat_is_told(lab, home, user):
    await user.say("hello", prompt_tokens=200_000)
    others = [user.in_session(f"agent:main:telegram:{name}") for name in ("group:-100", "direct:999")]
    for other in others:
        await other.say("hello")
    lab.demo.apply(lambda world: world.config.update(plugins={"entries": {"keeper-tui": {"enabled": True}}}))
    home.configure(budget={"monthly": 0.5})

    await home.run("--run-once")

    newest = [(await one.messages())[-1].text.startswith(ALERT) for one in (user, *others)]
    assert (newest, lab.demo.deliveries) == ([True, False, False], [])
