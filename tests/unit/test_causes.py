"""Why turns are dear, when one has run away, and what a change has saved."""

import math
from types import SimpleNamespace

import pytest

from keeper_core.advice.carrying import Carrying
from keeper_core.bill.quota import Window
from keeper_core.bill.runaway import excess
from keeper_core.bill.turn_costs import turn_costs
from keeper_core.setup.changes import Edit, Made
from keeper_core.setup.effects import effects
from tests.lab.bills import Talk


def reasons_of_last(talk):
    *_, last = turn_costs("key", talk.history(), "USD", -math.inf, math.inf)
    return last.reasons


def warm(model="lab/flat"):
    return Talk(model).grow(4)


@pytest.mark.parametrize(
    ("talk", "reasons"),
    [
        (warm().turn(40_000), {}),
        (
            warm().turn(40_000, pause=47 * 60, cold=True),
            {"cold_cache": "the cache had expired after 47 minutes"},
        ),
        (warm().turn(40_000, cold=True), {"cache_broken": "the prompt's start changed"}),
        (warm("lab/tiered").turn(201_000), {"long_tier": "the higher price above 200,000 tokens"}),
        (warm().turn(*range(40_000, 40_031)), {"many_calls": "31 model calls"}),
        (warm().turn(40_000, 81_000), {"large_output": "a tool result of 41,000 tokens"}),
        (warm().turn(201_000), {"large_context": "a context of 201,000 tokens"}),
        (warm().roll_over(34_000), {}),
    ],
)
def test_a_turn_has_just_the_reasons_that_hold(talk, reasons):
    assert reasons_of_last(talk) == reasons


def test_a_token_at_the_start_is_written_once_and_then_read_from_the_cache():
    talk = warm()
    carrying = Carrying(talk.history().steps, 15_000)
    assert carrying.fixed * 1e6 == pytest.approx(6.25 + 3 * 0.5)
    assert carrying.since(talk.calls[1].at + 1) * 1e6 == pytest.approx(6.25 + 0.5)


@pytest.mark.parametrize(
    ("earlier", "calls", "is_told"),
    [
        (Talk().grow(9), 30, True),
        (Talk().grow(9), 4, False),
        (Talk().turn(900_000).grow(3), 30, False),  # its turns are dear anyway
        (Talk(), 30, False),
        (Talk(), 100, True),
    ],
)
def test_a_turn_has_run_away_only_far_beyond_the_usual(earlier, calls, is_told):
    turn = Talk().turn(*range(100_000, 100_000 + calls)).history()
    assert bool(excess(turn, earlier.history(), None, "USD")) == is_told


@pytest.mark.parametrize(
    ("name", "hours"), [("5h", 5), ("Week", 168), ("Weekly (Opus)", 168), ("Credits", None)]
)
def test_a_windows_name_gives_its_start(name, hours):
    assert Window("lab", None, name, 50, 1e9).began_at == (hours and 1e9 - 3_600 * hours)


def effect_of(talk, made):
    ledger = SimpleNamespace(bills={"key": SimpleNamespace(history=talk.history())})
    (effect,) = effects(ledger, [made], talk.now)
    return effect


def test_a_change_to_heartbeats_is_measured_by_the_days_before_and_after():
    talk = Talk()
    for _ in range(72):
        talk.heartbeat(100_000)
    made = Made("heartbeats", "Isolate them. It costs.", [], at=talk.now + 1)
    for _ in range(48):
        talk.heartbeat(10_000)
    effect = effect_of(talk, made)
    assert [effect.before, effect.after, effect.saved] == pytest.approx([15.06, 1.56, 27], rel=0.03)
    assert "too little" in effect_of(talk, Made("heartbeats", "Of 0.3.0.", [])).words


def test_a_longer_cache_is_measured_by_the_price_of_a_token():
    talk = Talk().grow(10, by=0, pause=900, cold=True)
    made = Made("long_cache", "Keep it.", [Edit(("models", "lab/flat"), None, "long")], at=talk.now + 1)
    effect = effect_of(talk.grow(20, by=0, pause=900), made)
    assert [effect.before, effect.after, effect.saved] == pytest.approx([6.375, 0.625, 2.3])
