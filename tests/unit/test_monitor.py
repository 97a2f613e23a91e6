"""The monitor against the demo Gateway: what it knows, and how little it asks."""

import asyncio
import gc
from contextlib import asynccontextmanager, suppress

import pytest

from keeper_core import Keeper, Monitor
from keeper_core.base.tasks import Supervisor
from keeper_core.demo.launch import open_demo
from keeper_core.demo.turns import abort_turns
from keeper_core.watch.refresher import Refresher
from tests.lab.relay import Relay
from tests.lab.user import eventually
from tests.ui.driver import BILLING, CONTRACT, INCIDENT, MAIN, SEARCH
from tests.ui.still import Clock


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def demo(clock):
    with open_demo(clock=clock, live=False) as demo:
        yield demo


@pytest.fixture
async def relay(demo):
    async with Relay(demo.gateway.url) as relay:
        demo.config.path.write_text(demo.config.path.read_text().replace(demo.gateway.url, relay.url))
        yield relay


@asynccontextmanager
async def running(demo, clock):
    monitor = Monitor(Keeper(demo.config.reloaded(), clock=clock))
    task = asyncio.create_task(monitor.run())
    try:
        await eventually(lambda: monitor.link == "live")
        await eventually(lambda: all(one.activity for one in monitor.sessions.values() if one.rules.managed))
        yield monitor
    finally:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task
        await monitor.keeper.close()


@pytest.fixture
async def monitor(demo, clock, relay):
    async with running(demo, clock) as monitor:
        yield monitor


def reads_of(relay, key):
    return [params for params in relay.sent("chat.history") if params["sessionKey"] == key]


async def test_transcripts_are_read_only_when_managed_or_wanted(monitor, relay, clock):
    assert len(monitor.sessions) == 12
    assert reads_of(relay, MAIN) == []
    monitor.want([MAIN])
    born_at = await eventually(lambda: monitor.sessions[MAIN].born_at)
    assert (clock() - born_at) // 86_400 == 23
    assert reads_of(relay, CONTRACT) == []


async def test_a_generations_age_is_fetched_once(monitor, relay, demo):
    def reads_of_the_start():
        return sum(bool(params.get("offset")) for params in reads_of(relay, SEARCH))

    before = reads_of_the_start()
    demo.gateway.say(SEARCH, "go on", "Going on.")
    await eventually(lambda: monitor.sessions[SEARCH].activity.recent[-1][1] == "Going on.")
    assert reads_of_the_start() == before > 0


async def test_heartbeats_do_not_restart_the_idle_timer(monitor, demo, clock):
    before = monitor.sessions[BILLING]
    clock.now += 600
    demo.gateway.say(BILLING, "[OpenClaw heartbeat poll]", "HEARTBEAT_OK")
    await eventually(lambda: monitor.sessions[BILLING].activity.total == before.activity.total + 2)
    assert monitor.sessions[BILLING].idle_since == before.idle_since


async def test_a_burst_of_events_is_one_set_of_keys_and_no_new_list(monitor, demo, relay):
    changes = monitor.changes()
    for tokens in range(100_000, 100_020):
        demo.gateway.say(MAIN, "more", tokens=tokens)
    demo.gateway.call("sessions.delete", key=CONTRACT)
    await eventually(lambda: CONTRACT not in monitor.sessions)
    assert await changes.next() == {MAIN, CONTRACT}
    assert monitor.sessions[MAIN].count.tokens == 100_019
    assert len(relay.sent("sessions.list")) == 1


async def test_an_event_outranks_a_list_that_was_made_before_it(monitor, demo, relay):
    async def speak():
        demo.gateway.say(MAIN, "meanwhile", tokens=111_111)
        await eventually(lambda: monitor.sessions[MAIN].count.tokens == 111_111)

    def rename(listed):
        next(row for row in listed["sessions"] if row["key"] == CONTRACT)["label"] = "Listed"

    relay.trap("sessions.list", after=speak, rewrite=rename)
    monitor.refresh()
    await eventually(lambda: monitor.sessions[CONTRACT].title == "Listed")
    assert monitor.sessions[MAIN].count.tokens == 111_111


