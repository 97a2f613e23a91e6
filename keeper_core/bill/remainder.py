"""What the Gateway has metered for a transcript beyond the calls that the keeper has read."""

from bisect import bisect_left, bisect_right, insort
from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Sequence
from itertools import accumulate
from operator import attrgetter

from keeper_core.gateway.usage_totals import QUARTER_HOUR, Metered
from keeper_core.transcript.calls import RULES, ModelCall, Purpose
from keeper_core.transcript.usage import Usage

_SLACK = 1  # seconds by which a row may be dated after the Gateway's last activity
_ROUNDING = 0.002
_AT = attrgetter("at")


def _start(call: ModelCall) -> float:
    return call.at - call.seconds


def remainders(
    metering: Sequence[Metered], read: Sequence[ModelCall], seen: Container[str], purpose: Purpose
) -> dict[str, list[ModelCall]]:
    """Find the missing calls of one session's transcripts, so that none counts twice. All come oldest first.

    `seen` are the transcripts that were read to their end. A rewind or an undo copies rows into a new one, and the
    Gateway counts them again. Copies keep their times, so a transcript and its copy begin at the same instant.
    """
    found: dict[str, list[ModelCall]] = {}
    known = list(read)
    # What is missing before a generation that was read had been cleared, and every later copy carries it along.
    for metered in metering:
        if metered.id in seen or _ends_with_one_of(read, metered):
            found[metered.id] = list(remainder(metered, known, purpose))
            for call in found[metered.id]:
                insort(known, call, key=_AT)
    shared_starts = {metered.span[0] for metered in metering if metered.id in found}
    # The others ended unseen. One of them may go on from another, as after an undo, but shares nothing else.
    copies: dict[float, list[tuple[Metered, list[ModelCall]]]] = defaultdict(list)
    for metered in (metered for metered in metering if metered.id not in found):
        start = metered.span[0]
        sources = [
            calls for other, calls in copies[start] if start not in shared_starts or _holds(metered, other)
        ]
        copied = max(sources, key=lambda calls: sum(call.prompt for call in calls), default=[])
        around = sorted([*_fitting(metered, known), *copied], key=_AT)
        found[metered.id] = list(remainder(metered, around, purpose))
        copies[start].append((metered, copied + found[metered.id]))
    return found


def remainder(metered: Metered, known: Sequence[ModelCall], purpose: Purpose) -> Iterator[ModelCall]:
    """The missing calls, as equal shares of what is missing. `known` are the session's calls, oldest first."""
    (first, last), known = metered.span, _within(metered, known)
    lacking = Counter(metered.by_quarter())
    for call in known:
        lacking[int(_start(call) // QUARTER_HOUR)] -= call.prompt + call.output
    for model, count, total in metered.by_model():
        read = [call for call in known if call.model in (model, "")]
        if missing := _less(total, read):
            shares = missing.shared(max(1, count - sum("#" not in call.id for call in read)))
            for number, (quarter, share) in enumerate(
                zip(_dealt(+lacking, len(shares), last), shares, strict=True)
            ):
                moment = min(max(quarter * QUARTER_HOUR, first), last)
                name = f"{metered.id}@{model}@{quarter}@{number}"
                yield ModelCall(name, moment, model, *share[:6], purpose, is_metered=True, rules=RULES)


def _within(metered: Metered, calls: Sequence[ModelCall]) -> list[ModelCall]:
    """The calls that the transcript may hold. One from a quarter of an hour in which it has none is another's."""
    (first, last), quarters = metered.span, metered.by_quarter()
    during = calls[bisect_left(calls, first, key=_AT) : bisect_right(calls, last + _SLACK, key=_start)]
    return [
        call
        for call in during
        if not quarters
        or any(
            at // QUARTER_HOUR in quarters
            for at in (_start(call) - _SLACK, _start(call) + _ROUNDING, call.at + _SLACK)
        )
    ]


def _ends_with_one_of(calls: Sequence[ModelCall], metered: Metered) -> bool:
    _, last = metered.span
    ending = calls[
        bisect_left(calls, last - _SLACK, key=_AT) : bisect_right(calls, last + _ROUNDING, key=_start)
    ]
    return any(not call.is_metered for call in ending)


def _fitting(metered: Metered, known: Sequence[ModelCall]) -> list[ModelCall]:
    """The calls that it may hold, less the newest generations while there is no room: those are another branch."""
    calls, room = _within(metered, known), sum(metered.by_quarter().values())
    starts = [index for index, call in enumerate(calls) if not (call.before or call.is_metered)]
    while starts and sum(call.prompt + call.output for call in calls) > room > 0:
        calls = calls[: starts.pop()]
    return calls


def _holds(metered: Metered, other: Metered) -> bool:
    """Whether it has at least the other's tokens in every quarter of an hour."""
    own = metered.by_quarter()
    return all(own.get(quarter, 0) >= tokens for quarter, tokens in other.by_quarter().items())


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
