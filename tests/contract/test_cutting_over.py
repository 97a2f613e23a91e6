"""Rewind and reset: what each clears, keeps and refuses."""

from contextlib import nullcontext, suppress

import pytest

from keeper_core.base.errors import BusyError, RefusedError
from keeper_core.gateway.ended import read_ended
from keeper_core.gateway.sessions import CardStep, ProgressCard, Settings
from keeper_core.gateway.settings import chosen_settings, patch_settings, progress_card, put_progress_card
from tests.lab.install import NEW, OLD
from tests.lab.user import eventually, unique

CHOSEN = Settings("lab/large", "high", True)
CARD = ProgressCard("Halfway.", (CardStep("Backfill", "in_progress"),))


async def settings_of(user):
    return await chosen_settings(
        user.gateway, await user.gateway.session(user.key), await user.gateway.setup()
    )


async def reset(user):
    await user.gateway.reset(user.key, (await user.row())["sessionId"])


@pytest.mark.on("demo", NEW, OLD)
async def test_settings_are_chosen_and_taken_back_one_by_one(user):
    await user.say("hello")
    assert await settings_of(user) == Settings()
    await patch_settings(user.gateway, user.key, CHOSEN, Settings())
    assert await settings_of(user) == CHOSEN
    await patch_settings(user.gateway, user.key, Settings(thinking="high"), CHOSEN)
    assert await settings_of(user) == Settings(thinking="high")


async def test_rewind_empties_the_context_and_a_branch_switch_brings_it_back(user):
    await user.say(old := unique("old"))
    await patch_settings(user.gateway, user.key, CHOSEN, Settings())
    await put_progress_card(user.gateway, user.key, CARD)
    before, messages = await user.gateway.session(user.key), await user.messages()

    await user.gateway.rewind(user.key, messages[0].id)
    after = await user.gateway.session(user.key)
    assert after.session_id != before.session_id
    assert (after.tokens, await user.messages()) == (None, [])
    assert (await settings_of(user), await progress_card(user.gateway, user.key)) == (CHOSEN, CARD)
    assert old not in await user.next_context()

    [(leaf, at)] = (await user.gateway.branch_leaves(user.key)).items()
    assert leaf == messages[-1].id or at >= messages[-1].at
    await user.gateway.switch_branch(user.key, leaf)
    assert old in await user.next_context()


async def test_rewind_and_branch_switch_are_refused_while_a_turn_runs(user):
    await user.say("hello")
    left = await user.messages()
    await user.gateway.rewind(user.key, left[0].id)
    await user.say("hello again")
    reply, run_id = await user.begin_turn(unique("work"))
    with pytest.raises(BusyError):
        await user.gateway.rewind(user.key, (await user.messages())[0].id)
    with pytest.raises(BusyError):
        await user.gateway.switch_branch(user.key, left[-1].id)
    reply.release()
    assert await user.finish(run_id) == "ok"


@pytest.mark.on("demo", NEW, OLD)
async def test_reset_empties_the_context_and_keeps_the_settings(user):
    await user.say(old := unique("old"))
    await patch_settings(user.gateway, user.key, CHOSEN, Settings())
    await reset(user)
    assert await settings_of(user) == CHOSEN
    assert old not in await user.next_context()


async def test_reset_keeps_the_session_id_and_adds_a_row(user):
    await user.say("hello")
    before = await user.gateway.session(user.key)
    await reset(user)
    after = await user.gateway.session(user.key)
    assert (after.session_id, after.tokens) == (before.session_id, 0)
    assert [(message.is_reset_row, message.seq) for message in await user.messages()] == [(True, 1)]


@pytest.mark.not_in_between  # earlier releases do neither
async def test_reset_takes_a_fence_and_clears_the_card(user):
    await user.say("hello")
    await put_progress_card(user.gateway, user.key, CARD)
    with pytest.raises(BusyError):
        await user.gateway.reset(user.key, "an-earlier-session-id")
    await reset(user)
    assert await progress_card(user.gateway, user.key) is None


@pytest.mark.on(OLD)
@pytest.mark.essential(OLD)
async def test_reset_starts_a_new_session_id_and_takes_no_fence(user):
    await user.say("hello")
    before = (await user.row())["sessionId"]
    with pytest.raises(RefusedError, match="expectedSessionId"):
        await user.call("sessions.reset", key=user.key, expectedSessionId=before)
    await reset(user)
    assert (await user.row())["sessionId"] != before
    assert await user.messages() == []


async def test_reset_creates_an_unknown_key(user):
    await user.call("sessions.reset", key=user.key)
    assert (await user.row())["key"] == user.key


@pytest.mark.on("demo", NEW, OLD)
async def test_reset_aborts_a_running_turn(user):
    await user.say("hello")
    reply, _ = await user.begin_turn(unique("work"), text="too late")
    with nullcontext() if user.gateway.can.rewind else suppress(BusyError):  # 2026.7 may abort, then refuse
        await reset(user)
    reply.release()
    await user.until_idle(seconds=180)
    assert "too late" not in await user.next_context()


@pytest.mark.not_in_between
async def test_a_waiting_message_is_queued_and_a_reset_leaves_it_interrupted(user):
    async def texts(state):
        return [message.text for message in getattr(await user.gateway.status(user.key), state)]

    await user.say("hello")
    reply, _ = await user.begin_turn(unique("work"))
    await user.send(waiting := unique("waiting"))
    assert await eventually(lambda: texts("queued")) == [waiting]
    await reset(user)
    reply.release()
    assert await eventually(lambda: texts("interrupted")) == [waiting]


@pytest.mark.on("demo", NEW, OLD)
@pytest.mark.parametrize("cutover", ["preferred", "reset"])
async def test_a_turn_that_slipped_in_can_be_read_after_the_cutover(user, cutover):
    can = user.gateway.can
    await user.say("hello")
    seen = await user.gateway.status(user.key)
    await user.say(late := unique("late"), "noted")
    if cutover == "preferred" and can.rewind:
        await user.gateway.rewind(user.key, (await user.messages())[0].id)
    else:
        await reset(user)
    slipped = (await read_ended(user.gateway, seen.session, seen.shown_id)).after(
        seen.shown_id, seen.newest_id
    )
    is_hidden = cutover == "reset" and can.rewind and not can.fences_reset  # as on 2026.8.2 and 2026.9.2
    assert [message.text for message in slipped] == ([] if is_hidden else [late, "noted"])
