"""What a session's own calls say about its threshold: how large its turns are, and where economy puts it."""

from dataclasses import dataclass

from keeper_core.advice.history import History
from keeper_core.state.ledger_rows import Choice

_RECENT_TURNS, _LEAST_SECONDS = 100, 86_400
_RETHINK_SHARE = 0.05  # of the calls must be new, before a session without advice is replayed again


@dataclass(frozen=True)
class Tuning:
    turn_sizes: tuple[int, ...] = ()
    economy_tokens: int | None = None
    cache_expires_at: float = 0
    compacts_from: int = 0  # where economy compacts, and does not roll over
    is_overdue: bool = False  # for that compaction, so that it does not wait for the cache to expire


def turn_sizes(history: History) -> tuple[int, ...]:
    return tuple(history.turn_sizes[-_RECENT_TURNS:])


def economy_choice(history: History, held: Choice | None) -> Choice:
    """A threshold stands for its generation and at least a day, and then for as long as it is nearly the cheapest."""
    if held:
        since = [call for call in history.calls if call.at > held.at]
        is_current = all(call.before or call.is_apart for call in since)
        if held.rollover_tokens and (is_current or history.calls[-1].at < held.at + _LEAST_SECONDS):
            return held
        if is_current and len(since) < len(history.calls) * _RETHINK_SHARE:
            return held
    # Slow to import, and most sessions do without economy.
    from keeper_core.advice.simulation import TOLERANCE_PERCENT
    from keeper_core.advice.thresholds import Recommendation

    found = Recommendation.of(history)
    good_enough = {option.rollover_total_tokens for option in found.candidates.within(2 * TOLERANCE_PERCENT)}
    if held and held.rollover_tokens and held.rollover_tokens in good_enough:
        return Choice(held.rollover_tokens, history.calls[-1].at)
    return Choice(found.best.rollover_total_tokens if found.best else None, history.calls[-1].at)


def move_in_words(held: Choice | None, choice: Choice) -> str:
    if not choice.rollover_tokens:
        return "Economy has given its threshold up, as none pays any more."
    before = f", in place of {held.rollover_tokens:,}" if held and held.rollover_tokens else ""
    return f"Economy's threshold is now {choice.rollover_tokens:,} tokens{before}."
