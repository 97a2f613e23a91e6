"""Fit a workload to the requests that a session has really made."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from statistics import fmean

from keeper_core.base.text import plural
from keeper_core.cost.generation import Workload
from keeper_core.cost.payback import HANDOVER_OUTPUT
from keeper_core.cost.scenario import Scenario
from keeper_core.gateway.messages import Usage
from keeper_core.gateway.requests import RESTART_SHARE

_FEWEST_STEPS = 2
_HEARTBEAT_OUTPUT, _HEARTBEAT_GROWTH = 20, 200
_LARGEST_RESTART_SHARE = 0.5
_RUN_TO_SHARE, _LONGEST_RUN = 1.5, 1_000


def fit(usage: Sequence[Usage], defaults: Workload) -> Workload | None:
    """None if there are too few requests to tell how the prompt grows.

    Each request of a tool loop is a turn, as each is paid for. Growth is the mean and not the median,
    since a few large tool results are what fills a context.
    """
    generations = _generations(_without_heartbeats(usage))
    steps = [step for generation in generations for step in pairwise(generation)]
    if len(steps) < _FEWEST_STEPS:
        return None
    requests = [request for generation in generations for request in generation]
    growth = max(0, round(fmean(after.prompt - before.prompt for before, after in steps)))
    reusable = sum(min(before.prompt, after.prompt) for before, after in steps)
    reused = sum(min(before.prompt, after.cached) for before, after in steps)
    first = generations[-1][0].prompt
    restart = min(generation[0].prompt for generation in generations)
    if restart > defaults.rollover_total_tokens * _LARGEST_RESTART_SHARE:
        # No fresh context is that large: the record starts midway, or with a big paste.
        restart = defaults.post_rollover_prompt_tokens
    # Run on well past the threshold, or a young session would show no difference at all.
    turns = math.ceil((defaults.rollover_total_tokens * _RUN_TO_SHARE - first) / growth) + 1 if growth else 0
    return replace(
        defaults,
        turns=min(max(turns, len(requests)), _LONGEST_RUN),
        initial_prompt_tokens=first,
        growth_per_turn=growth,
        output_per_turn=round(fmean(request.output for request in requests)),
        post_rollover_prompt_tokens=restart,
        cache_hit_percent=round(100 * reused / reusable, 1),
    )


def fitted(scenario: Scenario, usage: Sequence[Usage]) -> Scenario:
    """`scenario` with a session's own workload, handover included, and a note on how well that is known."""
    defaults = replace(scenario.workload, handover_output_tokens=HANDOVER_OUTPUT)
    workload, seen = fit(usage, defaults), plural(len(usage), "request")
    note = (
        f"Fitted to {seen}." if workload else f"Too little usage to fit ({seen}): this is a typical workload."
    )
    return replace(scenario, workload=workload or defaults, notes=(*scenario.notes, note))


def _without_heartbeats(usage: Sequence[Usage]) -> list[Usage]:
    """A heartbeat adds next to nothing to the prompt, and gets a word or two back."""
    return [
        *usage[:1],
        *(
            request
            for before, request in pairwise(usage)
            if request.output > _HEARTBEAT_OUTPUT or abs(request.prompt - before.prompt) > _HEARTBEAT_GROWTH
        ),
    ]


def _generations(usage: Sequence[Usage]) -> list[list[Usage]]:
    """Split where the prompt falls: at a reset, a rollover or a compaction."""
    generations: list[list[Usage]] = []
    for request in usage:
        if len(generations) > 1 and _resumes(generations[-2], generations[-1], request):
            generations.pop()
        if not generations or request.prompt < generations[-1][-1].prompt * RESTART_SHARE:
            generations.append([])
        generations[-1].append(request)
    return [generation for generation in generations if len(generation) > 1]


def _resumes(earlier: list[Usage], detour: list[Usage], request: Usage) -> bool:
    """After requests on a light context, as some heartbeats are, the prompt is back in one leap."""
    left_at = earlier[-1].prompt
    return request.prompt >= left_at and detour[-1].prompt < (left_at + detour[0].prompt) / 2
