"""The policy, its limits and the token count: pure functions of a session and the time."""

from dataclasses import replace
from datetime import datetime
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from keeper_core.config import Rules
from keeper_core.gateway.activity import Activity, GenerationStart
from keeper_core.gateway.sessions import Session
from keeper_core.gateway.setup import ResetRule
from keeper_core.gateway.wire import Task
from keeper_core.policy.assessment import assess
from keeper_core.policy.decision import decide
from keeper_core.policy.facts import Facts, Reading
from keeper_core.policy.limits import limits_for
from keeper_core.policy.tokens import Count, count_tokens
from keeper_core.prices.rates import Pricing, Rates, Tier
from keeper_core.state.manifest import Outline
from keeper_core.state.overflows import Overflow, Overflows

NOW, DAY = 1_800_000_000, 86_400
MANAGED = Rules(managed=True)


def tiers(*aboves):
    return Pricing(Rates(1, 1, 1), tuple(Tier(above, Rates(2, 2, 2)) for above in aboves))


def decision(tokens, *, age=DAY, idle=600, rules=MANAGED, running=False, tasks=(), archive=None, **birth):
    session = Session("agent:main:x", "id", tokens=tokens, tokens_fresh=True, window=10**6, running=running)
    spoke_at = None if idle is None else NOW - idle
    activity = Activity(
        GenerationStart("id", "first", NOW - age, **birth), tasks=tasks, spoke_at=spoke_at, moved_at=spoke_at
    )
    limits = limits_for(rules, None, session.window)
    return decide(
        Facts(session, rules, Reading(activity), last_archive=archive),
        count_tokens(session, activity),
        limits,
        NOW,
    )


@pytest.mark.parametrize(
    ("tokens", "level", "action"),
    [
        (189_999, "ok", "none"),
        (190_000, "checkpoint", "checkpoint"),
        (234_999, "checkpoint", "checkpoint"),
        (235_000, "rollover", "rollover"),
        (254_999, "rollover", "rollover"),
        (255_000, "emergency", "rollover"),
    ],
)
def test_each_threshold_is_reached_at_its_own_value(tokens, level, action):
    made = decision(tokens)
    assert (made.level, made.action) == (level, action)


def test_a_rollover_waits_for_the_idle_time_and_an_emergency_does_not():
    waiting = decision(240_000, idle=119)
    assert (waiting.action, waiting.state, waiting.changes_at) == ("deferred", "waiting for idle", NOW + 1)
    assert decision(240_000, idle=120).action == decision(255_000, idle=0).action == "rollover"


def test_age_counts_only_above_half_the_checkpoint_and_still_waits_for_idle():
    assert decision(95_000, age=50 * DAY).action == "none"
    assert decision(95_001, age=44 * DAY).changes_at == NOW + DAY
    assert decision(95_001, age=45 * DAY).action == "rollover"
    assert decision(95_001, age=45 * DAY, idle=60).action == "deferred"


@pytest.mark.parametrize(
    ("work", "state"),
    [
        ({"running": True}, "waiting for turn"),
        ({"tasks": (Task("subagent", "", "running"),)}, "waiting for subagent"),
        ({"tasks": (Task("cli", "", "queued"),)}, "waiting for task"),
    ],
)
def test_even_an_emergency_waits_for_work(work, state):
    made = decision(300_000, **work)
    assert (made.action, made.state) == ("deferred", state)


@pytest.mark.parametrize(
    ("rules", "state"),
    [
        (Rules(), "due"),
        (replace(MANAGED, held=True), "held"),
        (replace(MANAGED, snoozed_until=NOW + 1), "snoozed"),
    ],
)
def test_what_the_user_set_aside_is_left_alone(rules, state):
    made = decision(300_000, rules=rules)
    assert (made.action, made.state) == ("none", state)


def test_a_snooze_ends():
    assert decision(300_000, rules=replace(MANAGED, snoozed_until=NOW)).action == "rollover"


def test_a_generation_that_holds_only_its_note_is_never_rolled_over():
    assert decision(300_000, age=90 * DAY, idle=None, marker="m").state == "note only"


@pytest.mark.parametrize(
    ("archived_ago", "idle", "action"), [(899, 10, "none"), (900, 10, "checkpoint"), (900, 901, "none")]
)
def test_a_checkpoint_is_retaken_for_new_messages_at_most_every_15_minutes(archived_ago, idle, action):
    at = NOW - archived_ago
    archive = SimpleNamespace(session_id="id", created_at=at, outline=Outline(newest_at=at))
    assert decision(200_000, idle=idle, archive=archive).action == action


@pytest.mark.parametrize(
    ("pricing", "window", "limit", "rollover"),
    [
        (tiers(272_000), 1_050_000, 272_000, 235_000),
        (tiers(200_000, 500_000), 1_000_000, 200_000, 172_795),
        (tiers(100_000), 1_000_000, 100_000, 86_398),
        (tiers(32_000, 128_000), 1_000_000, 128_000, 110_589),
        (tiers(), 128_000, 128_000, 110_589),
        (tiers(512_000), 1_000_000, 272_000, 235_000),
        (None, None, 272_000, 235_000),
    ],
)
def test_the_limit_is_the_smallest_of_default_tier_and_window(pricing, window, limit, rollover):
    limits = limits_for(MANAGED, pricing, window)
    assert (limits.limit, limits.rollover) == (limit, rollover)


