import math

import pytest

from keeper_core.advice.long_cache import AN_HOUR
from keeper_core.advice.savings import ISOLATED_TOKENS, Spender, find_savings
from keeper_core.prices.rates import Pricing, Rates
from tests.lab.bills import Talk

INPUT, READ, WRITE, OUTPUT = 5 / 1e6, 0.5 / 1e6, 6.25 / 1e6, 100 * 25 / 1e6


def beating(count, *, cold=True):
    talk = Talk().turn(100_000)
    for _ in range(count):
        talk.turn(100_000, text="[OpenClaw heartbeat poll]", pause=1_798, cold=cold)
    return talk


def savings(talk, **may):
    may = {"may_economise": False, "may_isolate": False} | may
    return {
        saving.kind: saving.amount
        for saving in find_savings([Spender("k", talk.history(), math.inf, 0, **may)])
    }


def test_savings_that_overlap_are_not_added_twice():
    whole, light = 100_000 * WRITE + OUTPUT, ISOLATED_TOKENS * WRITE + OUTPUT
    assert savings(beating(20), may_beat_less=True) == {"heartbeat_interval": pytest.approx(10 * whole)}
    assert savings(beating(20), may_isolate=True, may_beat_less=True) == {
        "heartbeats": pytest.approx(20 * (whole - light)),
        "heartbeat_interval": pytest.approx(10 * light),
    }


def test_fewer_heartbeats_are_not_advised_where_they_keep_a_long_cache_warm():
    assert savings(beating(20, cold=False), may_beat_less=True) == {}


@pytest.mark.parametrize(("pause", "pays"), [(1_200, True), (7_200, False)])
def test_a_long_cache_is_advised_only_for_pauses_that_it_outlasts(pause, pays):
    talk = Talk().turn(100_000)
    for _ in range(10):
        talk.turn(*[100_000] * 3, pause=pause, cold=True)
    # The first call's write costs twice the input price, and each later turn reads in place of writing.
    saved = 100_000 * (10 * (WRITE - READ) - (2 * INPUT - WRITE))
    expected = {"long_cache": pytest.approx(saved)} if pays else {}
    assert savings(talk, long_caches={"lab/flat": AN_HOUR}) == expected


def test_a_cheaper_model_is_priced_for_the_heartbeats_alone():
    cheap = Pricing(Rates(input=1, cached_input=0.1, output=5))
    each = 100_000 * WRITE + OUTPUT - (100_000 * 1 + 100 * 5) / 1e6
    assert savings(beating(20), cheaper_model=("lab/cheap", cheap)) == {
        "heartbeat_model": pytest.approx(20 * each)
    }


def test_hourly_heartbeats_are_not_advised_on_top_of_a_long_cache_that_they_would_miss():
    """No call has yet been read from the cache, so nine tenths of each prompt are taken to be."""
    found = savings(beating(336), may_beat_less=True, long_caches={"lab/flat": AN_HOUR})
    assert found == {
        "long_cache": pytest.approx(
            100_000 * (336 * (WRITE - 0.9 * READ - 0.2 * INPUT) - (2 * INPUT - WRITE))
        )
    }


def test_only_what_takes_nothing_from_the_agent_is_recommended_and_it_comes_first():
    spender = Spender("k", beating(20).history(), math.inf, 0, False, True, True, {"lab/flat": AN_HOUR})
    assert [(saving.kind, saving.is_recommended) for saving in find_savings([spender])] == [
        ("long_cache", True),
        ("heartbeats", False),
    ]
