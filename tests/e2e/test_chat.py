"""Every answer to /keeper, asked for as the companion asks. test_companion.py has the plugin on a real Gateway."""

import json
import re
import time

import pytest

from keeper_core.actions import rollovers
from keeper_core.actions.choices import NOW_DUE
from keeper_core.config.schema import OverridesFile
from keeper_core.transcript.markers import NOTE_OPENING
from keeper_core.transcript.messages import Message
from keeper_tui.chat import answers
from tests.lab.relay import CUTOVERS
from tests.lab.scene import Scene
from tests.lab.user import unique
from tests.lab.webhook import webhook_for

TELEGRAM = {"channel": "telegram", "to": "telegram:11"}


@pytest.fixture(autouse=True)
def no_pause_before_a_follow_up(monkeypatch):
    monkeypatch.setattr(rollovers, "_IDLE_PAUSE", 0.01)


async def answer_to(home, **question):
    finished = await home.run("companion", "answer", piped=json.dumps(question).encode())
    assert finished.status == 0, finished.stderr
    return finished.json


@pytest.fixture
def keeper_says(lab, home, user):
    """Send /keeper with these words, and return all that the chat then hears."""

    async def keeper_says(words, *, key=user.key, route=TELEGRAM):
        question = {"sessionKey": key, "words": words, "route": route}
        delivered = len(lab.demo.deliveries)
        answer = await answer_to(home, kind="command", **question)
        if answer["followUp"]:
            await answer_to(home, kind="follow-up", **question)
        later = [sent["message"] for sent in lab.demo.deliveries[delivered:] if sent["to"] == route.get("to")]
        return "\n".join([answer["text"], *later])

    return keeper_says


@pytest.mark.parametrize("words", ["", "status", " STATUS "])
async def test_the_status_gives_size_cost_and_what_comes_next(home, user, keeper_says, words):
    await user.say("hello", prompt_tokens=117_500)
    assert (await keeper_says(words)).splitlines() == [
        "▰▰▰▰▰▱▱▱▱▱ 50%",
        f"{user.name}: 117,500 of 235,000 tokens",
        "Today: $0.59",
        "Next: not managed",
    ]


async def test_the_status_says_when_no_keeper_watches_a_managed_session(home, user, keeper_says):
    Scene(home, user)
    await user.say("hello", prompt_tokens=117_500)
    assert (await keeper_says("")).endswith(
        "Next: rolls over in 118k tokens\nNo keeper is running, so nothing happens by itself."
    )
    await home.run("--run-once")
    assert (await keeper_says("")).endswith("Next: rolls over in 118k tokens")


@pytest.mark.parametrize("words", ["help", "what", "rollover now", "spend all"])
async def test_other_words_get_the_help_and_do_nothing(scene, relay, keeper_says, words):
    assert await keeper_says(words) == answers.HELP
    assert relay.cutovers == []


async def test_a_rollover_and_its_undo_are_reported_in_the_chat(scene, keeper_says):
    assert (await keeper_says("rollover")).splitlines() == [
        "Rolling over. I will tell you here when it is done.",
        "keeper-tui: Rolled over from 240,000 tokens. It is all archived, and the agent has its note. "
        "/keeper undo brings it back.",
    ]
    assert len(await scene.notes()) == 1

    assert "\nkeeper-tui: Undone. The conversation is back" in await keeper_says("undo")
    await scene.assert_untouched()


async def test_a_compaction_says_what_it_needs(scene, keeper_says):
    assert "companion install --compaction" in await keeper_says("compact")


async def test_a_reset_offers_no_undo_and_an_undo_says_why_not(scene, keeper_says):
    scene.configure(cutover="reset")
    assert (await keeper_says("rollover")).endswith("the agent has its note.")
    assert "as after a reset" in await keeper_says("undo")
    assert NOTE_OPENING in await scene.user.next_context()


async def test_the_web_chat_gets_its_report_in_the_history(scene, keeper_says):
    assert "Rolled over from" not in await keeper_says("rollover", route={"channel": "webchat"})
    assert (await scene.user.messages())[-1].text.startswith("keeper-tui: Rolled over from 240,000 tokens.")


