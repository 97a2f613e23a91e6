"""A rollover takes nothing from the agent but old context, and the keeper tells nobody but the owner."""

import difflib
import json
import re

import pytest

from keeper_core import Keeper
from keeper_core.gateway.system_events import events_of_main_sessions
from keeper_core.note.quotes import Heading
from keeper_core.setup.changes import Change, propose, propose_taking_back
from keeper_core.transcript.markers import COMPANION_TOOL, NOTE_OPENING
from tests.lab.home import Home
from tests.lab.install import NEW, OLD
from tests.lab.model import newest_input, text_of
from tests.lab.personal import FRIEND, ME, PIXEL
from tests.lab.relay import CUTOVERS, Relay
from tests.lab.scene import Scene
from tests.lab.user import eventually, unique

pytestmark = [pytest.mark.on(NEW), pytest.mark.gateway("personal")]


@pytest.fixture
async def main(user):
    """The main session, with no event waiting for it."""
    main = user.in_session("agent:main:main")
    await main.reset()
    return main


@pytest.fixture
def chat(lab, main):
    async def chat(text, sender=ME, **how):
        """Write on Telegram, and return the last request that the model got for it."""
        if how:
            main.model.when(text, **how)
        await lab.telegram.ask(sender, text)
        await main.until_idle()
        return main.model.requests_for(text)[-1]

    return chat


@pytest.fixture
async def companion(lab, home):
    home.config_path.with_name("service.env").write_text(f"OPENCLAW_GATEWAY_TOKEN='{lab.token}'\n")
    assert (await home.run("companion", "install", "--yes")).status == 0
    yield
    assert (await home.run("companion", "uninstall", "--yes")).status == 0


async def remind(user):
    """Leave an event for the next heartbeat or message."""
    await user.call("wake", mode="next-heartbeat", text=(reminder := unique("water-the-plants")))
    return reminder


def turns_told(model, words):
    return [request for request in model.requests if words in newest_input(request)]


@pytest.mark.on("demo", NEW, OLD)
@pytest.mark.parametrize("cutover", ["auto", "reset"])
@pytest.mark.essential(NEW)
async def test_a_pending_reminder_puts_the_rollover_off_until_the_agent_has_it(home, main, model, cutover):
    scene = Scene(home, main)
    await scene.fill()
    scene.configure(cutover=cutover)
    reminder = await remind(main)

    put_off = await scene.roll()
    await main.say(unique("hello"))

    assert (put_off.action, "such as a reminder" in put_off.reason) == ("deferred", True)
    assert (await scene.roll()).action == "rollover"
    await scene.assert_rolled_over_once()
    assert len(turns_told(model, reminder)) == 1


@pytest.mark.on("demo", NEW)
async def test_a_reminder_that_falls_due_during_the_cutover_is_left_to_the_next_turn(lab, home, main, model):
    async def fall_due():
        reminders.append(await remind(main))

    reminders = []
    async with Relay(lab.url) as relay:
        home.url = relay.url
        scene = Scene(home, main)
        await scene.fill()
        relay.trap(*CUTOVERS, after=fall_due)
        assert (await scene.roll()).action == "rollover"

    await main.next_context()
    (told,) = turns_told(model, reminders[0])
    assert NOTE_OPENING not in newest_input(told)


@pytest.mark.on("demo")
@pytest.mark.gateway("own")
async def test_another_agents_event_puts_a_rollover_off_for_one_turn_at_most(lab, home, main):
    lab.demo.apply(lambda world: world.agents.update(ops="lab/small"))
    scene = Scene(home, main)
    await scene.fill()
    await main.call("wake", mode="next-heartbeat", text="for ops", sessionKey="agent:ops:main")

    assert (await scene.roll()).action == "deferred"
    await main.say(unique("hello"))
    assert (await scene.roll()).action == "rollover"
    assert await events_of_main_sessions(main.gateway) == ("for ops",)


async def test_no_image_is_uploaded_again_and_the_agent_can_still_find_it(lab, home, user, model):
    photo = lab.home / ".openclaw/workspace/photo.png"
    await user.say("hello")
    photo.write_bytes(PIXEL)
    await user.say(shown := f"{unique('look')} at {photo}")
    assert "image_url" in json.dumps(model.requests_for(shown)[-1]["messages"])

    await Scene(home, user).roll()

    assert str(photo) in await user.next_context()
    assert "image_url" not in json.dumps(model.requests_for(user._probe)[-1]["messages"])


