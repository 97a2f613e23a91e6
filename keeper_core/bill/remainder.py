"""What the Gateway has metered for a transcript beyond the calls that the keeper has read."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate
from operator import attrgetter

from keeper_core.gateway.usage_totals import QUARTER_HOUR, Metered
from keeper_core.transcript.calls import RULES, ModelCall, Purpose
from keeper_core.transcript.usage import Usage

_SLACK = 1  # seconds by which a row may be dated after the Gateway's last activity


def remainder(metered: Metered, known: Sequence[ModelCall], purpose: Purpose) -> Iterator[ModelCall]:
    """The missing calls, as equal shares of what is missing. `known` are the session's calls, oldest first.

    A fork, an undo or a rewind leaves copies, which the Gateway counts again. They keep their times, so they are known.
    """
    (first, last), at = metered.span, attrgetter("at")
    known = known[bisect_left(known, first, key=at) : bisect_right(known, last + _SLACK, key=at)]
    lacking = Counter(metered.by_quarter())
    for call in known:
        lacking[int(call.at // QUARTER_HOUR)] -= call.prompt + call.output
    for model, count, total in metered.by_model():
        read = [call for call in known if call.model in (model, "")]
        if missing := _less(total, read):
            shares = missing.shared(max(1, count - sum("#" not in call.id for call in read)))
            for number, (quarter, share) in enumerate(
                zip(_dealt(+lacking, len(shares), last), shares, strict=True)
            ):
                moment = min(max(quarter * QUARTER_HOUR, first), last)
                name = f"{metered.id}@{model}@{number}"
                yield ModelCall(name, moment, model, *share[:6], purpose, is_metered=True, rules=RULES)


def _less(total: Usage, read: Sequence[ModelCall]) -> Usage | None:
    kinds = ("uncached", "output", "cached", "cache_write")
    tokens = [getattr(total, kind) - sum(getattr(call, kind) for call in read) for kind in kinds]
    if sum(tokens) <= 0:
        return None
    # Where a row has no recorded cost, the Gateway has put its own price into the total.
    by_share = total.cost * sum(tokens) / (total.prompt + total.output)
    cost = (
        total.cost - sum(call.cost for call in read)
        if all(call.cost for call in read if call.prompt)
        else by_share
    )
    uncached, output, cached, written = (max(0, count) for count in tokens)
    return Usage(uncached, output, cached, written, max(0, cost), None if read else total.parts)


def _dealt(tokens: Counter[int], count: int, otherwise: float) -> list[int]:
    """A quarter of an hour for each of `count` calls, in proportion to the tokens that each quarter lacks."""
    quarters = sorted(tokens) or [int(otherwise // QUARTER_HOUR)]
    bounds = list(accumulate(tokens[quarter] or 1 for quarter in quarters))
    return [quarters[bisect_left(bounds, bounds[-1] * (index + 0.5) / count)] for index in range(count)]