async def test_an_event_outranks_a_look_that_began_before_it(monitor, demo, relay):
    released = asyncio.Event()

    async def speak():
        demo.gateway.say(MAIN, "meanwhile", tokens=111_111)
        await eventually(lambda: monitor.sessions[MAIN].count.tokens == 111_111)

    relay.trap("sessions.describe", after=speak)
    second_look = relay.trap("sessions.describe", before=released.wait)
    monitor.want([MAIN])
    await second_look.sprung.wait()
    assert monitor.sessions[MAIN].count.tokens == 111_111
    released.set()


async def test_time_alone_makes_a_session_due(monitor, demo, clock):
    demo.gateway.say(BILLING, "one more thing")
    await eventually(lambda: monitor.sessions[BILLING].decision.state == "waiting for idle")
    clock.now += 30
    await eventually(lambda: monitor.sessions[BILLING].decision.action == "rollover")


async def test_the_end_of_a_subagent_frees_its_parent(monitor, demo, relay):
    assert monitor.sessions[INCIDENT].decision.state == "waiting for subagent"
    reads = len(reads_of(relay, INCIDENT))
    asked = len(relay.sent("tasks.list"))
    await eventually(lambda: len(relay.sent("tasks.list")) > asked)
    assert len(reads_of(relay, INCIDENT)) == reads
    demo.gateway.apply(lambda world: abort_turns(world, world.existing(INCIDENT).subagents[0]))
    await eventually(lambda: monitor.sessions[INCIDENT].decision.action == "rollover")


async def test_a_look_that_fails_is_tried_again(monitor, relay):
    relay.trap("sessions.describe", answer={"ok": False, "error": {"message": "not now"}})
    monitor.want([MAIN])
    assert await eventually(lambda: monitor.sessions[MAIN].born_at)


async def test_after_a_restart_it_catches_up(demo, clock):
    async with running(demo, clock) as monitor:
        demo.gateway.stop()
        await eventually(lambda: monitor.link == "down")
        assert (monitor.current_until, monitor.missing) == (clock(), set())
        demo.gateway.call("sessions.delete", key=BILLING)
        demo.gateway.say(MAIN, "unheard", tokens=99_999)
        demo.gateway.start()
        await eventually(lambda: monitor.link == "live")
        assert (monitor.current_until, monitor.error, monitor.missing) == (None, None, {BILLING})
        assert monitor.sessions[MAIN].count.tokens == 99_999


async def test_another_keepers_choices_and_damaged_journal_are_noticed(monitor, demo):
    demo.config.with_override(CONTRACT, managed=True)
    await eventually(lambda: monitor.sessions[CONTRACT].decision.action == "rollover")
    folder = monitor.keeper.store.folder(MAIN)
    folder.mkdir(parents=True)
    (folder / "intent.json").write_text("{")
    await eventually(lambda: monitor.sessions[MAIN].unfinished)


async def test_a_broken_config_leaves_the_old_one_in_use_until_it_is_mended(monitor, demo):
    good = demo.config.path.read_text()
    demo.config.path.write_text("[")
    await eventually(lambda: monitor.config_error)
    assert monitor.sessions[BILLING].rules.managed
    demo.config.path.write_text(good.replace("project-*", "other-*"))
    await eventually(lambda: not monitor.sessions[SEARCH].rules.managed)
    assert monitor.config_error is None


async def test_a_reader_that_nobody_keeps_is_forgotten(monitor):
    kept = monitor.changes()
    monitor.changes()
    gc.collect()
    assert list(monitor._readers) == [kept]


async def test_a_session_that_stops_mattering_while_it_waits_is_not_read():
    wanted, read, released = set(map(str, range(20))), [], asyncio.Event()

    async def look(key, has_news):
        read.append(key)
        await released.wait()
        return False

    looks = Refresher(look, wanted.__contains__, Supervisor())
    for key in sorted(wanted):
        looks.outdate(key)
    await eventually(lambda: read)
    wanted.intersection_update({"9"})
    released.set()
    await eventually(lambda: not any(map(looks.is_under_way, map(str, range(20)))))
    assert read[4:] == ["9"]
    assert len(looks.outdated) == 15
