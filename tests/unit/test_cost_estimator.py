import pytest
from hypothesis import given
from hypothesis import strategies as st

from keeper_core.advice.estimate import Estimate
from keeper_core.advice.parameters import PARAMETERS
from keeper_core.advice.payback import HANDOVER_OUTPUT, payback
from keeper_core.advice.scenario import REFERENCE_PRICING, Scenario, Surcharge
from keeper_core.advice.simulation import Estimator, Totals, advise
from keeper_core.advice.workload import Workload
from keeper_core.prices.rates import Pricing, Rates, Tier

TWO_TIERS = Pricing(
    Rates(1, 0.1, 4, 1.25), (Tier(32, Rates(2, 0.3, 6, 2.5)), Tier(128, Rates(4, 0.4, 12, 5)))
)
small_workloads = st.builds(
    Workload,
    turns=st.integers(1, 25),
    initial_prompt_tokens=st.integers(1, 60),
    growth_per_turn=st.integers(0, 8),
    output_per_turn=st.integers(0, 5),
    rollover_total_tokens=st.integers(1, 200),
    post_rollover_prompt_tokens=st.integers(1, 60),
    cache_hit_percent=st.sampled_from([0, 50, 100]),
    handover_output_tokens=st.integers(0, 3),
    compaction_tokens=st.sampled_from([0, 0, 90]),
)


def rolling(**changes):
    scenario = Scenario().changed(**changes)
    return Estimator(scenario.workload, scenario.pricing).compare().with_keeper.totals


def test_the_reference_scenario():
    result = Estimator(Workload(), REFERENCE_PRICING).compare()
    without, with_keeper = result.without_keeper.totals, result.with_keeper.totals
    assert without == Totals(40, 8_240_000, 7_800_000, 360_000, 80_000, 11, 0, 0, pytest.approx(264.65))
    assert with_keeper == Totals(40, 5_240_000, 4_760_000, 400_000, 80_000, 0, 1, 0, pytest.approx(169.5))
    assert (round(result.token_savings_percent, 1), round(result.cost_savings_percent, 1)) == (36.4, 36.0)


@pytest.mark.parametrize(
    ("turns", "threshold", "rollovers"), [(25, 235_000, 0), (26, 242_000, 1), (26, 242_001, 0)]
)
def test_prompt_plus_output_reaches_the_threshold_but_not_on_the_last_turn(turns, threshold, rollovers):
    assert rolling(turns=turns, rollover_total_tokens=threshold).rollovers == rollovers


def test_multipliers_of_1_remove_the_surcharge_and_still_count_long_requests():
    totals = rolling(rollover_total_tokens=10**6, long_input_multiplier=1, long_output_multiplier=1)
    assert totals.long_context_requests == 11
    assert totals.cost == pytest.approx(0.36 * 125 + 7.8 * 12.5 + 0.08 * 750)


def test_new_input_pays_for_the_cache_write():
    assert rolling(cache_write_rate=150).cost == pytest.approx(169.5 + 0.4 * 25)


def test_cache_misses_are_paid_as_input():
    assert rolling(cache_hit_percent=75).cost == pytest.approx(169.5 + 4.76 / 4 * (125 - 12.5))


def test_the_handover_is_an_uncached_request_that_the_next_turn_builds_on():
    totals = rolling(turns=26, handover_output_tokens=100)
    assert totals.turns == 26
    assert totals.total_tokens - rolling(turns=25).total_tokens == 48_100 + 58_000
    assert totals.uncached_input_tokens - rolling(turns=25).uncached_input_tokens == 48_000 + 8_000


def test_compaction_reads_the_whole_prompt_and_keeps_the_recent_part():
    run = Estimator(Workload(turns=21, compaction_tokens=200_000), REFERENCE_PRICING).without_rollovers
    assert run.prompts[-2:] == [200_000, 68_000]
    assert run.totals.compactions == 1
    assert run.totals.uncached_input_tokens == 200_000 + 200_000 + 68_000


def test_payback_agrees_with_the_estimator():
    def savings(turns):
        workload = Workload(
            1 + turns, 120_000, rollover_total_tokens=122_000, handover_output_tokens=HANDOVER_OUTPUT
        )
        return Estimator(workload, REFERENCE_PRICING).compare().cost_savings

    turns = payback(REFERENCE_PRICING, 120_000, 48_000).turns
    assert savings(turns - 1) < 0 <= savings(turns)


