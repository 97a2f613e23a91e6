"""Pricing real requests, replaying them, and the thresholds that follow from them."""

import re
from dataclasses import replace
from itertools import groupby

import pytest
from hypothesis import given
from hypothesis import strategies as st

from keeper_core.advice.estimate import Estimate
from keeper_core.advice.history import History
from keeper_core.advice.replay import Replay, RolloverSavings
from keeper_core.advice.scenario import Scenario
from keeper_core.advice.thresholds import Recommendation
from keeper_core.config import Rules
from keeper_core.gateway.activity import Activity, GenerationStart
from keeper_core.gateway.sessions import Session
from keeper_core.gateway.setup import Setup
from keeper_core.policy.decision import decide
from keeper_core.policy.economy import Tuning, economy_choice, turn_sizes
from keeper_core.policy.facts import Facts, Reading
from keeper_core.policy.limits import limits_for
from keeper_core.policy.tokens import Count
from keeper_core.prices.book import PriceBook
from keeper_core.state.ledger_rows import Choice
from tests.lab.bills import BOOK, Talk

ECONOMY = Rules(managed=True, economy=True)


def notes(talk, min_idle_seconds=0):
    return " ".join(Recommendation.of(talk.history()).notes(min_idle_seconds))


# Spend


def test_a_recorded_cost_wins_over_the_table_and_the_source_is_named():
    talk = Talk("anthropic/claude-opus-4-5").turn(
        20_000, cost={"total": 1, "output": 0.25, "cacheWrite": 0.75}
    )
    assert talk.history().spend.figure == "$1.00"
    spend = talk.turn(30_000).history().spend
    listed = (10_000 * 6.25 + 20_000 * 0.5 + 100 * 25) / 1e6
    assert list(spend.main.by_source.values()) == pytest.approx([1, listed])
    assert spend.main.by_part == pytest.approx(
        {"input": 0, "output": 0.2525, "cache_read": 0.01, "cache_write": 0.8125}
    )
    assert spend.figure == "~$1.07"


def test_the_users_own_prices_and_unit_win_over_a_recorded_cost():
    spend = Talk("lab/credits").turn(20_000, cost={"total": 2.44, "input": 2.44}).history().spend
    assert spend.figure == "2.05 credits"


@pytest.mark.parametrize(
    ("modes", "figure"), [(["oauth"], "~$1.00"), (["token"], "~$1.00"), (["oauth", "api_key"], "$1.00")]
)
def test_what_is_recorded_for_a_subscription_is_marked_as_a_list_price(modes, figure):
    setup = Setup(
        _config={"auth": {"profiles": {mode: {"provider": "plan", "mode": mode} for mode in modes}}}
    )
    calls = Talk("plan/model").turn(20_000, cost=1).calls
    assert History(calls, PriceBook({}, {}, setup.subscriptions)).spend.figure == figure


def test_many_small_free_calls_do_not_hide_real_money_and_an_absurd_count_is_none():
    talk = Talk("local/free").grow(40, by=10).turn(20_400, input=10**19)
    assert talk.history().spend.main.unit == "tokens"
    assert talk.calls[-1].uncached == 0
    talk.model = "lab/flat"
    assert talk.turn(200_000).history().spend.main.unit == "USD"


def test_calls_without_a_price_get_the_advice_that_they_would_with_one_in_tokens():
    priced, free = (Talk(model).grow(150, by=2_000) for model in ("lab/flat", "plan/free"))
    free.turn(free.size, cost=0.5)  # one call with a price is no ground for a verdict
    with_price, without = (Recommendation.of(talk.history()) for talk in (priced, free))
    assert without.best.rollover_total_tokens == with_price.best.rollover_total_tokens
    assert re.search(r"tokens: \d\.\dM tokens with", without.verdict)
    assert "cached input 0.1" in notes(free)
    assert RolloverSavings.of(free.roll_over().grow(30).history()).since() > 500_000


def test_a_change_of_model_is_priced_request_by_request_and_units_are_never_added():
    talk = Talk().grow(3)
    talk.model = "lab/credits"
    talk.turn(40_000, cold=True)
    talk.model = "ollama/unknown"
    spend = talk.grow(2).history().spend
    assert (spend.calls, spend.unpriced) == (6, {"ollama/unknown": 2})
    assert spend.bills["credits"].cost == pytest.approx(4.05)
    assert spend.main.cost == pytest.approx(Talk().grow(3).history().spend.main.cost)
    assert talk.history().unit == "tokens"
    talk.model = "lab/flat"
    assert "Left out: 3 model calls without a price in USD" in notes(talk.grow(20))


