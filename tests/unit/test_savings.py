import math
from dataclasses import replace

import pytest

from keeper_core.advice.compaction_rule import CompactionRule
from keeper_core.advice.long_cache import AN_HOUR
from keeper_core.advice.replay import Replay
from keeper_core.advice.savings import ISOLATED_TOKENS, Spender, find_savings
from keeper_core.advice.thresholds import Recommendation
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


def test_on_claude_a_long_cache_keeps_only_a_heartbeats_system_prompt():
    claude, small = {"lab/flat": AN_HOUR}, Talk().turn(14_000)
    for _ in range(20):
        small.turn(16_000, text="[OpenClaw heartbeat poll]", pause=1_800, cold=True)
    assert savings(small, long_caches=claude)["long_cache"] == pytest.approx(
        19 * 14_000 * (2 * INPUT - READ) - (14_000 + 20 * 16_000) * (2 * INPUT - WRITE)
    )
    assert savings(beating(20), long_caches=claude) == {}


def test_a_long_cache_is_not_advised_where_another_session_would_lose_more():
    gaining = Talk().turn(100_000)
    for _ in range(5):
        gaining.turn(100_000, pause=1_200, cold=True)
    spenders = [
        Spender(key, talk.history(), math.inf, 0, False, False, long_caches={"lab/flat": AN_HOUR})
        for key, talk in (("gains", gaining), ("loses", beating(20)))
    ]
    assert (len(find_savings(spenders[:1])), find_savings(spenders)) == (1, [])


def test_only_what_takes_nothing_from_the_agent_is_recommended_and_it_comes_first():
    caches = {"lab/flat": AN_HOUR._replace(needs_marks=False)}
    spender = Spender("k", beating(20).history(), math.inf, 0, False, True, True, caches)
    assert [(saving.kind, saving.is_recommended) for saving in find_savings([spender])] == [
        ("long_cache", True),
        ("heartbeats", False),
    ]


def working(turns, pause=30):
    talk = Talk().turn(20_000)
    for _ in range(turns):
        talk.turn(*range(talk.size + 1_000, talk.size + 6_000, 1_000), pause=pause, cold=pause > 300)
    return talk


def test_advice_assumes_rereading_only_of_an_agent_that_uses_tools():
    works, chats = working(10).history(), Talk().grow(10).history()
    assert (works.restart.rereading, works.after_compaction.rereading) == (25_000, 15_000)
    assert (chats.restart.rereading, chats.after_compaction.rereading) == (1_000, 1_000)


def test_one_usual_turn_never_makes_a_session_due_again():
    history = Talk().grow(12, by=45_000).history()
    rule, options = CompactionRule.of(history, 300), Recommendation.of(history).candidates.options
    assert rule.lowest > rule.kept + rule.rereading + 45_000
    assert options[-1].rollover_total_tokens > history.restart.tokens + 45_000


def test_a_cold_cache_is_compacted_at_once_and_a_warm_one_once_carrying_has_cost_a_rewrite():
    def largest(talk):
        history = talk.history()
        rule = CompactionRule.of(history, 300)
        return max(replace(Replay.of(history), rule=rule).run().prompts) - rule.lowest

    assert 0 <= largest(working(40, pause=400)) < 5_000 < largest(working(40))
    assert [
        CompactionRule.of(talk.history(), 300).is_overdue_in(talk.history()) for talk in map(working, (9, 20))
    ] == [False, True]


@pytest.mark.parametrize(
    ("compaction", "told"),
    [
        ("no", [("economy", "Roll")]),
        ("possible", [("economy", "Roll"), ("compaction", "Compact")]),
        ("ready", [("economy", "Compact")]),
    ],
)
def test_economy_compacts_where_it_can_and_its_amount_holds_without_the_companion(compaction, told):
    history = working(60, pause=400).history()
    spender = Spender("k", history, 1e6, 0, may_economise=True, may_isolate=False, compaction=compaction)
    found = find_savings([spender])
    assert [(saving.kind, saving.summary.split()[0]) for saving in found] == told
    assert ("companion install --compaction && " in found[-1].command("")) == (compaction == "possible")


def test_compacting_inside_turns_is_offered_only_for_long_ones_and_never_by_default():
    def offered(talk):
        spender = Spender(
            "k", talk.history(), 1e6, 0, may_economise=True, may_isolate=False, compaction="ready"
        )
        return [saving.is_recommended for saving in find_savings([spender]) if saving.kind == "long_turns"]

    assert offered(working(60)) == []
    assert offered(working(3).turn(*range(40_000, 300_000, 1_000))) == [False]