async def test_a_rollover_of_a_working_session_is_reported_as_deferred(scene, keeper_says, monkeypatch):
    monkeypatch.setattr(rollovers, "_IDLE_TRIES", 2)
    reply, run = await scene.user.begin_turn(unique("work"))
    assert re.search("The rollover has not begun: .*a turn is running", await keeper_says("rollover"))
    reply.release()
    assert await scene.user.finish(run) == "ok"
    await scene.assert_untouched()


async def test_a_pin_is_quoted_as_typed_in_the_next_note(scene, keeper_says):
    pin = "--remove 1 $(touch x); `id`"
    assert (await keeper_says(f"pin {pin}")).startswith("Pinned.")
    assert pin in (await scene.roll()).note.text


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("pin " + "x" * 4_001, "up to 4,000"),
        ("snooze soon", "no duration"),
        ("unpin 1", "not the number of a pin"),
        ("unpin", "not the number of a pin"),
        *(
            (f"budget {typed}", "no budget")
            for typed in ("lots", "-5", "5,50", "1.000", "5 euros", "weekly 5", "1e99")
        ),
    ],
    ids=lambda words: words[:20],
)
async def test_bad_input_is_answered_with_its_cause_and_saves_nothing(scene, keeper_says, words, complaint):
    assert complaint in await keeper_says(words)
    assert scene.home.config.overrides == OverridesFile()


@pytest.mark.parametrize(("words", "hours"), [("snooze", 4), ("SNOOZE 2h", 2)])
async def test_a_snooze_puts_the_rollover_off_until_it_is_ended(scene, keeper_says, words, hours):
    assert (await keeper_says(words)).startswith("No automatic rollover until ")
    async with scene.keeper() as keeper:
        until = keeper.config.rules_for(scene.key).snoozed_until
    assert until - time.time() == pytest.approx(hours * 3_600, abs=600)
    assert (await scene.run_once())["state"] == "snoozed"

    assert await keeper_says("snooze off") == f"No longer snoozed. {NOW_DUE}"
    assert (await scene.run_once())["action"] == "rollover"


@pytest.mark.gateway("own")
async def test_spend_tells_the_owner_of_all_sessions_and_a_group_of_its_own(home, user, keeper_says):
    group = user.in_session("agent:main:telegram:group:-100")
    await user.say("hello", prompt_tokens=200_000)
    await group.say("hello", prompt_tokens=100_000)
    home.configure(budget={"monthly": 10})

    own, everything, dearest, second, budget = (await keeper_says("spend")).splitlines()

    assert own == "This chat: $1.00 today, $1.00 in 7 days"
    assert everything == "All: $1.50 today, $1.50 in 7 days"
    assert (dearest, second[-5:]) == (f"• {user.name}: $1.00", "$0.50")
    assert budget.startswith("The monthly budget: $1.50 of $10")
    assert await keeper_says("spend", key=group.key) == "This chat: $0.50 today, $0.50 in 7 days"


async def test_recall_answers_from_the_asking_session_alone(scene, home):
    await scene.user.say("The locker is number 3107")
    await scene.roll()
    own = await answer_to(home, kind="recall", sessionKey=scene.key, words="locker")
    other = await answer_to(home, kind="recall", sessionKey="agent:main:other", words="locker")
    assert ("3107" in own["text"], "3107" in other["text"]) == (True, False)


async def test_a_failure_is_an_answer_too(home, keeper_says):
    assert "no session" in await keeper_says("rollover")
    assert "did not understand the companion" in (await answer_to(home, words="no kind"))["text"]


async def test_an_undo_that_would_lose_turns_asks_first_and_its_pause_can_be_ended(scene, keeper_says):
    await scene.roll()
    for _ in range(3):
        await scene.user.say(unique("more"))

    assert (
        await keeper_says("undo")
        == "The agent would forget the 3 turns since the rollover. To go ahead: /keeper undo yes"
    )
    assert len(await scene.notes()) == 1
    assert "until you send: /keeper snooze off" in await keeper_says("undo YES")
    assert (await scene.run_once())["state"] == "held"

    assert await keeper_says("snooze off") == f"The keeper may roll this conversation over again. {NOW_DUE}"
    assert (await scene.run_once())["action"] == "rollover"


async def test_a_rollover_from_the_chat_is_posted_to_the_webhook_once(scene, keeper_says):
    with webhook_for(scene.home) as posts:
        await keeper_says("rollover")
        await scene.run_once()
    assert [(post["event"], post["key"]) for post in posts] == [("rollover", scene.key)]


