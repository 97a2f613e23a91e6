"""The model calls that paid again for a context which they had sent before, and why."""

from collections.abc import Iterator
from typing import NamedTuple

from keeper_core.advice.history import SHORT_CACHE, History, Move
from keeper_core.base.text import plural
from keeper_core.transcript.calls import ModelCall

_WORTH_NAMING, _FEWEST = 0.1, 3  # of the bill, and misses


class Miss(NamedTuple):
    call: ModelCall
    earlier: ModelCall
    extra: float  # what it paid beyond the price of a cached context
    has_expired: bool

    @property
    def pause(self) -> float:
        return self.call.at - self.call.seconds - self.earlier.at


class Waste(NamedTuple):
    amount: float
    words: str


def cache_misses(history: History) -> Iterator[Miss]:
    """List the misses that cost something. The first call after a rollover or a compaction is none."""
    earlier, lifetime = None, history.cache_seconds or SHORT_CACHE
    for step in history.steps:
        call = step.call
        if earlier and step.move is Move.GREW and not call.note and call.cached < call.before / 2:
            warm = step.cost(call.prompt, min(call.before, call.prompt), 0)
            miss = Miss(call, earlier, step.cost(call.prompt, call.cached, 0) - warm, has_expired=False)
            if miss.extra > 0:
                yield miss._replace(has_expired=miss.pause >= lifetime)
        if step.move is not Move.NONE:
            earlier = call


def cache_waste(history: History) -> Waste | None:
    """Say what a cache that keeps missing has cost, and what to look at. Heartbeats have advice of their own."""
    misses = [miss for miss in cache_misses(history) if miss.call.cause != "heartbeat"]
    extra, bill = sum(miss.extra for miss in misses), sum(history.paid)
    if len(misses) < _FEWEST or extra <= bill * _WORTH_NAMING:
        return None
    after_pause = sum(miss.has_expired for miss in misses)
    if not history.cache_seconds:
        fix = (
            "No call was ever read from the cache: check that the provider caches, and that it is turned on."
        )
    elif after_pause > len(misses) / 2:
        fix = (
            f"In {after_pause:,} cases it had expired during a pause. If the provider has a longer cache, set the "
            'model\'s params.cacheRetention to "long" in openclaw.json.'
        )
    else:
        fix = (
            f"{len(misses) - after_pause:,} came without a pause, so something changes the start of the prompt: "
            "look for switches of model or thinking level, and for edits to tools or workspace files."
        )
    cost = f"{history.money(extra)} extra, {extra / bill:.0%} of its bill"
    return Waste(extra, f"The cache missed {plural(len(misses), 'time')}, which cost {cost}. {fix}")
