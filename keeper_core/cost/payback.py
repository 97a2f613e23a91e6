"""What a session's next request costs, and how soon a rollover now would pay for itself."""

from dataclasses import dataclass

from keeper_core.base.text import plural
from keeper_core.cost.pricing import Pricing, money

TYPICAL_GROWTH, TYPICAL_OUTPUT = 8_000, 2_000
HANDOVER_OUTPUT = 100  # the note asks for no more than an acknowledgement
_HORIZON_TURNS = 1_000


@dataclass(frozen=True)
class Payback:
    """`turns` is None if the handover is not earned back within 1,000 turns, which is as good as never."""

    next_request: float
    next_request_after: float
    handover: float
    turns: int | None
    unit: str

    def __str__(self) -> str:
        now, after = money(self.next_request, self.unit), money(self.next_request_after, self.unit)
        verdict = (
            f"pays for itself in {plural(self.turns, 'turn')}" if self.turns else "never pays for itself"
        )
        return f"next request about {now}, or {after} after a rollover, which {verdict}"


def payback(
    pricing: Pricing,
    prompt_tokens: int,
    restart_tokens: int,
    growth: int = TYPICAL_GROWTH,
    output: int = TYPICAL_OUTPUT,
) -> Payback:
    """Compare going on from `prompt_tokens` with a handover of `restart_tokens`, on a warm cache."""

    def turn_cost(start: int, turn: int) -> float:
        prompt = start + turn * growth
        return pricing.request_cost(prompt, prompt - growth, output)

    handover = pricing.request_cost(restart_tokens, 0, HANDOVER_OUTPUT)

    def turns_to_break_even() -> int | None:
        saved = 0.0
        for turn in range(1, _HORIZON_TURNS + 1):
            saved += turn_cost(prompt_tokens, turn) - turn_cost(restart_tokens, turn)
            if saved > 0 and saved >= handover:
                return turn
        return None

    turns = turns_to_break_even() if restart_tokens < prompt_tokens else None
    return Payback(turn_cost(prompt_tokens, 1), turn_cost(restart_tokens, 1), handover, turns, pricing.unit)
