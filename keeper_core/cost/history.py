"""A session's requests, taken apart into what a rollover would change and what it would not."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cache, cached_property
from itertools import pairwise
from statistics import fmean, median
from typing import NamedTuple

from keeper_core.cost.prices import PriceBook
from keeper_core.cost.pricing import MILLION, Pricing, Rates
from keeper_core.cost.spend import RECORDED, RECORDED_UNIT, Spend, charge, listed_parts
from keeper_core.gateway.messages import Usage
from keeper_core.gateway.requests import RESTART_SHARE, Request

TYPICAL_START_TOKENS = 48_000
TYPICAL_REREADING = 10_000
REREADING_REQUESTS = 30  # after a handover, in which the agent reads its files again
SHORT_CACHE, LONG_CACHE = 300, 3_600  # the lifetimes that providers sell, in seconds
_COMMON_PROPORTIONS = Pricing(Rates(1, 0.1, 5, 1.25))  # to spread a recorded total that has no parts


class Restart(NamedTuple):
    """`handover` is the system prompt and the note. `measured` counts the rollovers that the sizes come from."""

    handover: int
    rereading: int
    measured: int = 0

    @property
    def tokens(self) -> int:
        return self.handover + self.rereading


class Move(Enum):
    """What a request did to the context."""

    GREW = auto()
    BEGAN = auto()  # after a reset that was not the keeper's
    SHRANK = auto()  # by a compaction
    NONE = auto()


@dataclass(frozen=True, slots=True)
class Step:
    """`hit` is the share of the earlier context that was cached. `scale` turns `pricing` into what was paid."""

    request: Request
    move: Move
    growth: float
    hit: float
    pause: float
    pricing: Pricing
    scale: float
    written: float  # the share of its uncached input that was priced as a cache write

    def cost(self, prompt: float, cached: float, output: float) -> float:
        rates = self.pricing.rates_at(prompt)
        fresh = rates.input + self.written * ((rates.cache_write or rates.input) - rates.input)
        cost = (prompt - cached) * fresh + cached * rates.cached_input + output * rates.output
        return cost * self.scale / MILLION


@dataclass(frozen=True, eq=False)
class History:
    """`resumed` has the markers of notes that followed no rollover. OpenClaw compacts at `compaction_tokens`."""

    requests: Sequence[Request]
    prices: PriceBook
    resumed: Collection[str] = ()
    note_tokens: int = 0
    compaction_tokens: int = 0

    def newest(self, count: int) -> "History":
        return self if len(self.requests) <= count else replace(self, requests=self.requests[-count:])

    @cached_property
    def usage(self) -> list[Usage]:
        return [one.usage for one in self.requests if not one.is_apart]

    @cached_property
    def spend(self) -> Spend:
        return Spend.of(self.requests, self.prices)

    @cached_property
    def unit(self) -> str:
        """Requests in any other unit cost nothing in a replay, like those without a price."""
        return self.spend.main.unit if self.spend.main else RECORDED_UNIT

    def paid(self, request: Request) -> float:
        found = charge(request, self.prices)
        return found.cost if found and found.unit == self.unit else 0

    @cached_property
    def rollovers(self) -> list[int]:
        """The positions of the requests that followed one."""
        return [
            index
            for index, one in enumerate(self.requests)
            if one.note and not one.before and one.note not in self.resumed
        ]

    @cached_property
    def usual_hit(self) -> float:
        return median([min(1, one.cached / one.before) for one in self.requests if _continues(one)] or [0])

    @cached_property
    def cache_seconds(self) -> int:
        """How long its cache outlasts a pause. 0 for a model that caches nothing."""
        if not any(one.cached for one in self.requests):
            return 0
        telling = [
            one.cached >= one.before / 2
            for earlier, one in pairwise(self.requests)
            if _continues(one) and 2 * SHORT_CACHE < one.at - earlier.at < LONG_CACHE
        ]
        return LONG_CACHE if telling and fmean(telling) > 0.5 else SHORT_CACHE

    @cached_property
    def restart(self) -> Restart:
        if handovers := [tokens for index in self.rollovers if (tokens := self.requests[index].prompt)]:
            rereading = [sum(each.values()) for each in self._rereading] or [TYPICAL_REREADING]
            return Restart(round(median(handovers)), round(median(rereading)), len(handovers))
        # A record that starts larger than is typical starts midway, or with a big paste.
        system = min((one.prompt for one in self.requests if not one.is_apart), default=TYPICAL_START_TOKENS)
        return Restart(min(system + self.note_tokens, TYPICAL_START_TOKENS), TYPICAL_REREADING)

    @cached_property
    def _rereading(self) -> list[dict[str, float]]:
        """After each rollover, how much more its first requests grew than requests usually do, by their ids."""
        windows = []
        for start in self.rollovers:
            window: list[Request] = []
            for earlier, one in pairwise(self.requests[start : start + REREADING_REQUESTS + 1]):
                if not (earlier.is_apart or one.before == earlier.prompt):
                    break
                window += [one] if _is_work(one) else []
            windows += [window] if window else []
        early = {one.id for window in windows for one in window}
        usual = [one.prompt - one.before for one in self.requests if _is_work(one) and one.id not in early]
        return [_excess(window, max(0, fmean(usual))) for window in windows] if usual else []

    @cached_property
    def steps(self) -> list[Step]:
        """The conversation without the keeper: no handover, and none of the rereading that one causes."""
        return list(self._steps())

    def _steps(self) -> Iterator[Step]:
        reread = {name: tokens for each in self._rereading for name, tokens in each.items()}
        rolled, pricing_of = {self.requests[index].id for index in self.rollovers}, cache(self.pricing_of)
        context, last_at = 0, -math.inf
        for one in self.requests:
            if one.cause == "keeper" and one.note not in self.resumed:
                continue
            move, pause = _move(one, follows_rollover=one.id in rolled), one.at - last_at
            growth = one.prompt - one.before - reread.get(one.id, 0) if _continues(one) else 0
            if _continues(one) and one.before == context:
                hit = one.cached / one.before
            else:  # a cutover or a compaction emptied the cache, which only a pause would have done otherwise
                hit = self.usual_hit if pause < self.cache_seconds else 0
            pricing, scale = self._calibrated(one, pricing_of(one.model) or _COMMON_PROPORTIONS)
            fresh = one.uncached + one.cache_write
            yield Step(one, move, growth, hit, pause, pricing, scale, one.cache_write / fresh if fresh else 1)
            context, last_at = context if one.is_apart else one.prompt, one.at

    def _calibrated(self, request: Request, pricing: Pricing) -> tuple[Pricing, float]:
        paid = self.paid(request)
        if pricing.tiers and pricing.rates_at(request.prompt) is not pricing.base:
            flat = sum(listed_parts(request, pricing.base))
            if math.isclose(paid, flat, rel_tol=1e-6):  # the Gateway has not applied the tier
                return Pricing(pricing.base), 1
        listed = sum(listed_parts(request, pricing.rates_at(request.prompt)))
        return pricing, paid / listed if listed else 0

    def pricing_of(self, model: str) -> Pricing | None:
        """Without a table, the rates that its recorded costs imply."""
        if pricing := self.prices.lookup(model):
            return pricing
        split = [(one, one.parts) for one in self.requests if one.model == model and one.parts]
        tokens = zip(
            *((one.uncached, one.output, one.cached, one.cache_write) for one, _ in split), strict=True
        )
        costs = zip(*(parts for _, parts in split), strict=True)
        rates = [MILLION * sum(cost) / (sum(count) or 1) for cost, count in zip(costs, tokens, strict=True)]
        if not rates:
            return None
        fresh, output, cached, written = rates
        return Pricing(Rates(fresh or written, cached, output, written or None), source=RECORDED)


def _excess(window: list[Request], usual: float) -> dict[str, float]:
    """The window's growth beyond the usual, shared out among the requests that exceeded it."""
    beyond = {one.id: one.prompt - one.before - usual for one in window}
    above = {name: tokens for name, tokens in beyond.items() if tokens > 0}
    share = max(0, sum(beyond.values())) / (sum(above.values()) or 1)
    return {name: tokens * share for name, tokens in above.items()}


def _continues(request: Request) -> bool:
    return request.before > 0 and request.prompt >= request.before * RESTART_SHARE


def _is_work(request: Request) -> bool:
    return request.cause == "conversation" and _continues(request)


def _move(request: Request, *, follows_rollover: bool) -> Move:
    if request.is_apart:
        return Move.NONE
    if follows_rollover or _continues(request):
        return Move.GREW
    return Move.SHRANK if request.before else Move.BEGAN
