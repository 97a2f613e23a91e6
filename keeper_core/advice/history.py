"""A session's calls, taken apart into what a rollover would change and what it would not."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cache, cached_property
from itertools import pairwise
from statistics import fmean, median
from typing import NamedTuple

from msgspec import Struct

from keeper_core.advice.payback import HANDOVER_OUTPUT
from keeper_core.advice.workload import Workload
from keeper_core.prices.book import PriceBook
from keeper_core.prices.charges import (
    RECORDED,
    RECORDED_UNIT,
    Bill,
    Charge,
    Spend,
    charge,
    in_tokens,
    listed_parts,
)
from keeper_core.prices.rates import MILLION, TOKEN_WEIGHTS, TOKENS, Pricing, Rates
from keeper_core.transcript.calls import RESTART_SHARE, ModelCall

TYPICAL_START_TOKENS = 48_000
# What an agent that works with files reads again after a rollover and after a compaction, and one that only chats.
ROLLOVER_REREADING, COMPACTION_REREADING, CHAT_REREADING = 25_000, 15_000, 1_000
TYPICAL_TAIL = 16_000  # OpenClaw aims at 20,000, and counts the system prompt against that
_TOOL_SHARE = 1 / 3  # of the calls follow a tool's result, where an agent works with files
REREADING_CALLS = 30  # after a cut, in which the agent reads its files again
SHORT_CACHE, LONG_CACHE = 300, 3_600  # the lifetimes that providers sell, in seconds
_LONGEST_RUN = 1_000
_MOSTLY = 0.8  # of its tokens must have a price in one unit, or a verdict would rest on too few calls


class Restart(NamedTuple):
    """The size of a context after a rollover or a compaction.

    `handover` is the system prompt, the note and any tail. `measured` counts the cuts that the sizes come from.
    """

    handover: int
    rereading: int
    measured: int = 0

    @property
    def tokens(self) -> int:
        return self.handover + self.rereading


class Move(Enum):
    """What a call did to the context."""

    GREW = auto()
    BEGAN = auto()  # after a reset that was not the keeper's
    SHRANK = auto()  # by a compaction
    NONE = auto()


class ReplayStep(Struct, frozen=True, gc=False):
    """A model call as a replay needs it."""

    call: ModelCall
    move: Move
    before: int  # the context at which a replay agrees with the record; -1 after a cut, where it never does
    growth: float
    hit: float  # the share of the earlier context that was cached
    pause: float
    pricing: Pricing
    scale: float  # turns a cost by `pricing` into what was paid
    written: float  # the share of its uncached input that was priced as a cache write
    paid: float | None = None  # None once anything about it has been changed

    def cost(self, prompt: float, cached: float, output: float) -> float:
        rates = self.pricing.rates_at(prompt) if self.pricing.tiers else self.pricing.base
        fresh = (
            rates.input + self.written * (rates.cache_write - rates.input)
            if rates.cache_write
            else rates.input
        )
        cost = (prompt - cached) * fresh + cached * rates.cached_input + output * rates.output
        return cost * self.scale / MILLION


@dataclass(frozen=True, eq=False)
class History:
    """A session's model calls with their prices.

    `resumed` has the markers of notes that followed no rollover. OpenClaw compacts at `compaction_tokens`.
    """

    calls: Sequence[ModelCall]
    prices: PriceBook
    resumed: Collection[str] = ()
    note_tokens: int = 0
    compaction_tokens: int = 0
    own_compactions: Collection[str] = ()  # the ids of those that the keeper began

    def newest(self, count: int) -> "History":
        return self if len(self.calls) <= count else replace(self, calls=self.calls[-count:])

    @cached_property
    def charges(self) -> list[Charge | None]:
        return [charge(call, self.prices) for call in self.calls]

    @cached_property
    def spend(self) -> Spend:
        return Spend.of(self.calls, self.charges)

    @cached_property
    def unit(self) -> str:
        """The unit of a replay: that of nearly all its tokens, or else the tokens themselves."""
        if len(self.spend.bills) < 2:
            return next(iter(self.spend.bills), RECORDED_UNIT)
        tokens: Counter[str] = Counter()
        for call, paid in zip(self.calls, self.charges, strict=True):
            if paid:
                tokens[paid.unit] += call.prompt
        [(unit, most)] = tokens.most_common(1)
        return unit if most >= _MOSTLY * tokens.total() else TOKENS

    def charges_in(self, unit: str) -> list[Charge | None]:
        """The charges in one unit. Every call has one in tokens."""
        if unit == TOKENS:
            return list(map(in_tokens, self.calls))
        return [paid if paid and paid.unit == unit else None for paid in self.charges]

    @cached_property
    def bill(self) -> Bill | None:
        """What its calls cost in `unit`. None where none has any usage."""
        spend = Spend.of(self.calls, self.charges_in(TOKENS)) if self.unit == TOKENS else self.spend
        return spend.bills.get(self.unit)

    def money(self, cost: float) -> str:
        return (self.bill or Bill(self.unit)).money(cost)

    @cached_property
    def paid(self) -> list[float]:
        """What each call cost, in `unit`."""
        return [found.cost if found else 0 for found in self.charges_in(self.unit)]

    @cached_property
    def rollovers(self) -> list[int]:
        """The positions of the calls that followed a rollover."""
        return [
            index
            for index, call in enumerate(self.calls)
            if call.note and not call.before and call.note not in self.resumed
        ]

    @cached_property
    def compactions(self) -> list[int]:
        """The positions of the calls that followed one of the keeper's compactions."""
        own = self.own_compactions
        return [index for index, call in enumerate(self.calls) if call.note and call.compaction in own]

    @cached_property
    def cuts(self) -> list[int]:
        return sorted([*self.rollovers, *self.compactions])

    @cached_property
    def works_with_files(self) -> bool:
        """Whether it uses tools much. The ledger does not know which ones."""
        calls = [call for call in self.calls if call.cause == "conversation" and not call.is_apart]
        return sum(not call.opens_turn for call in calls) > _TOOL_SHARE * len(calls)

    @cached_property
    def turn_sizes(self) -> list[int]:
        """How much each turn added to the context. A generation's first prompt is no growth."""
        sizes = [0]
        for call in self.calls:
            if call.opens_turn:
                sizes.append(0)
            if call.before and not call.is_apart:
                sizes[-1] += max(0, call.prompt - call.before)
        return list(filter(None, sizes))

    @cached_property
    def usual_turn(self) -> int:
        return round(median(self.turn_sizes or [0]))

    @cached_property
    def usual_hit(self) -> float:
        return median([min(1, call.cached / call.before) for call in self.calls if _continues(call)] or [0])

    @cached_property
    def cache_seconds(self) -> int:
        """How long its cache outlasts a pause. 0 for a model that caches nothing."""
        if not any(call.cached or call.cache_write for call in self.calls):
            return 0
        telling = [
            call.cached >= call.before / 2
            for earlier, call in pairwise(self.calls)
            if _continues(call) and 2 * SHORT_CACHE < call.at - earlier.at < LONG_CACHE
        ]
        return LONG_CACHE if telling and fmean(telling) > 0.5 else SHORT_CACHE

    @cached_property
    def restart(self) -> Restart:
        """The context after a rollover."""
        # A record that starts larger than is typical starts midway, or with a big paste.
        system = min((call.prompt for call in self.calls if not call.is_apart), default=TYPICAL_START_TOKENS)
        return self._after(
            self.rollovers, min(system + self.note_tokens, TYPICAL_START_TOKENS), ROLLOVER_REREADING
        )

    @cached_property
    def after_compaction(self) -> Restart:
        return self._after(self.compactions, self.restart.handover + TYPICAL_TAIL, COMPACTION_REREADING)

    def _after(self, cuts: list[int], usual_size: int, usual_rereading: int) -> Restart:
        """Measure the context after these cuts, and take the usual figures for what they do not tell."""
        sizes = [tokens for index in cuts if (tokens := self.calls[index].prompt)]
        reread = [sum(self._rereading[index].values()) for index in cuts if index in self._rereading]
        assumed = usual_rereading if self.works_with_files else CHAT_REREADING
        return Restart(round(median(sizes or [usual_size])), round(median(reread or [assumed])), len(sizes))

    @cached_property
    def _rereading(self) -> dict[int, dict[str, float]]:
        """Measure how much more than usual the first calls after each cut grew, by their ids."""
        windows = {}
        for start in self.cuts:
            window: list[ModelCall] = []
            for earlier, call in pairwise(self.calls[start : start + REREADING_CALLS + 1]):
                if call.compaction or not (earlier.is_apart or call.before == earlier.prompt):
                    break
                window += [call] if _is_work(call) else []
            if window:
                windows[start] = window
        if not windows:
            return {}
        early = {call.id for window in windows.values() for call in window}
        usual = [call.prompt - call.before for call in self.calls if _is_work(call) and call.id not in early]
        return (
            {start: _excess(window, max(0, fmean(usual))) for start, window in windows.items()}
            if usual
            else {}
        )

    @cached_property
    def steps(self) -> list[ReplayStep]:
        """The conversation without the keeper: no handover, and none of the rereading that one causes."""
        return list(self._steps())

    def _steps(self) -> Iterator[ReplayStep]:
        reread = {name: tokens for each in self._rereading.values() for name, tokens in each.items()}
        rolled, implied = {self.calls[index].id for index in self.cuts}, cache(self.pricing_of)
        context, last_at, was_cut = 0, -math.inf, False
        for call, paid in zip(self.calls, self.paid, strict=True):
            was_cut = was_cut or call.id in rolled
            if call.cause == "keeper" and call.note not in self.resumed:
                continue
            prompt, before, continues, pause = call.prompt, call.before, _continues(call), call.at - last_at
            continues = continues and call.id not in rolled
            if call.is_apart:
                move = Move.NONE
            elif continues or call.id in rolled:
                move = Move.GREW
            else:
                move = Move.SHRANK if before else Move.BEGAN
            growth = prompt - before - reread.get(call.id, 0) if continues else 0
            if continues and before == context:
                hit = call.cached / before
            else:  # a cutover or a compaction emptied the cache, which only a pause would have done otherwise
                hit = self.usual_hit if pause < self.cache_seconds else 0
            pricing = TOKEN_WEIGHTS  # they also spread a recorded total that has no parts
            if self.unit != TOKENS:
                pricing = self.prices.lookup(call.model, call.at) or implied(call.model) or pricing
            fresh = call.uncached + call.cache_write
            written = call.cache_write / fresh if fresh else 1
            yield ReplayStep(
                call,
                move,
                -1 if was_cut else context,
                growth,
                hit,
                pause,
                *_calibrated(call, pricing, paid),
                written,
                paid,
            )
            last_at = call.at
            if move is not Move.NONE:
                context, was_cut = prompt, False

    def workload(self, defaults: Workload) -> Workload:
        """A smooth workload like its calls. Growth is the mean, as a few large tool results fill a context."""
        grown = [step for step in self.steps if step.move is Move.GREW and step.call.cause != "heartbeat"]
        defaults = replace(
            defaults, post_rollover_prompt_tokens=self.restart.tokens, handover_output_tokens=HANDOVER_OUTPUT
        )
        if len(grown) < 2:
            return defaults
        first, growth = (
            grown[0].call.before or grown[0].call.prompt,
            max(0, round(fmean(step.growth for step in grown))),
        )
        # It runs on well past the threshold, or a young session would show no difference at all.
        turns = math.ceil((defaults.rollover_total_tokens * 1.5 - first) / growth) + 1 if growth else 0
        return replace(
            defaults,
            turns=min(max(turns, len(grown) + 1), _LONGEST_RUN),
            initial_prompt_tokens=first,
            growth_per_turn=growth,
            output_per_turn=round(fmean(step.call.output for step in grown)),
            cache_hit_percent=round(100 * fmean(min(1, step.hit) for step in grown), 1),
        )

    def pricing_of(self, model: str) -> Pricing | None:
        """Look a model's prices up, or else work them out from its recorded costs."""
        if pricing := self.prices.lookup(model):
            return pricing
        split = [(call, call.parts) for call in self.calls if call.model == model and call.parts]
        tokens = zip(
            *((call.uncached, call.output, call.cached, call.cache_write) for call, _ in split), strict=True
        )
        costs = zip(*(parts for _, parts in split), strict=True)
        rates = [MILLION * sum(cost) / (sum(count) or 1) for cost, count in zip(costs, tokens, strict=True)]
        if not rates:
            return None
        fresh, output, cached, written = rates
        return Pricing(Rates(fresh or written, cached, output, written or None), source=RECORDED)


def _excess(window: list[ModelCall], usual: float) -> dict[str, float]:
    """The window's growth beyond the usual, shared out among the calls that exceeded it."""
    beyond = {call.id: call.prompt - call.before - usual for call in window}
    above = {name: tokens for name, tokens in beyond.items() if tokens > 0}
    share = max(0, sum(beyond.values())) / (sum(above.values()) or 1)
    return {name: tokens * share for name, tokens in above.items()}


def _continues(call: ModelCall) -> bool:
    return call.before > 0 and call.prompt >= call.before * RESTART_SHARE


def _is_work(call: ModelCall) -> bool:
    return call.cause == "conversation" and _continues(call)


def _calibrated(call: ModelCall, pricing: Pricing, paid: float) -> tuple[Pricing, float]:
    """The prices that applied to a call, and the factor that makes them give what was paid."""
    rates = pricing.rates_at(call.prompt)
    if rates is not pricing.base and math.isclose(paid, sum(listed_parts(call, pricing.base)), rel_tol=1e-6):
        return Pricing(pricing.base), 1  # the Gateway has not applied the tier
    listed = sum(listed_parts(call, rates))
    return pricing, paid / listed if listed else 0
