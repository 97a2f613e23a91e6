"""Play a workload through, request by request, with and without rollovers."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from keeper_core.cost.pricing import Pricing

COMPACTION_KEEPS = 20_000  # OpenClaw's default for the recent messages that survive a compaction
COMPACTION_SUMMARY = 2_000


@dataclass(frozen=True)
class Workload:
    """The defaults are the reference scenario. 0 turns the handover call, or compaction, off."""

    turns: int = 40
    initial_prompt_tokens: int = 48_000
    growth_per_turn: int = 8_000
    output_per_turn: int = 2_000
    rollover_total_tokens: int = 235_000
    post_rollover_prompt_tokens: int = 48_000
    cache_hit_percent: float = 100
    handover_output_tokens: int = 0
    compaction_tokens: int = 0


class Request(NamedTuple):
    kind: Literal["turn", "handover", "compaction"]
    prompt: int
    cached: int
    output: int

    @property
    def total(self) -> int:
        return self.prompt + self.output

    def cost(self, pricing: Pricing) -> float:
        return pricing.request_cost(self.prompt, self.cached, self.output)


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
    """`prompts` and `spent` have one entry for each turn; `spent` is the cost so far."""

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


def compare(workload: Workload, pricing: Pricing) -> Comparison:
    return Comparison(simulate(workload, pricing, rolling=False), simulate(workload, pricing, rolling=True))


def simulate(workload: Workload, pricing: Pricing, *, rolling: bool) -> Run:
    threshold = workload.rollover_total_tokens if rolling else math.inf
    requests: list[Request] = []
    prompts: list[int] = []
    spent: list[float] = []
    cost, rollovers, compactions = 0.0, 0, 0
    upcoming = first_generation(workload)
    while len(prompts) < workload.turns:
        request = next(upcoming)
        requests.append(request)
        cost += request.cost(pricing)
        if request.kind != "turn":
            continue
        prompts.append(request.prompt)
        spent.append(cost)
        if len(prompts) == workload.turns:
            break
        if request.total >= threshold:
            upcoming, rollovers = later_generation(workload), rollovers + 1
        elif 0 < workload.compaction_tokens <= request.total:
            upcoming, compactions = _after_compaction(workload, request), compactions + 1
    first_tier = pricing.tiers[0].above if pricing.tiers else math.inf
    totals = Totals(
        turns=workload.turns,
        total_tokens=sum(request.total for request in requests),
        cached_input_tokens=sum(request.cached for request in requests),
        uncached_input_tokens=sum(request.prompt - request.cached for request in requests),
        output_tokens=sum(request.output for request in requests),
        long_context_requests=sum(request.prompt > first_tier for request in requests),
        rollovers=rollovers,
        compactions=compactions,
        cost=cost,
    )
    return Run(totals, prompts, spent)


def first_generation(workload: Workload) -> Iterator[Request]:
    """Its requests, without end."""
    return _growing(workload, Request("turn", workload.initial_prompt_tokens, 0, workload.output_per_turn))


def later_generation(workload: Workload) -> Iterator[Request]:
    """Its requests, without end. Where the handover is counted, it is the one that fills the cache."""
    restart = Request("turn", workload.post_rollover_prompt_tokens, 0, workload.output_per_turn)
    if workload.handover_output_tokens:
        restart = restart._replace(kind="handover", output=workload.handover_output_tokens)
    return _growing(workload, restart)


def _after_compaction(workload: Workload, last: Request) -> Iterator[Request]:
    """The summary is asked for under another system prompt, so none of that request is cached."""
    yield Request("compaction", last.prompt, 0, COMPACTION_SUMMARY)
    kept = min(last.prompt, workload.post_rollover_prompt_tokens + COMPACTION_KEEPS)
    yield from first_generation(replace(workload, initial_prompt_tokens=kept))


def _growing(workload: Workload, request: Request) -> Iterator[Request]:
    while True:
        yield request
        cached = round(request.prompt * workload.cache_hit_percent / 100)
        request = Request("turn", request.prompt + workload.growth_per_turn, cached, workload.output_per_turn)


def _percent(part: float, whole: float) -> float:
    return 100 * part / whole if whole else 0.0
