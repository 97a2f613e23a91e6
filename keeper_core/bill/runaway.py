"""When a running turn has cost too much, and the words for what it has done."""

from collections import Counter
from statistics import fmean
from typing import NamedTuple

from keeper_core.advice.history import History
from keeper_core.base.secret_masks import mask
from keeper_core.base.text import chat_name, for_phone, plural
from keeper_core.bill.turn_costs import turn_spans
from keeper_core.prices.rates import dollars_worth, money
from keeper_core.transcript.turns import Turn

_TIMES_USUAL, _FEWEST_CALLS, _FEWEST_TURNS = 10, 5, 3
_LEAST, _WITHOUT_USUAL = 1, 5  # in dollars' worth
_REPEATS, _FILES_NAMED, _MASKED_CHARS = 3, 3, 2_000


class Excess(NamedTuple):
    words: str  # what it has cost, and against what
    is_past_limit: bool = False  # that the user has set


def excess(turn: History, earlier: History | None, limit: float | None, unit: str) -> Excess | None:
    """Hold a turn's calls against the limit in `unit`, or else against the session's `earlier` ones."""
    if limit and (charges := list(filter(None, turn.charges_in(unit)))):
        cost = sum(charge.cost for charge in charges)
        spent = money(cost, unit, is_list_price=any(charge.is_list_price for charge in charges))
        words = f"{spent} in {plural(len(turn.calls), 'model call')}, and the limit is {money(limit, unit)}"
        return Excess(words, is_past_limit=True) if cost > limit else None
    cost, dollar = sum(turn.paid), dollars_worth(turn.unit)
    if earlier is None or len(turn.calls) < _FEWEST_CALLS or cost < _LEAST * dollar:
        return None
    words = f"{turn.money(cost)} in {len(turn.calls):,} model calls"
    if usual := _usual_turn(earlier, turn.unit):
        return (
            Excess(f"{words}, {cost / usual:.0f} times its usual") if cost >= _TIMES_USUAL * usual else None
        )
    return Excess(words) if cost >= _WITHOUT_USUAL * dollar else None


def _usual_turn(history: History, unit: str) -> float | None:
    """The mean cost of a turn. Heartbeats would hide what a person's turn costs, so they count only alone."""
    charges = history.charges_in(unit)
    turns = [
        (history.calls[span.start].cause, sum(charge.cost for charge in charges[span] if charge))
        for span in turn_spans(history.calls)
    ]
    costs = [cost for cause, cost in turns if cost and cause != "heartbeat"] or [cost for _, cost in turns]
    return fmean(costs) if len(costs) >= _FEWEST_TURNS else None


def deeds_of(turn: Turn) -> str:
    """Say which call a turn keeps repeating, and which files it has changed."""
    calls = turn.tool_calls
    if not calls:
        return ""
    [(action, times)] = Counter(call.action for call in calls).most_common(1)
    words = f"It made {plural(len(calls), 'tool call')}, the last: {_shown(calls[-1].action)}."
    if times >= _REPEATS:
        failed = sum(call.action == action and bool(call.result) and not call.worked for call in calls)
        outcome = f", and {failed:,} failed" if failed else ""
        words = f"It repeated one call {times:,} times{outcome}: {_shown(action)}."
    touched = (file for call in calls if call.worked for file in call.files())
    if changed := list(dict.fromkeys(path for path, verb in touched if verb != "read")):
        more = f" and {len(changed) - _FILES_NAMED:,} more" if changed[_FILES_NAMED:] else ""
        words += f" It changed {', '.join(map(_shown, changed[:_FILES_NAMED]))}{more}."
    return words


def _shown(text: str) -> str:
    return chat_name(for_phone(mask(text[:_MASKED_CHARS])[0]))
