"""A workload, and what one generation of it costs turn by turn."""

from bisect import bisect_left
from dataclasses import dataclass
from itertools import accumulate, repeat
from typing import NamedTuple

from keeper_core.prices.rates import Pricing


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


class ExtraRequest(NamedTuple):
    """A model call that is no turn: a handover or a compaction. None of its prompt is cached."""

    prompt: int
    output: int

    def cost(self, pricing: Pricing) -> float:
        return pricing.request_cost(self.prompt, 0, self.output)


class SmoothGeneration:
    """One generation of a smooth workload, as if it lasted the whole run. Any real one is its first few turns.

    Its first model call has `start` tokens, wholly uncached. With `handover_output`, that model call is the
    handover, and the first turn builds on it. `spent[n]` is the cost of the handover and n turns.
    """

    def __init__(self, workload: Workload, pricing: Pricing, start: int, handover_output: int = 0) -> None:
        growth, hit_rate = workload.growth_per_turn, workload.cache_hit_percent / 100
        self.handover = ExtraRequest(start, handover_output) if handover_output else None
        first = start + growth if self.handover else start
        self.output = workload.output_per_turn
        self.prompts = [first + growth * turn for turn in range(workload.turns)]
        self.cached = [round((prompt - growth) * hit_rate) for prompt in self.prompts]
        if not self.handover:
            self.cached[0] = 0
        costs = map(pricing.request_cost, self.prompts, self.cached, repeat(self.output))
        self.spent = list(accumulate(costs, initial=self.handover.cost(pricing) if self.handover else 0.0))

    def turns_to_reach(self, size: float) -> int:
        """The turn whose prompt plus output first reaches `size`; past the run's end if none does."""
        return bisect_left(self.prompts, size - self.output) + 1
