"""Find the cheapest rollover threshold, and the highest one that costs little more."""

import math
from dataclasses import dataclass

from keeper_core.cost.estimator import Estimator

TOLERANCE_PERCENT = 5
_ROUNDING_PERCENT = 1e-9


@dataclass(frozen=True)
class Option:
    """A threshold of None stands for not rolling over at all."""

    rollover_total_tokens: int | None
    rollovers: int
    cost: float


@dataclass(frozen=True)
class Advice:
    """Each rollover loses context, so the highest threshold near the cheapest is usually the better one."""

    cheapest: Option
    highest_within_5_percent: Option


def advise(estimator: Estimator) -> Advice:
    """Exact: the cost changes only at a size that some turn reaches, and every such size is tried.

    All generations after the first are alike, so a threshold is priced without playing the run through.
    """
    workload, first, later = estimator.workload, estimator.first, estimator.later

    def cost_at(threshold: int) -> float:
        head, length = first.turns_to_reach(threshold), later.turns_to_reach(threshold)
        whole, rest = divmod(workload.turns - head, length)
        return first.spent[head] + (whole and whole * later.spent[length]) + (rest and later.spent[rest])

    costs: dict[int | None, float] = {None: estimator.without_rollovers.totals.cost}
    costs |= {threshold: cost_at(threshold) for threshold in _thresholds(estimator)}
    least = min(costs.values())

    def highest_within(percent: float) -> Option:
        most = least * (1 + percent / 100)
        threshold = next(threshold for threshold, cost in costs.items() if cost <= most)
        rollovers = estimator.run(threshold).totals.rollovers if threshold else 0
        return Option(threshold, rollovers, costs[threshold])

    return Advice(highest_within(_ROUNDING_PERCENT), highest_within(TOLERANCE_PERCENT))


def _thresholds(estimator: Estimator) -> list[int]:
    """Highest first. Any above these never fires, as the run ends or OpenClaw compacts before it."""
    workload, first, later = estimator.workload, estimator.first, estimator.later
    if workload.turns == 1:
        return []
    highest = int(min(first.prompts[-2] + first.output, workload.compaction_tokens or math.inf))
    sizes = {highest, *(prompt + first.output for prompt in {*first.prompts, *later.prompts})}
    lowest = workload.post_rollover_prompt_tokens + 1
    return sorted((size for size in sizes if lowest <= size <= highest), reverse=True)