@pytest.mark.parametrize("cutover", ["rewind", "reset"])
async def test_the_next_turn_and_heartbeat_differ_only_by_the_note(home, main, chat, model, cutover):
    async def heartbeat():
        model.when(word := unique("beat"), text="HEARTBEAT_OK")
        await main.call("wake", mode="now", text=word)
        await eventually(lambda: model.requests_for(word))
        await main.until_idle()
        return model.requests_for(word)[0]

    def frame(request):
        """All but the conversation, without the ids and times that differ in every turn."""
        settings = {name: value for name, value in request.items() if name != "messages"}
        text = "\n".join(
            [json.dumps(settings, indent=0), text_of(request["messages"][0]), newest_input(request)]
        )
        text = re.sub(
            r"(\n|\\n)#(session|\d).*", "", text
        )  # the chat's recent messages, which the note replaces
        return re.sub(r"[0-9a-f-]{10,}|\d+", "", text).splitlines()

    await chat(unique("hello"))
    before = [await chat(unique("go-on")), await heartbeat()]
    scene = Scene(home, main)
    scene.configure(cutover=cutover)
    assert (await scene.roll()).action == "rollover"
    after = [await chat(unique("go-on")), await heartbeat()]

    for without, with_it in zip(before, after, strict=True):
        changed = [line for line in difflib.ndiff(frame(without), frame(with_it)) if line[0] in "+-"]
        assert changed == []
    repeated = newest_input(after[0])
    assert NOTE_OPENING in repeated
    assert not re.search("one line|no tools|carry out nothing", repeated, re.I)


async def test_the_only_person_who_may_write_is_the_owner(lab, home, main, chat, companion):
    await chat("My locker is number 3107")
    note = (await Scene(home, main).roll()).note.text
    asked = await chat(unique("remind-me"), tool=(COMPANION_TOOL, {"question": "locker"}))

    assert ("owner, named Owner]" in note, "not the owner" in note) == (True, False)
    assert re.search(r"owner, named Owner; [^\n]*3107", text_of(asked["messages"][-1]) + newest_input(asked))


async def test_once_named_the_only_person_gets_keeper_and_their_earlier_words_stay_the_owners(
    lab, home, main, chat, companion
):
    await chat("Always answer in French.")
    assert "names no owner" in (await home.run("companion", "status")).stderr

    assert (await home.run("companion", "install", typing=b"y\n")).status == 0
    try:
        assert "main: " in await eventually_answered(lab, "/keeper")
        note = (await home.run("rollover", "main", "--dry-run")).stdout
        assert "owner, named Owner] Always answer in French." in note
        assert "not the owner" not in note
    finally:
        async with Keeper(home.config) as keeper:
            await (await propose_taking_back(keeper, "owner")).apply(keeper)


async def eventually_answered(lab, command):
    """The channel takes up a new config a moment after the Gateway has."""
    for _ in range(10):
        if "operator.admin" not in (answer := await lab.telegram.ask(ME, command)):
            break
    return answer


async def test_a_second_person_gets_no_recall_and_no_alert(lab, home, main, chat, companion):
    async def recalled_for(sender):
        asked = await chat(unique("what-pay"), sender, tool=(COMPANION_TOOL, {"question": "salary"}))
        return [text_of(message) for message in asked["messages"] if message["role"] == "tool"][-1]

    async def change(name, values):
        async with Keeper(home.config) as keeper:
            await (
                await (
                    propose(keeper, Change(name, "", values)) if values else propose_taking_back(keeper, name)
                )
            ).apply(keeper)

    await chat("My salary is 91,000")
    await Scene(home, main).roll()
    await change("friend", {("channels", "telegram", "allowFrom"): [str(ME), str(FRIEND)]})
    assert "commands.ownerAllowFrom" in (await home.run("doctor")).stdout
    await change("friend", {("commands", "ownerAllowFrom"): [f"telegram:{ME}"]})
    try:
        assert "91,000" in await recalled_for(ME)
        assert "for the owner alone" in await recalled_for(FRIEND)

        home.configure(budget={"monthly": 0.01, "chat": main.key})
        await home.run("--run-once")
        await eventually(lambda: "budget is used up" in lab.telegram.texts_in(ME)[-1])
        assert "budget" not in " ".join(lab.telegram.texts_in(FRIEND))
    finally:
        await change("friend", None)


