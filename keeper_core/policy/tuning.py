"""What a session's own requests say about its threshold: how large its turns are, and where economy puts it."""

from collections.abc import Sequence
from dataclasses import dataclass

from keeper_core.cost.history import History
from keeper_core.gateway.requests import Request
from keeper_core.state.meter import Choice

_RECENT_TURNS = 100
_RETHINK_GROWTH = 1.05  # of the history, before a session without advice is replayed again


@dataclass(frozen=True)
class Tuning:
    turn_sizes: tuple[int, ...] = ()
    economy_tokens: int | None = None
    cache_expires_at: float = 0


def turn_sizes(requests: Sequence[Request]) -> tuple[int, ...]:
    """How much each recent turn added to the context. A generation's first prompt is no growth."""
    sizes = [0]
    for request in requests:
        if request.opens_turn:
            sizes.append(0)
        if request.before and not request.is_apart:
            sizes[-1] += max(0, request.prompt - request.before)
    return tuple(filter(None, sizes))[-_RECENT_TURNS:]


def economy_choice(history: History, held: Choice | None) -> Choice:
    """A threshold stands for its whole generation, and after it for as long as it is nearly the cheapest."""
    requests = len(history.requests)
    generations = sum(not one.before and bool(one.prompt) for one in history.requests)
    is_current = held and held.generations == generations
    if held and is_current and (held.rollover_tokens or requests < held.requests * _RETHINK_GROWTH):
        return held
    # Slow to import, and most sessions do without economy.
    from keeper_core.cost.advice import Recommendation
    from keeper_core.cost.estimator import TOLERANCE_PERCENT

    found = Recommendation.of(history)
    good_enough = {option.rollover_total_tokens for option in found.candidates.within(2 * TOLERANCE_PERCENT)}
    if held and held.rollover_tokens and held.rollover_tokens in good_enough:
        return Choice(held.rollover_tokens, generations, requests)
    return Choice(found.best.rollover_total_tokens if found.best else None, generations, requests)
