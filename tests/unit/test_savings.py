import math

import pytest

from keeper_core.cost.savings import ISOLATED_TOKENS, Spender, find_savings
from tests.lab.bills import Talk

WRITE, OUTPUT = 6.25 / 1e6, 100 * 25 / 1e6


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
