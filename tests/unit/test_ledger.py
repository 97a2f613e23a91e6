"""The ledger: each model call once, whoever reads it and whatever goes wrong."""

import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import msgspec
import pytest
from msgspec import structs

from keeper_core import Keeper
from keeper_core.base.errors import KeeperError
from keeper_core.bill.ledger import Ledger
from keeper_core.bill.remainder import remainders
from keeper_core.demo import open_demo
from keeper_core.demo.model import Answer, text_message
from keeper_core.gateway.usage_totals import Metered
from keeper_core.state.ledger import METER_FILES, open_ledger
from keeper_core.state.ledger_file import LEDGER
from keeper_core.state.ledger_rows import About, Remainder
from keeper_core.state.meter import Meter, save
from keeper_core.state.store import FORMAT, Store
from keeper_core.transcript.calls import ModelCall
from tests.lab.bills import Talk, calls_on_record, put_on_record

KEY, BILLING, DAY = "agent:main:main", "agent:main:billing-migration", 86_400


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "gateway")


@pytest.fixture
def demo(monkeypatch):
    with open_demo(live=False) as demo:
        monkeypatch.setenv("OPENCLAW_GATEWAY_TOKEN", demo.gateway.token)
        yield demo


def test_a_call_reads_back_as_it_was_and_counts_once_however_many_keepers_store_it(store):
    calls = Talk().grow(20).roll_over().grow(20, cost={"total": 1, "output": 0.25, "input": 0.75}).calls
    with ThreadPoolExecutor(4) as keepers:
        list(keepers.map(lambda start: put_on_record(store, KEY, calls[start:]), range(8)))
    assert calls_on_record(store, KEY) == calls
    assert (store.root / LEDGER).stat().st_mode & 0o777 == 0o600


def test_newer_rules_replace_a_call_and_older_ones_do_not(store):
    [call] = Talk().grow(1).calls
    older = structs.replace(call, rules=1, cause="scheduled")
    for stored in (older, call, older):
        put_on_record(store, KEY, [stored])
    assert calls_on_record(store, KEY) == [call]


def test_a_period_comes_with_only_so_many_calls_before_it(store):
    calls = Talk().grow(10).calls
    put_on_record(store, KEY, calls)
    with open_ledger(store) as file:
        assert Meter(file, KEY).calls(calls[7].at, and_before=2) == calls[5:]


def test_a_fork_pays_for_no_call_from_before_it_whether_read_or_only_metered(store):
    inherited, own = Talk().grow(2).calls
    cleared, unseen = (structs.replace(call, id=f"t@{call.id}", is_metered=True) for call in (inherited, own))
    with open_ledger(store) as file:
        meter = Meter(file, "fork")
        meter.add(About(forked_at=own.at))
        meter.add_calls([inherited, own])
        meter.add_remainder(Remainder("t", (cleared, unseen)))
        assert meter.calls() == [own, unseen]
        save(meter)
    assert calls_on_record(store, "fork") == [own, unseen]


def test_on_a_full_disk_nothing_is_half_written_and_the_figures_are_still_there(store):
    calls = Talk().grow(500).calls
    with open_ledger(store) as file:
        meter = Meter(file, KEY)
        meter.add_calls(calls)
        file.rows("PRAGMA max_page_count = 1")
        with pytest.raises(OSError, match="disk is full"):
            save(meter)
        assert (meter.calls(), calls_on_record(store, KEY)) == (calls, [])
        file.rows("PRAGMA max_page_count = 100000")
        save(meter)
    assert calls_on_record(store, KEY) == calls


def test_a_ledger_of_a_later_format_is_left_alone(store):
    with open_ledger(store) as file:
        file.rows(f"PRAGMA user_version = {FORMAT + 1}")
    with pytest.raises(KeeperError, match="Upgrade this one"):
        calls_on_record(store, KEY)


KILLED_MIDWAY = """
import os, pathlib, signal, sys
from keeper_core.state import ledger, meter, store
owner, name = {"writing": (meter.Meter, "write"), "deleting": (pathlib.Path, "unlink")}[sys.argv[2]]
step = getattr(owner, name)
def and_die(*arguments, **options):
    step(*arguments, **options)
    os.kill(os.getpid(), signal.SIGKILL)
setattr(owner, name, and_die)
with ledger.open_ledger(store.Store(pathlib.Path(sys.argv[1]))):
    pass
"""


