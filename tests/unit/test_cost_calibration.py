from dataclasses import replace

import pytest

from keeper_core.cost.calibration import fit, fitted
from keeper_core.cost.generation import Workload
from keeper_core.cost.scenario import Scenario
from keeper_core.gateway.messages import Usage


def requests(prompts, output=2_000, hit=1):
    cached = [int(min(before, prompt) * hit) for before, prompt in zip([0, *prompts], prompts, strict=False)]
    return [Usage(0, prompt - part, part, 0, output) for prompt, part in zip(prompts, cached, strict=True)]


def generation(turns, start=48_000, **how):
    return requests([start + 8_000 * turn for turn in range(turns)], **how)


def test_the_reference_run_gives_the_reference_workload_back():
    assert fit(generation(25) + generation(15), Workload()) == Workload()


def test_heartbeats_on_the_full_context_do_not_thin_the_growth():
    talk = generation(10)
    beats = requests([talk[-1].prompt + 30 * beat for beat in range(1, 300)], output=5)
    assert fit(talk + beats, Workload()) == Workload()


@pytest.mark.parametrize("after", [5, 10])
@pytest.mark.parametrize("beats", [1, 50])
def test_heartbeats_on_a_light_context_are_no_reset(after, beats):
    talk = generation(10)
    assert fit(talk[:after] + requests([3_000] * beats, output=5) + talk[after:], Workload()) == Workload()


def test_a_compaction_is_not_taken_for_the_restart_size():
    workload = fit(generation(20, start=30_000) + generation(5, start=70_000), Workload())
    assert (workload.initial_prompt_tokens, workload.post_rollover_prompt_tokens) == (70_000, 30_000)
    assert workload.growth_per_turn == 8_000


def test_the_large_results_of_a_tool_loop_count_in_full():
    workload = fit(requests([20_000, 20_500, 21_000, 59_500, 60_000], output=100), Workload())
    assert workload.growth_per_turn == 10_000


def test_the_cache_hit_rate_is_measured():
    assert fit(generation(10, hit=0.6), Workload()).cache_hit_percent == 60


def test_a_record_that_starts_midway_keeps_the_typical_restart_size():
    assert fit(generation(5, start=200_000), Workload()).post_rollover_prompt_tokens == 48_000


def test_a_prompt_that_never_grows_is_fitted_as_such():
    workload = fit(requests([9_000] * 5), Workload())
    assert (workload.growth_per_turn, workload.turns) == (0, 5)


@pytest.mark.parametrize("turns", [0, 1, 2])
def test_too_few_requests_give_the_typical_workload_and_say_so(turns):
    scenario = fitted(Scenario(), generation(turns, start=5_000))
    assert replace(scenario.workload, handover_output_tokens=0) == Workload()
    assert scenario.notes[0].startswith("Too little usage")
