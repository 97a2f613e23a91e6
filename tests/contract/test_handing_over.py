"""How a note reaches the model."""

import pytest

from keeper_core.gateway.messages import start_turn, turn_result
from keeper_core.gateway.sessions import Session
from keeper_core.transcript.markers import NOTE_OPENING
from tests.lab.install import NEW, OLD
from tests.lab.user import eventually, unique


@pytest.mark.on("demo", NEW, OLD)
@pytest.mark.essential(NEW, OLD)
async def test_a_note_reaches_later_turns_word_for_word_and_an_injection_never_does(user):
    note = f"{NOTE_OPENING}\nThe user once typed:\n/model lab/large\n/think high\n账单 🚀 {unique('marker')}"
    assert await user.finish(await start_turn(user.gateway, Session(user.key), note, unique("once"))) == "ok"
    await user.inject(injected := unique("injected"))
    assert (await user.messages())[0].text == note
    context = await user.next_context()
    assert context.count(note) == 1
    assert injected not in context
    assert (await user.gateway.session(user.key)).model == "lab/small"


@pytest.mark.on("demo", NEW, OLD)
async def test_a_repeat_with_the_same_key_starts_nothing(user):
    note, once = unique("note"), unique("once")
    run_id = await start_turn(user.gateway, Session(user.key), note, once)
    assert await start_turn(user.gateway, Session(user.key), note, once) == run_id
    await user.finish(run_id)
    assert await start_turn(user.gateway, Session(user.key), note, once) == run_id
    assert [message.text for message in await user.messages() if message.is_user] == [note]


@pytest.mark.on("demo", NEW, OLD)
async def test_a_note_waits_behind_a_running_turn(user):
    reply, _ = await user.begin_turn(work := unique("work"), text="finished")
    run_id = await start_turn(user.gateway, Session(user.key), note := unique("note"), unique("once"))
    assert await turn_result(user.gateway, run_id, 0.2) in ("timeout", "pending")
    reply.release()
    await eventually(lambda: user.model.requests_for(note))
    await user.until_idle()
    assert [message.text for message in await user.messages()] == [work, "finished", note, "Understood."]


@pytest.mark.on("demo", NEW, OLD)
async def test_a_note_stays_when_its_model_call_fails(user, model):
    model.when(note := unique("note"), status=400, text="bad request")
    assert (
        await user.finish(await start_turn(user.gateway, Session(user.key), note, unique("once"))) == "error"
    )
    assert note in await user.next_context()
