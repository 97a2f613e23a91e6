"""Find the cheapest rollover threshold, and the highest one that costs little more."""

import math
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass

from keeper_core.cost.estimator import Request, Workload, first_generation, later_generation, simulate
from keeper_core.cost.pricing import Pricing

TOLERANCE_PERCENT = 5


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


class _Generation:
    """By the number of turns that a generation has had: what it has cost, and the size it has reached."""

    def __init__(self, requests: Iterator[Request], pricing: Pricing, turns: int) -> None:
        self.spent = [0.0]
        self.sizes: list[int] = []
        cost = 0.0
        while len(self.sizes) < turns:
            request = next(requests)
            cost += request.cost(pricing)
            if request.kind == "turn":
                self.spent.append(cost)
                self.sizes.append(request.total)

    def turns_to_reach(self, threshold: int) -> int:
        return bisect_left(self.sizes, threshold) + 1


def advise(workload: Workload, pricing: Pricing) -> Advice:
    """Exact: the cost changes only at a size that some turn reaches, and every such size is tried.

    All generations after the first are alike, so a threshold is priced without playing the run through.
    """
    first = _Generation(first_generation(workload), pricing, workload.turns)
    later = _Generation(later_generation(workload), pricing, workload.turns)

    def option(threshold: int) -> Option:
        head, length = first.turns_to_reach(threshold), later.turns_to_reach(threshold)
        whole, rest = divmod(workload.turns - head, length)
        cost = first.spent[head] + later.spent[rest] + (whole * later.spent[length] if whole else 0)
        return Option(threshold, whole + bool(rest), cost)

    # Higher thresholds never fire: the run ends, or OpenClaw compacts, first.
    ceiling = min(max(first.sizes[:-1], default=0), workload.compaction_tokens or math.inf)
    sizes = {int(min(size, ceiling)) for size in (*first.sizes, *later.sizes)}
    thresholds = sorted((size for size in sizes if size > workload.post_rollover_prompt_tokens), reverse=True)
    never = Option(None, 0, simulate(workload, pricing, rolling=False).totals.cost)
    highest_first = [never, *map(option, thresholds)]
    least = min(each.cost for each in highest_first)

    def highest_within(percent: float) -> Option:
        return next(each for each in highest_first if each.cost <= least * (1 + percent / 100))

    rounding_error = 1e-9
    return Advice(highest_within(rounding_error), highest_within(TOLERANCE_PERCENT))
