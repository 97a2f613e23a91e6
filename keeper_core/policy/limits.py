"""The token thresholds of one session, given its model."""

from dataclasses import dataclass
from fractions import Fraction
from math import ceil

from keeper_core.config.rules import (
    DEFAULT_CHECKPOINT,
    DEFAULT_EMERGENCY,
    DEFAULT_LIMIT,
    DEFAULT_ROLLOVER,
    Rules,
)
from keeper_core.cost.pricing import Pricing

TYPICAL_START_TOKENS = 48_000


@dataclass(frozen=True)
class Limits:
    limit: int
    set_by: str  # "the default", "the price tier" or "the context window"
    tier: int | None  # the largest prompt that is still priced low
    checkpoint: int
    rollover: int
    emergency: int


def limits_for(
    rules: Rules, pricing: Pricing | None, window: int | None, start_tokens: int | None = None
) -> Limits:
    """A tier that a fresh generation already half fills is skipped: staying below it would mean churn."""
    start = start_tokens or TYPICAL_START_TOKENS
    tier = next((tier.above for tier in (pricing.tiers if pricing else ()) if tier.above >= 2 * start), None)
    candidates = {"the price tier": tier, "the context window": window, "the default": DEFAULT_LIMIT}
    set_by, limit = min(((name, size) for name, size in candidates.items() if size), key=lambda pair: pair[1])
    scale = (
        Fraction(rules.rollover_tokens, DEFAULT_ROLLOVER)
        if rules.rollover_tokens
        else Fraction(limit, DEFAULT_LIMIT)
    )
    rollover = ceil(DEFAULT_ROLLOVER * scale)
    checkpoint = rules.checkpoint_tokens or ceil(DEFAULT_CHECKPOINT * scale)
    emergency = rules.emergency_tokens or ceil(DEFAULT_EMERGENCY * scale)
    return Limits(limit, set_by, tier, min(checkpoint, rollover), rollover, max(emergency, rollover))
