"""`keeper-tui spend --by turn`: the dearest turns, and what made each so."""

from collections.abc import Mapping
from typing import Any

from keeper_core.base.text import iso_stamp, local_time, one_line
from keeper_core.prices.charges import Bill, Spend
from keeper_core.sessions.dearest_turns import NamedTurn
from keeper_tui.cli.output import say, say_wrapped

TURNS_SHOWN, TURNS_NAMED = 15, 200  # in the table, and with their prompts in JSON


def turn_fields(named: NamedTurn) -> dict[str, Any]:
    turn = named.turn
    return {
        "name": named.name,
        "cost": turn.cost,
        "by_cause": {turn.calls[0].cause: turn.cost},
        "key": turn.key or None,
        "place": named.place,
        "at": iso_stamp(turn.at),
        "calls": len(turn.calls),
        "reasons": list(turn.reasons),
        "why": turn.why,
    }


def print_turns(by_unit: dict[str, list[NamedTurn]], total: Spend, names: Mapping[str, str]) -> None:
    for bill in total.ordered:
        _print_bill(by_unit[bill.unit], bill, names)


def _print_bill(turns: list[NamedTurn], bill: Bill, names: Mapping[str, str]) -> None:
    shown, rest = turns[:TURNS_SHOWN], turns[TURNS_SHOWN:]
    width = max(len(one_line(bill.money(cost))) for cost in (bill.cost, shown[-1].turn.cost))

    def lead(cost: float) -> str:
        return f"{one_line(bill.money(cost)):>{width}}  "

    for turn, name, place in shown:
        say_wrapped(name, lead=lead(turn.cost))
        about = (local_time(turn.at), names.get(turn.key, ""), place and f"message {place}")
        for words in filter(None, (", ".join(filter(None, about)), turn.why)):
            say_wrapped(words, lead=" " * (width + 2))
    if rest:
        say(f"{lead(sum(each.turn.cost for each in rest))}{len(rest):,} more, which --json lists")
    say(f"{lead(bill.cost)}in all")
