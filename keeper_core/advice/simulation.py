"""Play a workload through, with and without rollovers, and find the thresholds that cost least."""

import math
from dataclasses import dataclass
from functools import cache, cached_property, partial

from keeper_core.advice.workload import ExtraRequest, SmoothGeneration, Workload
from keeper_core.prices.rates import Pricing

COMPACTION_KEEPS = 20_000  # OpenClaw's default for the recent messages that survive a compaction
COMPACTION_SUMMARY = 2_000
TOLERANCE_PERCENT = 5
_ROUNDING_PERCENT = 1e-9


@dataclass(frozen=True)
class Totals:
    turns: int
    total_tokens: int
    cached_input_tokens: int
    uncached_input_tokens: int
    output_tokens: int
    long_context_requests: int
    rollovers: int
    compactions: int
    cost: float


@dataclass(frozen=True)
class Run:
    """One simulated run. `prompts` and `spent`, the cost so far, have one entry for each turn."""

    totals: Totals
    prompts: list[int]
    spent: list[float]


@dataclass(frozen=True)
class Comparison:
    """Savings are negative where rolling over costs more."""

    without_keeper: Run
    with_keeper: Run

    @property
    def cost_savings(self) -> float:
        before, after = self.without_keeper.totals.cost, self.with_keeper.totals.cost
        return 0.0 if math.isclose(before, after, rel_tol=1e-12) else before - after

    @property
    def cost_savings_percent(self) -> float:
        return _percent(self.cost_savings, self.without_keeper.totals.cost)

    @property
    def token_savings(self) -> int:
        return self.without_keeper.totals.total_tokens - self.with_keeper.totals.total_tokens

    @property
    def token_savings_percent(self) -> float:
        return _percent(self.token_savings, self.without_keeper.totals.total_tokens)


class Estimator:
    def __init__(self, workload: Workload, pricing: Pricing) -> None:
        self.workload, self.pricing = workload, pricing
        self._generation = cache(partial(SmoothGeneration, workload, pricing))
        self.first = self._generation(workload.initial_prompt_tokens, 0)
        self.later = self._generation(workload.post_rollover_prompt_tokens, workload.handover_output_tokens)

    def compare(self) -> Comparison:
        return Comparison(self.without_rollovers, self.run(self.workload.rollover_total_tokens))

    @cached_property
    def without_rollovers(self) -> Run:
        return self.run(math.inf)

    def outcome(self, threshold: int | None) -> tuple[int, float]:
        """Count the rollovers and the cost at a threshold that fires, or at none.

        All generations after the first are alike, so the run need not be played through.
        """
        if threshold is None:
            return 0, self.without_rollovers.totals.cost
        first, later = self.first, self.later
        head, length = first.turns_to_reach(threshold), later.turns_to_reach(threshold)
        whole, rest = divmod(self.workload.turns - head, length)
        cost = first.spent[head] + (whole and whole * later.spent[length]) + (rest and later.spent[rest])
        return whole + bool(rest), cost

    def run(self, threshold: float) -> Run:
        """Simulate the workload with this threshold.

        Nothing follows the last turn, and a rollover that is due comes before a compaction.
        """
        workload, pricing = self.workload, self.pricing
        ends_at = min(threshold, workload.compaction_tokens or math.inf)
        prompts: list[int] = []
        spent: list[float] = []
        calls: list[ExtraRequest] = []
        generation, cost, cached, rollovers, compactions = self.first, 0.0, 0, 0, 0
        while True:
            turns = min(generation.turns_to_reach(ends_at), workload.turns - len(prompts))
            prompts += generation.prompts[:turns]
            spent += [cost + so_far for so_far in generation.spent[1 : turns + 1]]
            cached += sum(generation.cached[:turns])
            calls += [generation.handover] if generation.handover else []
            cost = spent[-1]
            if len(prompts) == workload.turns:
                break
            if prompts[-1] + workload.output_per_turn >= threshold:
                generation, rollovers = self.later, rollovers + 1
            else:
                summary = ExtraRequest(prompts[-1], COMPACTION_SUMMARY)
                calls.append(summary)
                cost += summary.cost(pricing)
                kept = min(prompts[-1], workload.post_rollover_prompt_tokens + COMPACTION_KEEPS)
                generation, compactions = self._generation(kept, 0), compactions + 1
        sent = [*prompts, *(call.prompt for call in calls)]
        output = workload.turns * workload.output_per_turn + sum(call.output for call in calls)
        first_tier = pricing.tiers[0].above if pricing.tiers else math.inf
        totals = Totals(
            turns=workload.turns,
            total_tokens=sum(sent) + output,
            cached_input_tokens=cached,
            uncached_input_tokens=sum(sent) - cached,
            output_tokens=output,
            long_context_requests=sum(prompt > first_tier for prompt in sent),
            rollovers=rollovers,
            compactions=compactions,
            cost=cost,
        )
        return Run(totals, prompts, spent)


@dataclass(frozen=True)
class PricedThreshold:
    """A threshold of None stands for not rolling over at all."""

    rollover_total_tokens: int | None
    rollovers: int
    cost: float


@dataclass(frozen=True)
class Advice:
    """The cheapest threshold, and the highest that costs nearly as little.

    Each rollover loses context, so the highest threshold near the cheapest is usually the better one.
    """

    cheapest: PricedThreshold
    highest_within_5_percent: PricedThreshold


def advise(estimator: Estimator, lowest: int = 0) -> Advice:
    """Find the best thresholds from `lowest` up.

    It is exact: the cost changes only at a size that some turn reaches, and every such size is tried.
    """
    thresholds = (None, *(at for at in _thresholds(estimator) if at >= lowest))
    outcomes = {at: estimator.outcome(at) for at in thresholds}
    least = min(cost for _, cost in outcomes.values())

    def highest_within(percent: float) -> PricedThreshold:
        threshold = next(at for at, (_, cost) in outcomes.items() if cost <= least * (1 + percent / 100))
        return PricedThreshold(threshold, *outcomes[threshold])

    return Advice(highest_within(_ROUNDING_PERCENT), highest_within(TOLERANCE_PERCENT))


def curve(estimator: Estimator) -> list[PricedThreshold]:
    """Price no rollover, and then some thresholds spread over all that would fire, highest first."""
    thresholds = _thresholds(estimator)
    spread = (None, *thresholds[:: len(thresholds) // 24 + 1])
    return [PricedThreshold(at, *estimator.outcome(at)) for at in spread]


def _thresholds(estimator: Estimator) -> list[int]:
    """Highest first. Any above these never fires, as the run ends or OpenClaw compacts before it."""
    workload, first, later = estimator.workload, estimator.first, estimator.later
    if workload.turns == 1:
        return []
    highest = int(min(first.prompts[-2] + first.output, workload.compaction_tokens or math.inf))
    sizes = {highest, *(prompt + first.output for prompt in {*first.prompts, *later.prompts})}
    lowest = workload.post_rollover_prompt_tokens + 1
    return sorted((size for size in sizes if lowest <= size <= highest), reverse=True)


def _percent(part: float, whole: float) -> float:
    return 100 * part / whole if whole else 0.0