async def test_a_follow_up_that_fails_before_it_starts_tells_the_chat(lab, home, user):
    await answer_to(home, kind="follow-up", sessionKey=user.key, words="rollover", route=TELEGRAM)
    told = lab.demo.deliveries[-1]["message"]
    assert re.match(f"keeper-tui: The rollover has stopped: .*no session.*{user.key}", told)


async def test_pins_are_listed_and_removed(scene, keeper_says):
    assert (await keeper_says("pins")).startswith("Nothing is pinned.")
    await keeper_says("pin Never deploy\non a Friday.")
    await keeper_says("pin Answer in French.")
    assert (await keeper_says("pin")).splitlines()[1:3] == [
        "1. Never deploy on a Friday.",
        "2. Answer in French.",
    ]

    assert "\n1 pin:\n1. Answer in French.\n" in await keeper_says("unpin 1")

    note = (await scene.roll()).note.text
    assert ("Friday" in note, "French" in note) == (False, True)


@pytest.mark.parametrize(
    ("words", "limits"),
    [
        ("5", (5, 40)),
        ("Daily $12.50", (12.5, 40)),
        ("3 dollars a day", (3, 40)),
        ("monthly 1,000", (2, 1_000)),
        ("100/month", (2, 100)),
        ("off", (None, 40)),
        ("monthly off", (2, None)),
        ("2M tokens", (2, 40)),
    ],
)
async def test_a_budget_from_the_chat_replaces_one_limit_of_the_config(scene, keeper_says, words, limits):
    scene.configure({"budget": {"daily": 2, "monthly": 40}})
    await keeper_says(f"budget {words}")
    budget = scene.home.config.budget
    assert (budget.daily, budget.monthly, budget.unit) == (*limits, "USD")


@pytest.mark.gateway("own")
async def test_a_budget_from_the_chat_alerts_and_lapses_beside_one_in_another_unit(home, user, keeper_says):
    await user.say("hello", prompt_tokens=200_000)
    assert (await keeper_says("budget")).startswith("No daily or monthly budget is set.")

    assert (await keeper_says("budget monthly 100k tokens")).startswith(
        "The monthly budget is set.\nThe monthly budget: 200"
    )
    assert "The monthly budget is used up" in (await home.run("--run-once")).stderr

    home.configure(budget={"daily": 50})
    assert (await keeper_says("budget")).startswith("The daily budget: $1.00 of $50.00 (2%)\nYou are told")


async def test_the_status_says_when_the_last_rollover_was(scene, keeper_says):
    assert "Last:" not in await keeper_says("")
    await scene.roll()
    assert re.search(r"^Last: rolled over \d+[sm] ago$", await keeper_says(""), re.M)
    await scene.user.clear()
    assert "Last: started afresh" in await keeper_says("")
    assert not re.search("generation|jsonl", await keeper_says("undo"))


async def test_the_chat_is_spared_paths_message_numbers_and_shorthand(lab, scene, keeper_says, monkeypatch):
    monkeypatch.setattr(Message, "lacks_media", True)
    lab.demo.apply(lambda world: setattr(world.sessions[scene.key], "tokens_fresh", False))
    heard = [await keeper_says(""), await keeper_says("rollover")]
    assert scene.archives()[0].manifest.outline.withheld
    scene.configure(pinned="Be brief.")
    heard.append(await keeper_says("unpin 1"))

    assert "about 240,000" in heard[0]
    assert heard[1].endswith("/keeper undo brings it back.")
    assert heard[-1].endswith("Remove it on the keeper's machine.")
    assert re.findall(r"stale|unwatched|#\d|\w/\w", "\n".join(heard)) == []


async def test_a_rollover_that_is_asked_for_twice_happens_once(scene, keeper_says, monkeypatch):
    async def the_other_is_quicker(keeper, key):
        await rollovers.roll_over(keeper, key)

    monkeypatch.setattr(answers, "until_idle", the_other_is_quicker)
    assert (await keeper_says("rollover")).endswith("That has just been done.")
    assert len(scene.archives("rollover")) == 1


async def test_a_turn_that_slips_in_before_the_rollover_only_delays_it(scene, relay, keeper_says):
    relay.trap(*CUTOVERS, answer={"ok": False, "error": {"message": "the session is working"}})
    assert "Rolled over from" in await keeper_says("rollover")
