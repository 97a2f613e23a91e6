"""What a session's own calls say about its threshold: how large its turns are, and where economy puts it."""

from collections.abc import Sequence
from dataclasses import dataclass

from keeper_core.advice.history import History
from keeper_core.state.ledger_rows import Choice
from keeper_core.transcript.calls import ModelCall

_RECENT_TURNS = 100
_RETHINK_SHARE = 0.05  # of the calls must be new, before a session without advice is replayed again


@dataclass(frozen=True)
class Tuning:
    turn_sizes: tuple[int, ...] = ()
    economy_tokens: int | None = None
    cache_expires_at: float = 0


def turn_sizes(calls: Sequence[ModelCall]) -> tuple[int, ...]:
    """How much each recent turn added to the context. A generation's first prompt is no growth."""
    sizes = [0]
    for call in calls:
        if call.opens_turn:
            sizes.append(0)
        if call.before and not call.is_apart:
            sizes[-1] += max(0, call.prompt - call.before)
    return tuple(filter(None, sizes))[-_RECENT_TURNS:]


def economy_choice(history: History, held: Choice | None) -> Choice:
    """A threshold stands for its whole generation, and after it for as long as it is nearly the cheapest."""
    if held:
        since = [call for call in history.calls if call.at > held.at]
        is_current = all(call.before or call.is_apart for call in since)
        if is_current and (held.rollover_tokens or len(since) < len(history.calls) * _RETHINK_SHARE):
            return held
    # Slow to import, and most sessions do without economy.
    from keeper_core.advice.simulation import TOLERANCE_PERCENT
    from keeper_core.advice.thresholds import Recommendation

    found = Recommendation.of(history)
    good_enough = {option.rollover_total_tokens for option in found.candidates.within(2 * TOLERANCE_PERCENT)}
    if held and held.rollover_tokens and held.rollover_tokens in good_enough:
        return Choice(held.rollover_tokens, history.calls[-1].at)
    return Choice(found.best.rollover_total_tokens if found.best else None, history.calls[-1].at)
