"""What each turn has cost, and why, as far as its model calls tell."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

from keeper_core.advice.cache_misses import Miss, cache_misses
from keeper_core.advice.history import History
from keeper_core.base.text import plural
from keeper_core.transcript.calls import ModelCall

Reason = Literal["cold_cache", "cache_broken", "long_tier", "many_calls", "large_output", "large_context"]

_MANY_CALLS, _LARGE_OUTPUT, _LARGE_CONTEXT = 10, 10_000, 100_000


@dataclass(frozen=True)
class TurnCost:
    """One turn's model calls. `reasons` has the words for each thing that made it dear."""

    key: str
    calls: Sequence[ModelCall]
    cost: float
    reasons: dict[Reason, str]

    @property
    def at(self) -> float:
        return self.calls[0].at

    @property
    def why(self) -> str:
        return "; ".join(self.reasons.values())


def turn_spans(calls: Sequence[ModelCall]) -> list[slice]:
    """Find where each turn lies among a session's calls."""
    starts = [index for index, call in enumerate(calls) if call.opens_turn or call.is_metered or not index]
    return [slice(start, end) for start, end in pairwise([*starts, len(calls)])]


def turn_costs(key: str, history: History, unit: str, since: float, until: float) -> Iterator[TurnCost]:
    """List the turns that have paid in `unit` within a period. Their calls outside it are left out."""
    misses = {miss.call.id: miss for miss in cache_misses(history)}
    tiers = {
        step.call.id: step.pricing.tiers[0].above
        for step in history.steps
        if step.pricing.rates_at(step.call.prompt) is not step.pricing.base
    }
    for span in turn_spans(history.calls):
        paid = [
            (call, charge.cost)
            for call, charge in zip(history.calls[span], history.charges[span], strict=True)
            if charge and charge.unit == unit and since <= call.at < until
        ]
        if paid:
            calls = [call for call, _ in paid]
            reasons = _of_cache([misses[call.id] for call in calls if call.id in misses], history)
            reasons |= _of_size(calls, max(tiers.get(call.id, 0) for call in calls))
            yield TurnCost(key, calls, sum(cost for _, cost in paid), reasons)


def _of_cache(misses: list[Miss], history: History) -> dict[Reason, str]:
    reasons: dict[Reason, str] = {}
    if expired := [miss.pause for miss in misses if miss.has_expired]:
        reasons["cold_cache"] = f"the cache had expired after {_in_words(max(expired))}"
    if broken := [miss for miss in misses if not miss.has_expired]:
        words = "the prompt's start changed"
        if any(miss.call.model != miss.earlier.model for miss in broken):
            words = "the model changed, which empties the cache"
        elif not history.cache_seconds:
            words = "nothing came from the cache"
        reasons["cache_broken"] = words + (f" ({len(broken):,} times)" if broken[1:] else "")
    return reasons


def _of_size(calls: list[ModelCall], tier: int) -> dict[Reason, str]:
    """`tier` is the size above which some of the calls cost more, or 0."""
    reasons: dict[Reason, str] = {}
    if tier:
        reasons["long_tier"] = f"the higher price above {tier:,} tokens"
    if len(calls) >= _MANY_CALLS:
        reasons["many_calls"] = f"{len(calls):,} model calls"
    result = max(
        (call.prompt - earlier.prompt - earlier.output for earlier, call in pairwise(calls)), default=0
    )
    if result >= _LARGE_OUTPUT:
        reasons["large_output"] = f"a tool result of {round(result, -3):,} tokens"
    elif (written := sum(call.output for call in calls)) >= _LARGE_OUTPUT:
        reasons["large_output"] = f"the model wrote {written:,} tokens"
    if not tier and (size := max(call.prompt for call in calls)) >= _LARGE_CONTEXT:
        reasons["large_context"] = f"a context of {round(size, -3):,} tokens"
    return reasons


def _in_words(seconds: float) -> str:
    minutes = round(seconds / 60)
    if minutes < 120:
        return plural(minutes, "minute")
    return plural(round(minutes / 60), "hour") if minutes < 48 * 60 else plural(round(minutes / 1440), "day")
