"""What a Gateway says about its sessions, when asked and by itself."""

import pytest

from keeper_core.base.errors import KeeperError, RefusedError
from keeper_core.gateway import client
from keeper_core.gateway.jobs import scheduled_jobs
from keeper_core.gateway.memory import search_memory
from tests.lab.install import NEW, OLD
from tests.lab.user import eventually, unique


@pytest.mark.on("demo", NEW, OLD)
async def test_a_turn_sets_the_count_and_the_usage(user):
    await user.say("hello", prompt_tokens=240_000, cached_tokens=200_000, output_tokens=50)
    session = await user.gateway.session(user.key.upper())
    assert (session.key, session.model, session.window) == (user.key, "lab/small", 1_000_000)
    assert (session.tokens, session.tokens_fresh) == (240_000, True)
    assert (session.thinking, session.fast) == (None, None)
    [usage] = await user.calls()
    assert (usage.uncached, usage.cached, usage.output) == (40_000, 200_000, 50)
    assert usage.cost == pytest.approx(0.3015)
    assert await scheduled_jobs(user.gateway, session) == []


async def test_asking_about_an_unknown_key_does_not_create_it(user):
    with pytest.raises(KeeperError, match="has no session"):
        await user.gateway.status(user.key)
    assert await user.messages() == []
    assert await user.row() is None


async def test_the_list_stops_at_100_rows_and_the_client_pages_past_it(user, monkeypatch):
    keys = {f"{user.key}-{number}" for number in range(101)}
    for key in keys:
        await user.call("sessions.patch", key=key)
    first = await user.call("sessions.list")
    assert (len(first["sessions"]), first["hasMore"], first["nextOffset"]) == (100, True, 100)

    monkeypatch.setattr(client, "_ROWS_PER_PAGE", 60)
    listed = [session.key for session in await user.gateway.sessions()]
    assert keys <= set(listed)
    assert len(listed) == len(set(listed))


@pytest.mark.on("demo", NEW, OLD)
async def test_a_running_turn_shows_in_the_status_and_the_list_but_not_in_the_row(user):
    reply, run_id = await user.begin_turn(unique("work"))
    assert (await user.gateway.status(user.key)).session.running
    assert user.key in [session.key for session in await user.gateway.sessions() if session.running]
    assert not (await user.row()).get("hasActiveRun")
    reply.release()
    assert await user.finish(run_id) == "ok"
    assert not (await user.gateway.status(user.key)).session.running


async def test_a_subagent_is_a_running_task_of_an_idle_parent(user, model):
    task = unique("dig")
    child = model.when(f"{task} deep", held=True)
    await user.say(unique("delegate"), tool=("sessions_spawn", {"task": f"{task} deep"}))
    await eventually(child.asked.is_set)
    status = await user.gateway.status(user.key)
    assert not status.session.running
    assert [task.status for task in status.tasks] == ["running"]
    child.release()

    async def finished():
        return not await user.gateway.tasks(user.key)

    await eventually(finished)


@pytest.mark.on("demo", NEW, OLD)
async def test_events_tell_of_each_message_and_of_the_turns_end_and_of_deletion(user):
    events = []
    async with user.gateway.events(lambda event: event.key == user.key and events.append(event)):
        await user.say(unique("ping"), "pong")
        await eventually(lambda: any(event.settled for event in events))
        await eventually(lambda: any(event.message and event.message.text == "pong" for event in events))
        assert any(event.apply(None).running for event in events)
        await user.call("sessions.delete", key=user.key)
        await eventually(lambda: any(event.deleted for event in events))
    assert await user.row() is None


async def test_events_alone_keep_a_row_up_to_date(user):
    rows = [None]
    async with user.gateway.events(
        lambda event: event.key == user.key and rows.append(event.apply(rows[-1]))
    ):
        await user.say(unique("ping"), prompt_tokens=123_000)
        await eventually(lambda: rows[-1] and rows[-1].tokens == 123_000 and not rows[-1].running)
    assert rows[-1].session_id == (await user.row())["sessionId"]


@pytest.mark.on(OLD)
@pytest.mark.essential(OLD)
async def test_the_last_event_of_a_turn_still_says_that_it_runs(user):
    events = []
    await user.say("hello", prompt_tokens=50_000)
    async with user.gateway.events(lambda event: event.key == user.key and events.append(event)):
        await user.say(unique("ping"), prompt_tokens=123_000)
        ending = await eventually(lambda: next((event for event in events if event.settled), None))
    assert not user.gateway.can.complete_events
    assert (ending.apply(None).running, ending.apply(None).tokens) == (True, 50_000)
    assert (await user.gateway.session(user.key)).tokens == 123_000


@pytest.mark.on(OLD)
async def test_scheduled_jobs_cannot_be_listed_by_session(user):
    with pytest.raises(RefusedError, match="sessionKey"):
        await user.call("cron.list", sessionKey=user.key)


@pytest.mark.on("demo", NEW, OLD)
async def test_the_config_has_prices_and_says_whether_memory_can_be_searched(user):
    setup = await user.gateway.setup()
    assert set(setup.prices) >= {"lab/large", "lab/small"}
    assert setup.has_memory == user.gateway.can.memory_search


async def test_a_memory_search_without_hits_is_no_error(user):
    assert await search_memory(user.gateway, "main", "xylophone", 5) == []