@pytest.mark.parametrize("cost", [0, -1, None, "free", {"total": float("nan")}])
def test_a_cost_that_says_nothing_is_not_zero_and_the_calls_count_in_tokens(cost):
    history = Talk("ollama/unknown").grow(12, cost=cost).history()
    assert (history.spend.in_money, sum(history.spend.unpriced.values())) == (None, 12)
    assert history.bill.cost == pytest.approx(75_000 * 1.25 + 495_000 * 0.1 + 1_200 * 5)


def test_hourly_heartbeats_on_a_large_idle_context_are_the_bill_and_the_advice_says_what_stops_them():
    talk = Talk().turn(150_000)
    for _ in range(24):
        talk.heartbeat(150_000)
    bill = talk.history().spend.main
    assert bill.by_cause["heartbeat"] / bill.cost == pytest.approx(24 / 25)
    assert "`keeper-tui advise` shows what would lower that" in notes(talk)
    assert "heartbeat" not in notes(Talk().grow(30).heartbeat(15_000))


def test_a_scheduled_turn_is_named_with_all_its_requests():
    requests = Talk().turn(20_000).turn(21_000, 22_000, text="[cron:a1 nightly] Check.").turn(23_000).calls
    assert [one.cause for one in requests] == ["conversation", "scheduled", "scheduled", "conversation"]
    assert Talk().turn(20_000, text="[OpenClaw exec completion]").calls[0].cause == "wake"


# The replay


@given(
    st.lists(
        st.tuples(st.sampled_from(["turn", "cold", "beat", "reset", "rewind"]), st.integers(9_000, 300_000)),
        min_size=1,
    )
)
def test_without_a_rollover_the_replay_gives_the_real_bill(events):
    talk = Talk("lab/tiered")
    for event, size in events:
        if event == "beat":
            talk.heartbeat(size)
        elif event == "rewind":  # the next call builds on an earlier one than the last
            talk.generations.append(talk.generations[-1][:2])
            talk.turn(size)
        else:
            (talk.reset() if event == "reset" else talk).turn(size, size + 700, cold=event == "cold")
    history = talk.history(compaction_tokens=280_000)
    assert Replay.of(history).run().totals.cost == pytest.approx(history.spend.main.cost)


def test_a_replayed_rollover_costs_what_a_real_one_did():
    replayed = Replay.of(Talk().grow(30).history()).run(100_000).totals
    real = Talk().grow(17).roll_over(24_000).turn(30_000).grow(12).history()
    assert (replayed.rollovers, replayed.cost) == (1, pytest.approx(real.spend.main.cost))


def test_a_rollover_falls_only_between_turns():
    talk = Talk().turn(*range(20_000, 200_000, 10_000))
    assert Replay.of(talk.history()).run(60_000).totals.rollovers == 0
    assert Replay.of(talk.grow(1).history()).run(60_000).prompts[-2:] == [190_000, 54_000]


def test_cache_writes_that_dominate_are_shown_and_no_warm_cache_is_assumed():
    talk = Talk()
    for _ in range(10):
        talk.grow(1, cold=True, pause=7_200).grow(2)
    bill = talk.history().spend.main
    assert bill.by_part["cache_write"] / bill.cost > 0.7
    run = Replay.of(talk.history()).run(80_000)
    assert run.totals.uncached_input_tokens > sum(run.prompts[::3])
    assert "In 9 cases it had expired during a pause" in notes(talk)
    assert "without a pause" in notes(Talk().grow(1).grow(1).grow(20, cold=True))
    assert "cache missed" not in notes(Talk().grow(30))


def test_it_recommends_the_highest_threshold_near_the_cheapest_and_none_below_the_floor():
    found = Recommendation.of(Talk().grow(150, by=2_000).history())
    options = found.candidates.options
    near = [one.rollover_total_tokens for one in options if one.cost <= 1.05 * min(o.cost for o in options)]
    assert found.best.rollover_total_tokens == max(near) > min(near)
    assert options[-1].rollover_total_tokens == 60_000
    assert "lower min_idle_seconds" in " ".join(found.notes(120))


@pytest.mark.parametrize(("turns", "said"), [(0, "too short"), (9, "too short"), (14, "does not pay")])
def test_it_says_why_it_recommends_nothing(turns, said):
    found = Recommendation.of(Talk().grow(turns).history())
    assert found.best is None
    assert said in found.verdict


def test_the_restart_is_measured_from_earlier_rollovers_with_the_rereading():
    restart = (
        Talk().grow(40, by=2_000).roll_over(27_000).grow(3, by=9_000).grow(40, by=2_000).history().restart
    )
    assert restart == (27_000, 21_000, 1)


# Saved so far


