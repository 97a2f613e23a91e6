"""What the savings that were taken have brought, each with its cost before and after."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from keeper_core.advice.replay import RolloverSavings
from keeper_core.base.text import local_time
from keeper_core.bill.ledger import Ledger
from keeper_core.prices.charges import Spend
from keeper_core.prices.rates import MILLION, TOKENS, money
from keeper_core.setup.changes import Made
from keeper_core.transcript.calls import ModelCall

_DAY, _COMPARED_DAYS, _FEWEST_CALLS = 86_400, 7, 5
_OF_HEARTBEATS = ("heartbeats", "heartbeat_interval", "heartbeat_model")
Paid = tuple[ModelCall, float]


class Effect(NamedTuple):
    """`before` and `after` are costs `per` something. They are None while there is too little to compare."""

    kind: str
    summary: str
    unit: str
    per: str
    before: float | None = None
    after: float | None = None
    saved: float | None = None
    list_price: bool = False

    def money(self, cost: float) -> str:
        return money(cost, self.unit, is_list_price=self.list_price)

    @property
    def words(self) -> str:
        if self.before is None or self.after is None:
            return f"{self.summary} There is too little on record to compare before and after."
        before, after = self.money(self.before), self.money(self.after)
        if self.kind == "cuts":
            return f"{self.summary} About {before} without them, and {after} with them, {self.per}."
        return f"{self.summary} Before {before}, after {after}, {self.per}."


def effects(ledger: Ledger, changes: Sequence[Made], now: float) -> Iterator[Effect]:
    """The keeper's own cuts go by a replay. A change to OpenClaw's config goes by the week before it."""
    histories = [bill.history for bill in ledger.bills.values()]
    cut = [(history, gains.since()) for history in histories if (gains := RolloverSavings.of(history))]
    for unit in sorted({history.unit for history, _ in cut}):
        own = [(history, saved) for history, saved in cut if history.unit == unit]
        paid, saved = sum(sum(history.paid) for history, _ in own), sum(saved for _, saved in own)
        is_listed = any(unit in history.spend.list_priced for history, _ in own)
        per = "for the same model calls"
        yield Effect("cuts", "Rollovers and compactions.", unit, per, paid + saved, paid, saved, is_listed)
    taken = [made for made in changes if made.name in (*_OF_HEARTBEATS, "long_cache")]
    if not taken:
        return
    main = Spend.total(history.spend for history in histories).main
    unit = main.unit if main else TOKENS
    calls = [
        (call, charge.cost)
        for history in histories
        for call, charge in zip(history.calls, history.charges_in(unit), strict=True)
        if charge
    ]
    for made in taken:
        since = f", since {local_time(made.at)[:10]}" if made.at else ""
        summary = f"{made.purpose.partition('. ')[0]}{since}."
        effect = Effect(made.name, summary, unit, "", list_price=bool(main and main.has_list_prices))
        if not made.at:
            yield effect
        elif made.name == "long_cache":
            yield _of_cache(effect, made, calls)
        else:
            others = [other.at for other in taken if other.name in _OF_HEARTBEATS and other.at]
            yield _of_heartbeats(
                effect, made.at, others, [pair for pair in calls if pair[0].cause == "heartbeat"], now
            )


def _of_cache(effect: Effect, made: Made, calls: list[Paid]) -> Effect:
    """Compare the price of a token, as the amount of work differs from week to week."""
    own = [pair for pair in calls if any(pair[0].model in edit.path for edit in made.edits)]
    before = [pair for pair in own if made.at - _COMPARED_DAYS * _DAY <= pair[0].at < made.at]
    after = [pair for pair in own if pair[0].at >= made.at]
    sizes = [sum(call.prompt for call, _ in period) / MILLION for period in (before, after)]
    return _compared(effect._replace(per="for a million tokens of prompt"), before, after, *sizes)


def _of_heartbeats(
    effect: Effect, at: float, changes_at: list[float], beats: list[Paid], now: float
) -> Effect:
    """Compare days. Each period ends at the next change to heartbeats, so that no saving counts twice."""
    first = min((call.at for call, _ in beats), default=at)
    # Changes that were made together share their "before", and the last of them has the "after".
    together = [other for other in changes_at if at - _DAY < other <= at]
    start = max(
        [min(together) - _COMPARED_DAYS * _DAY, first, *(each for each in changes_at if each < min(together))]
    )
    end = min([now, *(other for other in changes_at if other > at)])
    before = [pair for pair in beats if start <= pair[0].at < min(together)]
    after = [pair for pair in beats if at <= pair[0].at < end]
    days = [(min(together) - start) / _DAY, (end - at) / _DAY]
    return _compared(effect._replace(per="a day"), before, after, *days)


def _compared(
    effect: Effect, before: list[Paid], after: list[Paid], size_before: float, size_after: float
) -> Effect:
    if min(len(before), len(after)) < _FEWEST_CALLS or not (size_before and size_after):
        return effect
    old, new = (sum(cost for _, cost in before) / size_before, sum(cost for _, cost in after) / size_after)
    return effect._replace(before=old, after=new, saved=(old - new) * size_after)