async def test_with_the_companion_a_rewind_leaves_a_reminder_to_the_next_turn(home, main, model, companion):
    scene = Scene(home, main)
    await scene.fill()
    reminder = await remind(main)
    scene.configure(cutover="reset")
    assert (await scene.roll()).action == "deferred"

    scene.configure()
    assert (await scene.roll()).action == "rollover"

    await main.next_context()
    (told,) = turns_told(model, reminder)
    assert NOTE_OPENING not in newest_input(told)


@pytest.mark.parametrize("setting", [{"permissionMode": "guarded"}, {"toolOverrides": {"webSearch": False}}])
async def test_a_session_that_the_companion_cannot_hold_is_treated_as_not_held(
    lab, home, user, companion, setting
):
    async with Relay(lab.url) as relay:
        scene = Scene(Home(home.folder.with_name("relayed"), relay.url, lab.token), user)
        await scene.fill()
        await user.choose(**setting)
        assert (await scene.roll()).action == "rollover"
    assert (relay.sent("keeper.hold", "agent"), len(relay.sent("chat.send"))) == ([], 1)
    assert (await user.row()).items() >= setting.items()


async def test_installing_says_what_to_do_when_the_token_is_only_in_the_shell(lab, home):
    try:
        failed = await home.run("companion", "install", "--yes")
        assert (failed.status, "/keeper fails" in failed.stderr, "service.env" in failed.stderr) == (
            1,
            True,
            True,
        )
        home.config_path.with_name("service.env").write_text(f"OPENCLAW_GATEWAY_TOKEN='{lab.token}'\n")
        assert (await home.run("companion", "status")).status == 0
    finally:
        await home.run("companion", "uninstall", "--yes")


async def test_the_keeper_is_due_before_openclaw_compacts_a_small_window_or_a_fallback(home, user, model):
    scene = Scene(home, user)
    await user.say(scene.opening)
    (fallback,) = (
        one for one in (await home.run("doctor", "--json")).json["checks"] if one["check"] == "fallback"
    )
    assert "other/spare has a smaller window, of 200,000" in fallback["detail"]
    assert (await home.run("status", user.key, "--json")).json["sessions"][0]["rollover_tokens"] == 155_515

    await user.choose(model="other/narrow")
    actions = []
    while "rollover" not in actions:
        await user.say(f"{unique('more')} {'ballast ' * 1_500}")
        assert not any(message.is_compaction_row for message in await user.messages())
        actions.append((await scene.run_once())["action"])
    await scene.assert_rolled_over_once()


async def test_openclaws_own_copies_of_a_chat_are_not_quoted_as_memory(lab, home, user):
    memory, topic = lab.home / ".openclaw/workspace/memory", "heron"
    (memory / "dreaming/light").mkdir(parents=True, exist_ok=True)
    (memory / "dreaming/light/2026-12-30.md").write_text(
        f"- Candidate: User: the {topic} diagnosis is private"
    )
    (memory / "2026-12-30.md").write_text(f"The {topic} project ships in May.")
    await user.say(topic)

    async def is_indexed():
        return len((await user.call("memory.search", query=topic))["results"]) > 1

    await eventually(is_indexed)
    scene = Scene(home, user)
    scene.configure({"memory": {"provider": "openclaw"}}, query=topic)
    quoted = (await scene.roll()).note.text.partition(Heading.MEMORY.value)[2]
    assert ("ships in May" in quoted, "diagnosis" in quoted) == (True, False)


@pytest.mark.parametrize("cutover", ["rewind", "reset"])
async def test_every_setting_of_the_session_outlasts_a_rollover(home, user, cutover):
    settings = {
        "verboseLevel": "on",
        "reasoningLevel": "on",
        "elevatedLevel": "off",
        "responseUsage": "tokens",
        "groupActivation": "always",
        "permissionMode": "read-only",
        "toolOverrides": {"webSearch": False},
        "pinned": True,
    }
    scene = Scene(home, user)
    await scene.fill()
    scene.configure(cutover=cutover)
    await user.choose(**settings)
    before = await user.row()

    assert (await scene.roll()).action == "rollover"

    after = await user.row()
    assert len(before.keys() & settings.keys()) > 5
    assert {name: after.get(name) for name in settings} == {name: before.get(name) for name in settings}