@given(small_workloads)
def test_a_run_follows_the_rules_turn_by_turn(workload):
    prompt, cached, cost, prompts = workload.initial_prompt_tokens, 0, 0, []
    restart, output = workload.post_rollover_prompt_tokens, workload.output_per_turn

    def grown(prompt):
        return prompt + workload.growth_per_turn, round(prompt * workload.cache_hit_percent / 100)

    for turns_left in reversed(range(workload.turns)):
        prompts.append(prompt)
        cost += TWO_TIERS.request_cost(prompt, cached, output)
        if turns_left and prompt + output >= workload.rollover_total_tokens:
            prompt, cached = restart, 0
            if workload.handover_output_tokens:
                cost += TWO_TIERS.request_cost(restart, 0, workload.handover_output_tokens)
                prompt, cached = grown(restart)
        elif turns_left and 0 < workload.compaction_tokens <= prompt + output:
            cost += TWO_TIERS.request_cost(prompt, 0, 2_000)
            prompt, cached = min(prompt, restart + 20_000), 0
        else:
            prompt, cached = grown(prompt)
    run = Estimator(workload, TWO_TIERS).compare().with_keeper
    assert (run.prompts, run.totals.cost) == (prompts, pytest.approx(cost))


@given(small_workloads)
def test_the_search_finds_what_trying_every_threshold_finds(workload):
    estimator = Estimator(workload, TWO_TIERS)
    never = 10**9
    thresholds = [
        *range(workload.post_rollover_prompt_tokens + 1, (workload.compaction_tokens or 280) + 1),
        never,
    ]
    costs = {threshold: estimator.run(threshold).totals.cost for threshold in thresholds}
    least = min(costs.values())
    advice = advise(estimator)
    highest = advice.highest_within_5_percent
    assert advice.cheapest.cost == pytest.approx(least)
    assert (highest.rollover_total_tokens or never) == max(t for t in costs if costs[t] <= least * 1.05)
    assert highest.rollovers == estimator.run(highest.rollover_total_tokens or never).totals.rollovers


@pytest.mark.parametrize(
    ("changes", "verdict"),
    [
        ({}, "Rolling over saves 95.15 credits (36.0%)."),
        ({"turns": 10, "rollover_total_tokens": 55_000}, "Rolling over costs more: "),
        ({"turns": 5}, "This run never rolls over."),
        ({"input_rate": 0, "cached_input_rate": 0, "output_rate": 0}, "Rolling over costs the same."),
    ],
)
def test_the_verdict(changes, verdict):
    assert Estimate.of(Scenario().changed(**changes)).verdict.startswith(verdict)


@pytest.mark.parametrize(
    ("scenario", "warning"),
    [
        (Scenario().changed(compaction_tokens=180_000), "OpenClaw compacts before"),
        (Scenario(window=200_000), "outgrows the window of 200,000"),
        (Scenario().changed(turns=1_000), "outgrows any usual window"),
        (Scenario().changed(rollover_total_tokens=40_000), "every turn rolls over"),
    ],
)
def test_figures_that_would_mislead_carry_a_warning(scenario, warning):
    (said,) = Estimate.of(scenario).warnings()
    assert warning in said


def test_tiers_keep_their_proportions_even_through_a_price_of_zero():
    pricing = Scenario(listed=TWO_TIERS).changed(input_rate=0).changed(input_rate=10).pricing
    assert [tier.rates.input for tier in pricing.tiers] == [20, 40]
    assert pricing.tiers[0].rates.cached_input == pytest.approx(0.3)
    assert pricing.source.endswith("edited")


def test_tiers_can_be_moved_added_and_removed():
    def edges(scenario):
        return [tier.above for tier in scenario.pricing.tiers]

    assert edges(Scenario(listed=TWO_TIERS).changed(long_context_threshold=200)) == [200]
    assert edges(Scenario(listed=TWO_TIERS).changed(long_context_threshold=0)) == []
    assert edges(Scenario(further_tiers=(Surcharge(100_000, 1.5, 1),))) == [100_000, 272_000]
    assert edges(Scenario(listed=Pricing(TWO_TIERS.base)).changed(long_input_multiplier=2)) == [272_000]


def test_every_value_is_a_parameter_that_reads_back_as_shown():
    values = Scenario().values
    assert {name: each.parse(each.show(values[name])) for name, each in PARAMETERS.items()} == values
