"""Real Gateways with what people switch on: a Telegram bot, cron, a fallback model and an idle reset."""

import asyncio
import itertools

import pytest

from keeper_core import Undo
from tests.lab.install import NEW, OLD
from tests.lab.lived_in import OWNER
from tests.lab.scene import Scene
from tests.lab.user import eventually, unique

pytestmark = [pytest.mark.on(NEW, OLD), pytest.mark.gateway("lived-in")]
chats = itertools.count(1001)


@pytest.mark.on(NEW)
@pytest.mark.soak_on(OLD)
@pytest.mark.parametrize("announce", [False, True], ids=["quiet", "announce"])
async def test_the_chat_hears_only_what_is_asked_for_and_its_route_keeps_working(
    lab, home, user, model, announce
):
    telegram, chat = lab.telegram, next(chats)
    user = user.in_session(f"agent:main:telegram:direct:{chat}")
    scene = Scene(home, user)
    scene.configure(announce=announce)

    async def write(text, answer):
        model.when(text, text=answer, prompt_tokens=240_000)
        telegram.write(chat, text)
        await eventually(lambda: answer in telegram.texts_in(chat), 120)
        await user.until_idle()

    await write(scene.opening, "one")
    await write(scene.last_request, "two")
    route = (await user.gateway.session(user.key)).route

    assert (await scene.run_once())["action"] == "rollover"
    assert (await scene.run_once())["action"] == "none"

    assert route.channel == "telegram"
    assert (await user.gateway.session(user.key)).route == route
    await write(unique("next"), "three")
    _, _, *between, _ = telegram.texts_in(chat)
    assert ["keeper-tui archived" in line for line in between] == [True] * announce


@pytest.mark.on(NEW)
@pytest.mark.soak_on(OLD)
async def test_a_scheduled_job_still_runs_in_the_session(scene, user):
    reminder = unique("water-the-plants")
    job = await user.call(
        "cron.add",
        name="plants",
        schedule={"kind": "every", "everyMs": 86_400_000},
        sessionTarget=f"session:{user.key}",
        wakeMode="now",
        payload={"kind": "agentTurn", "message": reminder},
        delivery={"mode": "none"},
    )
    archive = (await scene.roll()).archive

    await user.call("cron.run", id=job["id"], mode="force")

    await eventually(lambda: user.model.requests_for(reminder))
    assert archive.sha256 in user.model.context_for(reminder)


async def test_an_automatic_fallback_is_never_pinned(scene, user, relay):
    await user.next_context(reply="model not found", status=404)
    assert user.models_asked() == ["small", "large"]

    assert (await scene.roll()).action == "rollover"

    assert [params for params in relay.sent("sessions.patch") if "model" in params] == []
    await scene.assert_rolled_over_once()
    assert user.models_asked() == ["small"]


@pytest.mark.on
@pytest.mark.soak_on(NEW)
async def test_openclaws_own_reset_neither_survives_a_rollover_nor_drops_its_note(home, user, tmp_path):
    """All wait out the same idle minute: three are then reset by the user's turn, one by the handover."""
    kept, overdue, short, long = (
        Scene(home, user.in_session(unique("agent:main:webchat:group:g"))) for _ in range(4)
    )
    for resumed, turns in ((short, 0), (long, 3)):  # the reset keeps all of the one, and the end of the other
        resumed.configure(rollover_tokens=900_000)
        await resumed.fill()
        for _ in range(turns):
            await resumed.user.say(unique("more"))
        await resumed.run_once()
    await kept.fill()
    await overdue.fill()
    await asyncio.sleep(62)

    await kept.user.say(unique("next-morning"))
    assert any(message.is_reset_row and message.seq > 1 for message in await kept.user.messages())
    assert kept.opening in await kept.user.next_context()
    assert (await kept.roll()).cutover == "reset"
    await kept.assert_rolled_over_once()

    overdue.configure()
    entry = await overdue.run_once()
    assert (entry["cutover"], "after 1 idle minutes" in entry["warnings"][-1]) == ("rewind", True)
    await overdue.assert_rolled_over_once()
    async with overdue.keeper() as keeper:
        assert (await Undo(keeper, overdue.key).run()).error.code == "no_undo"

    for resumed in (short, long):
        resumed.configure()
        await resumed.user.say(morning := unique("next-morning"))
        assert (await home.run("resume", resumed.key)).status == 0
        (archive,) = resumed.archives("reset")
        assert [text in archive.transcript.read_text() for text in (resumed.opening, morning)] == [
            True,
            False,
        ]
        assert archive.sha256 in await resumed.user.next_context()


@pytest.mark.on
@pytest.mark.soak_on(OLD)
async def test_a_note_is_offered_after_openclaws_own_reset(home, user):
    scene = Scene(home, user.in_session(unique("agent:main:webchat:group:g")))
    scene.configure(rollover_tokens=900_000)
    await scene.fill()
    await scene.run_once()
    await asyncio.sleep(62)
    assert scene.last_request not in await scene.user.next_context()
    assert (await home.run("resume", scene.key)).status == 0
    assert scene.last_request in await scene.user.next_context()


async def test_new_from_a_chat_is_archived_and_gets_no_note(lab, home, user):
    telegram, scene = lab.telegram, Scene(home, user.in_session(f"agent:main:telegram:direct:{OWNER['id']}"))

    async def write(text):
        heard = len(telegram.texts_in(OWNER["id"]))
        telegram.write(OWNER["id"], text)
        await eventually(lambda: len(telegram.texts_in(OWNER["id"])) > heard, 120)
        await scene.user.until_idle()
        await scene.run_once()

    await write(scene.opening)
    await write("/new")
    await write(unique("afresh"))

    (archive,) = scene.archives("reset" if lab.version == NEW else "cleared")  # 2026.9 leaves no trace of it
    assert scene.opening in archive.transcript.read_text()
    assert await scene.notes() == []
    assert "keeper-tui resume" not in (await home.run("status")).stderr
    assert scene.opening not in (await home.run("recall", scene.key, scene.opening)).stdout