def test_saved_is_the_bill_of_the_same_conversation_without_the_rollover_less_the_real_one():
    rolled = Talk().grow(30).roll_over().turn(39_000).grow(39)
    history = rolled.history()
    saved = Talk().grow(70).history().spend.main.cost - history.spend.main.cost
    assert RolloverSavings(history).since() == pytest.approx(saved)
    assert RolloverSavings(history).cuts()[rolled.marker] == (
        39_000,
        pytest.approx(RolloverSavings(history).since()),
    )
    compacting = rolled.history(compaction_tokens=180_000)
    assert max(Replay.of(compacting).run().prompts) in range(180_000, 185_000)
    assert RolloverSavings(compacting).since() < saved
    assert RolloverSavings(history).since(rolled.now + 1) == 0


def test_saved_can_be_negative_and_only_a_rollover_saves():
    talk = Talk().grow(3).roll_over().grow(1)
    assert RolloverSavings.of(talk.history()).since() < 0
    assert RolloverSavings.of(talk.history(resumed={talk.marker})) is None
    assert RolloverSavings.of(Talk().grow(30).reset().grow(5).history()) is None


# Thresholds


@pytest.mark.parametrize(
    ("turn", "rules", "rollover"),
    [
        (20_000, Rules(), 172_795),
        (52_000, Rules(), 148_000),
        (150_000, Rules(), 172_795),
        (52_000, Rules(rollover_tokens=190_000), 190_000),
    ],
)
def test_the_default_threshold_leaves_room_for_a_large_turn(turn, rules, rollover):
    history = Talk().turn(90_000).turn(90_000 + turn // 2, 90_000 + turn).grow(3).history()
    limits = limits_for(rules, BOOK.lookup("lab/tiered"), None, None, Tuning(turn_sizes(history)))
    assert limits.rollover == rollover
    assert ("largest turn, 52,000" in limits.why) == (rollover == 148_000)


def test_economy_only_lowers_a_threshold_and_only_where_it_is_on():
    def rollover(rules, start=None):
        return limits_for(rules, None, None, start, Tuning(economy_tokens=100_000)).rollover

    assert (rollover(Rules()), rollover(ECONOMY), rollover(ECONOMY, start=60_000)) == (
        235_000,
        100_000,
        120_000,
    )
    assert rollover(replace(ECONOMY, rollover_tokens=80_000)) == 80_000


@pytest.mark.parametrize(
    ("tokens", "idle", "running", "state", "action"),
    [
        (105_000, 200, False, "waiting for cold cache", "deferred"),
        (105_000, 300, False, "due", "rollover"),
        (110_000, 200, False, "due", "rollover"),
        (200_000, 60, False, "waiting for idle", "deferred"),
        (200_000, 900, True, "waiting for turn", "deferred"),
    ],
)
def test_economy_prefers_a_cold_cache_and_waives_no_check(tokens, idle, running, state, action):
    limits = limits_for(ECONOMY, None, None, None, Tuning((), 100_000, cache_expires_at=1_300))
    activity = Activity(GenerationStart("id", "first", 0), spoke_at=1_000, moved_at=1_000)
    made = decide(
        Facts(Session("k", running=running), ECONOMY, Reading(activity)),
        Count(tokens, "fresh"),
        limits,
        1_000 + idle,
    )
    assert (made.state, made.action) == (state, action)
    assert "economy" in made.reason


def test_economy_does_not_flap():
    talk, held, taken, advised = Talk(), None, [], []
    for turn in range(150):
        history = talk.grow(1, by=1_000 + turn * 37 % 4_000, cold=turn % 9 == 0).history()
        held = economy_choice(history, held)
        if held.rollover_tokens:
            taken.append(held.rollover_tokens)
            advised.append(economy_choice(history, None).rollover_tokens)
            if talk.size >= held.rollover_tokens:
                talk.roll_over()
    steady, fickle = ([tokens for tokens, _ in groupby(each)] for each in (taken, advised))
    assert len(talk.generations) > 4
    assert len(steady) == len(set(steady)) <= 2
    assert len(fickle) > len(set(fickle)), "the advice itself goes to and fro"


def test_economy_gives_up_a_threshold_that_has_become_dear_but_only_with_a_new_generation_and_day():
    history = Talk().grow(100, by=3_000).history()
    assert economy_choice(history, Choice(230_000, history.calls[50].at)).rollover_tokens == 230_000
    assert economy_choice(history, Choice(230_000, history.calls[0].at - 60)).rollover_tokens == 230_000
    assert economy_choice(history, Choice(230_000, 0)).rollover_tokens < 150_000


def test_the_estimator_warns_of_an_absurd_cheapest_threshold():
    absurd = Scenario().changed(turns=300, post_rollover_prompt_tokens=3_000, growth_per_turn=500)
    assert any("only on paper" in warning for warning in Estimate.of(absurd).warnings())
    assert list(Estimate.of(Scenario()).warnings()) == []