def test_a_tier_is_skipped_by_the_generations_real_start():
    assert limits_for(MANAGED, tiers(100_000), None, start_tokens=70_000).limit == 272_000
    assert limits_for(MANAGED, tiers(32_000), None, start_tokens=9000).limit == 32_000


sizes = st.none() | st.integers(1, 10**7)


@given(sizes, sizes, sizes, sizes, st.lists(st.integers(1, 10**7)))
def test_thresholds_are_always_in_order_and_by_default_within_the_limit(low, middle, high, window, aboves):
    rules = Rules(checkpoint_tokens=low, rollover_tokens=middle, emergency_tokens=high)
    limits = limits_for(rules, tiers(*sorted(aboves)), window)
    assert 0 < limits.checkpoint <= limits.rollover <= limits.emergency
    assert limits.rollover == middle if middle else limits.rollover <= limits.limit


@pytest.mark.parametrize(
    ("row", "seen", "count"),
    [
        ({"tokens": 900}, {"reply_tokens": 800}, Count(900, "fresh")),
        ({"tokens": 900, "tokens_fresh": False}, {"reply_tokens": 800}, Count(800, "stale")),
        ({"tokens": None}, {"reply_tokens": 800}, Count(800, "stale")),
        ({"tokens": 0}, {}, Count(None, "unknown")),
        ({"tokens": None}, {"context_chars": 4000}, Count(1000, "estimate")),
        ({"tokens": 900}, {"reply_tokens": 90_000, "reply_seq": 2, "total": 4}, Count(90_000, "stale")),
        ({"tokens": 3_000_000}, {"context_chars": 9000}, Count(3_000_000, "suspect")),
        ({"tokens": 128_000}, {"context_chars": 9000}, Count(128_000, "suspect")),
        ({"tokens": 215_000}, {"context_chars": 800_000}, Count(215_000, "confirmed")),
    ],
)
def test_a_count_says_how_far_it_can_be_trusted(row, seen, count):
    session = Session("key", **{"tokens_fresh": True, "window": 128_000, **row})
    assert count_tokens(session, Activity(**seen)) == count


@pytest.mark.parametrize("tokens", [None, 10**6])
def test_an_unknown_or_suspect_count_starts_nothing(tokens):
    assert decision(tokens, age=90 * DAY).action == "none"


def assessed(tokens, rules=MANAGED, window=10**6, **facts):
    session = Session("agent:main:x", "id", tokens=tokens, tokens_fresh=True, window=window)
    activity = Activity(
        GenerationStart("id", "first", NOW - DAY), spoke_at=NOW - 1, moved_at=NOW - 1, reply_tokens=tokens
    )
    return assess(Facts(session, rules, Reading(activity), **facts), NOW)


def test_another_sessions_overflow_makes_no_emergency_and_binds_none_that_works_above_it():
    below, above = (assessed(tokens, overflow_tokens=130_000).decision for tokens in (129_000, 160_000))
    assert (below.level, below.state, above.level) == ("rollover", "waiting for idle", "ok")


def test_a_success_lifts_a_learnt_limit_for_good():
    overflows, stuck = Overflows(), Overflow(130_000, at=NOW)
    overflows.add("m", stuck)
    earlier = Session("k", model_name="m", tokens=160_000, tokens_fresh=True, updated_at=NOW - 1)
    overflows.lift_by(earlier)
    assert overflows.limit("m", NOW) == 130_000
    overflows.lift_by(replace(earlier, updated_at=NOW + 1))
    overflows.add("m", stuck)
    assert overflows.limit("m", NOW + 2) is None


@pytest.mark.parametrize(("window", "rollover"), [(128_000, 93_309), (10**6, 110_589)])
def test_an_emergency_level_below_the_default_threshold_is_accepted_and_obeyed(window, rollover):
    rules = Rules(managed=True, emergency_tokens=120_000)
    limits = assessed(1, rules, window).limits
    assert (rules.disorder(), limits.rollover, limits.emergency) == (None, rollover, 120_000)


@pytest.mark.parametrize(
    ("rule", "spoke", "reset", "is_due"),
    [
        (ResetRule(), "01 09:00", "09 09:00", False),
        (ResetRule(at_hour=4), "01 23:00", "02 07:00", True),
        (ResetRule(at_hour=4), "02 05:00", "03 03:59", False),
        (ResetRule(idle_minutes=60), "01 09:00", "01 09:59", False),
        (ResetRule(at_hour=4, idle_minutes=60), "01 09:00", "01 10:01", True),
    ],
)
def test_a_reset_is_openclaws_only_if_its_rule_was_due(rule, spoke, reset, is_due):
    assert (
        rule.was_due(*(datetime.fromisoformat(f"2026-01-{at}").timestamp() for at in (spoke, reset)))
        is is_due
    )