@pytest.mark.parametrize("moment", ["writing", "deleting"])
def test_meter_files_migrate_whole_also_when_killed_midway(store, moment):
    (store.root / METER_FILES).mkdir(parents=True)
    expected = {}
    for name in "abc":
        calls = Talk().grow(50, cost=0.37).calls
        outdated, unseen = (
            ModelCall(f"{name}@{n}", 1, "lab/flat", 9, cost=n, is_metered=True) for n in (1, 2)
        )
        entries = [
            ["session", name],
            *calls,
            calls[0],
            ["remainder", name, [outdated]],
            ["remainder", name, [unseen]],
        ]
        lines = msgspec.json.Encoder().encode_lines([*entries, ["economy", 90_000, 1, 50]])
        (store.root / METER_FILES / f"{name}.jsonl").write_bytes(lines + b'["request","torn')
        expected[name] = [unseen, *calls]

    killed = subprocess.run(
        [sys.executable, "-c", KILLED_MIDWAY, store.root, moment], timeout=60, check=False
    )

    assert killed.returncode == -signal.SIGKILL
    assert {name: calls_on_record(store, name) for name in expected} == expected
    assert list(store.root.iterdir()) == [store.root / LEDGER]
    with open_ledger(store) as file:
        assert Meter(file, "a").choice.rollover_tokens == 90_000


def transcript(name, *calls):
    """The Gateway's totals for these calls."""
    tokens = sum(call.prompt for call in calls)
    quarters = [
        {
            "date": "1970-01-01",
            "quarterIndex": int((call.at - call.seconds) // 900),
            "totalTokens": call.prompt,
        }
        for call in calls
    ]
    usage = {
        "firstActivity": (calls[0].at - calls[0].seconds) * 1000,
        "lastActivity": (calls[-1].at - calls[-1].seconds) * 1000,
        "modelUsage": [
            {"provider": "lab", "model": "flat", "count": len(calls), "totals": {"input": tokens}}
        ],
        "utcQuarterHourTokenUsage": quarters,
    }
    return msgspec.convert({"key": name, "sessionId": name, "usage": usage}, Metered)


@pytest.mark.parametrize("has_reset", [False, True])
@pytest.mark.parametrize("read", ["d", "abcd"], ids=["no state", "has seen all"])
def test_the_copies_that_rollovers_and_an_undo_leave_count_once(has_reset, read):
    calls = {
        name: ModelCall(name, 2_000 * place + 200, "lab/flat", size, seconds=200)
        for place, (name, size) in enumerate({"p": 500, "a": 90, "b": 7_000, "c": 30_000, "d": 3}.items(), 1)
    }
    before = "p" * has_reset  # what a reset has cleared stays in the transcript, and so in each copy
    metering = [transcript(names, *map(calls.get, before + names)) for names in ("a", "b", "ac", "d")]
    known = [calls[name] for name in read]

    found = remainders(sorted(metering, key=lambda one: one.span), known, (), "conversation")

    counted = sum(call.prompt for some in (known, *found.values()) for call in some)
    assert counted == sum(calls[name].prompt for name in before + "abcd")


def ask(world, key, at, tokens):
    session = world.find_or_create(key)
    world.record(session, text_message("user", "Go on."), at)
    world.record_answer(session, Answer("Done.", prompt_tokens=tokens), at)


def clear_unseen(demo, key, at):
    """A call that only the Gateway's totals will show."""

    def apply(world):
        ask(world, key, at, 1_000)
        session = world.find(key)
        session.ended.append((session.session_id, session.messages))
        session.messages = []
        ask(world, key, at + 5, 7)

    demo.gateway.apply(apply)


async def tokens_of(keeper, key):
    return (await Ledger.read(keeper, 0)).bills[key].history.spend.prompt_tokens


async def test_a_session_dated_ahead_does_not_stop_the_reconciling(demo):
    demo.gateway.apply(lambda world: ask(world, BILLING, time.time() + DAY, 5))
    async with Keeper(demo.config) as keeper:
        for number in (1, 2):
            clear_unseen(demo, KEY + "-2", time.time() - 100 + 10 * number)
            assert await tokens_of(keeper, KEY + "-2") == 1_007 * number


async def test_days_are_settled_once_and_keep_their_calls(demo, monkeypatch):
    key, now = KEY + "-2", time.time()
    async with Keeper(demo.config) as keeper:
        for day in range(5):
            monkeypatch.setattr(time, "time", lambda day=day: now + day * DAY)
            clear_unseen(demo, key, time.time() - 10)
            assert await tokens_of(keeper, key) == 1_007 * (day + 1)
        demo.gateway.apply(lambda world: world.find(key).ended.pop(0))  # as OpenClaw's maintenance does
        clear_unseen(demo, key, time.time())
        asked = demo.gateway.requests["sessions.usage"]
        assert await tokens_of(keeper, key) == 1_007 * 6
    assert demo.gateway.requests["sessions.usage"] == asked + 1


async def test_the_ledger_grows_with_the_calls_alone(demo):
    key, now = KEY + "-2", time.time()
    for number in range(100):
        clear_unseen(demo, key, now - 5_000 + 10 * number)
    async with Keeper(demo.config) as keeper:
        sizes = []
        for number in range(20):
            demo.gateway.apply(lambda world, number=number: ask(world, key, now - 100 + number, 9))
            await tokens_of(keeper, key)
            sizes.append((keeper.store.root / LEDGER).stat().st_size)
    assert sizes[-1] < sizes[1] * 1.2
