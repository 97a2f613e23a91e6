"""The token thresholds of one session, given its model and its own model calls."""

from dataclasses import dataclass
from fractions import Fraction
from math import ceil

from keeper_core.advice.history import TYPICAL_START_TOKENS
from keeper_core.config.rules import (
    DEFAULT_CHECKPOINT,
    DEFAULT_EMERGENCY,
    DEFAULT_LIMIT,
    DEFAULT_ROLLOVER,
    Rules,
)
from keeper_core.gateway.setup import Compaction
from keeper_core.policy.economy import Tuning
from keeper_core.prices.rates import Pricing

LEAST_COMPACTION = (
    22_000  # an empty session with its note does not fit below the threshold that less would give
)
_PATIENCE = 1.1  # economy waits for a cold cache until the context is this far past its threshold
_LEAST_WINDOW = 32_000  # an overflow below it had another cause, and must not set off a run of rollovers
_UNTUNED = Tuning()


@dataclass(frozen=True)
class Limits:
    limit: int
    set_by: str  # such as "the price tier"
    tier: int | None  # the largest prompt that is still priced low
    checkpoint: int
    rollover: int
    emergency: int
    why: str = ""  # the rollover threshold is where it is
    is_tuned: bool = False  # to the session's own model calls
    waits_below: int = 0  # a smaller context that is due waits for `cache_expires_at`
    cache_expires_at: float = 0


def limits_for(
    rules: Rules,
    pricing: Pricing | None,
    window: int | None,
    start_tokens: int | None = None,
    tuning: Tuning = _UNTUNED,
    *,
    compaction: Compaction | None = None,
    overflowed_at: int | None = None,
) -> Limits:
    """Work out a session's thresholds. A tier that a fresh generation half fills is skipped, as it means churn."""
    start = start_tokens or TYPICAL_START_TOKENS
    tier = next((tier.above for tier in (pricing.tiers if pricing else ()) if tier.above >= 2 * start), None)
    edges = {"the price tier": tier}  # that no turn should cross
    if compaction and compaction.tokens >= LEAST_COMPACTION:
        edges[compaction.name] = compaction.tokens
    candidates = {**edges, "the context window": window, "the default": DEFAULT_LIMIT}
    set_by, limit = min(((name, size) for name, size in candidates.items() if size), key=lambda pair: pair[1])
    scale = (
        Fraction(rules.rollover_tokens, DEFAULT_ROLLOVER)
        if rules.rollover_tokens
        else Fraction(limit, DEFAULT_LIMIT)
    )
    usual = rollover = ceil(DEFAULT_ROLLOVER * scale)
    if rules.rollover_tokens:
        why = "set for it"
    elif set_by == "the default":
        why = set_by
    else:
        why = f"to stay under {set_by}, {limit:,}"
    for name, edge in edges.items():
        if not edge or rules.rollover_tokens:
            continue
        # No threshold leaves room for a turn of more than half the way to the edge.
        turn = max((size for size in tuning.turn_sizes if size <= edge / 2), default=0)
        if (roomy := max(edge - turn, 2 * start)) < rollover:
            rollover, scale = roomy, Fraction(roomy, DEFAULT_ROLLOVER)
            why = f"lowered to keep its largest turn, {turn:,} tokens, under {name}"
    if rules.emergency_tokens and not rules.rollover_tokens and rules.emergency_tokens < rollover:
        scale = Fraction(rules.emergency_tokens, DEFAULT_EMERGENCY)
        rollover, why = ceil(DEFAULT_ROLLOVER * scale), "lowered to stay under emergency_tokens"
    # Neither economy nor an estimate moves the emergency level, as that waives the wait for a quiet moment.
    emergency = max(rules.emergency_tokens or ceil(DEFAULT_EMERGENCY * scale), rollover)
    overflow = overflowed_at and max(overflowed_at, 2 * (start_tokens or 0), _LEAST_WINDOW)
    if overflow and not rules.rollover_tokens and DEFAULT_ROLLOVER * overflow < rollover * DEFAULT_LIMIT:
        set_by, limit, scale = (
            "the size at which its model overflowed",
            overflow,
            Fraction(overflow, DEFAULT_LIMIT),
        )
        usual = rollover = ceil(DEFAULT_ROLLOVER * scale)
        why = f"to stay under {set_by}, {limit:,}"
    waits_below, expires_at = 0, 0.0
    advised = tuning.economy_tokens and max(tuning.economy_tokens, 2 * (start_tokens or 0))
    if rules.economy and advised and advised < rollover:
        waits_below, expires_at = min(rollover, round(advised * _PATIENCE)), tuning.cache_expires_at
        rollover, scale = advised, Fraction(advised, DEFAULT_ROLLOVER)
        why = "economy: advised by a replay of its model calls"
    elif rules.economy and tuning.compacts_from:
        why += f"; economy compacts it from {tuning.compacts_from:,}"
    elif rules.economy:
        why += "; economy has found none lower that pays"
    checkpoint = min(rules.checkpoint_tokens or ceil(DEFAULT_CHECKPOINT * scale), rollover)
    return Limits(
        limit,
        set_by,
        tier,
        checkpoint,
        rollover,
        emergency,
        why,
        rollover != usual,
        waits_below,
        expires_at,
    )
