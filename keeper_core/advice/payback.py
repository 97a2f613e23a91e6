"""What a session's next model call costs, and how soon a rollover now would pay for itself."""

from dataclasses import dataclass
from itertools import accumulate

from keeper_core.advice.workload import Workload
from keeper_core.prices.rates import Pricing

HANDOVER_OUTPUT = 100  # the note asks for no more than an acknowledgement
_HORIZON = range(1, 1_001)  # turns


@dataclass(frozen=True)
class Payback:
    """What a rollover now would cost, and how soon it would pay.

    `turns` is None if the handover is not earned back within 1,000 turns, which is as good as never.
    """

    next_request: float
    next_request_after: float
    handover: float
    turns: int | None
    next_request_cold: float


def payback(
    pricing: Pricing,
    prompt_tokens: int,
    restart_tokens: int,
    growth: int = Workload.growth_per_turn,
    output: int = Workload.output_per_turn,
) -> Payback:
    """Compare going on from `prompt_tokens` with a handover of `restart_tokens`, on a warm cache."""

    def turn_cost(start: int, turn: int) -> float:
        prompt = start + turn * growth
        return pricing.request_cost(prompt, prompt - growth, output)

    handover = pricing.request_cost(restart_tokens, 0, HANDOVER_OUTPUT)
    gains = (turn_cost(prompt_tokens, turn) - turn_cost(restart_tokens, turn) for turn in _HORIZON)
    repaid = (turn for turn, saved in enumerate(accumulate(gains), 1) if saved > 0 and saved >= handover)
    turns = next(repaid, None) if restart_tokens < prompt_tokens else None
    cold = pricing.request_cost(prompt_tokens + growth, 0, output)
    return Payback(turn_cost(prompt_tokens, 1), turn_cost(restart_tokens, 1), handover, turns, cold)
