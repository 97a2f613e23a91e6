"""Every change that would have lowered a Gateway's bill, found by replaying its recorded model calls."""

import math
import shlex
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Literal

from msgspec import structs

from keeper_core.cost.advice import Candidates, is_long_enough
from keeper_core.cost.history import LONG_CACHE, SHORT_CACHE, History, Move, Played
from keeper_core.cost.pricing import Pricing, Tier
from keeper_core.cost.replay import Replay

Kind = Literal["economy", "heartbeats", "heartbeat_interval", "long_cache", "heartbeat_model"]
Steps = Sequence[Played]

ISOLATED_TOKENS = 12_000  # a heartbeat without the conversation and the workspace's files, on a stock Gateway
_WORTH_IT, _LEAST = 0.05, 0.01  # of a session's bill, and in its unit


@dataclass(frozen=True)
class Spender:
    """One session's history, and how it is set up now."""

    key: str
    history: History
    threshold: float  # at which it has been rolled over; infinite if it is not managed
    min_idle_seconds: float
    may_economise: bool
    may_isolate: bool
    may_beat_less: bool = False
    long_cache_models: frozenset[str] = frozenset()  # those that could have a longer cache, and have none
    cheaper_model: tuple[str, Pricing] | None = None  # for heartbeats


@dataclass(frozen=True)
class Saving:
    """One change that lowers the bill. `amount` is on top of the larger ones, so amounts may be added."""

    kind: Kind
    key: str | None  # None for a change to the whole Gateway
    amount: float
    recent: float  # the part of it since the time that was asked for
    unit: str
    detail: str = ""  # the threshold, or the model

    @property
    def words(self) -> str:
        """The summary, with the session that it is about."""
        return f"{self.key}: {self.summary}" if self.key else self.summary

    @property
    def is_recommended(self) -> bool:
        """Whether a model of the user's choice stays as it is."""
        return self.kind != "heartbeat_model"

    @property
    def summary(self) -> str:
        return {
            "economy": f"Roll it over at about {self.detail} tokens.",
            "heartbeats": "Run heartbeats without the conversation.",
            "heartbeat_interval": "Run heartbeats every hour, in place of every half hour.",
            "long_cache": f"Keep the prompt cache of {self.detail} for an hour.",
            "heartbeat_model": f"Run heartbeats on {self.detail}.",
        }[self.kind]

    @property
    def gives_up(self) -> str:
        return {
            "economy": "The agent works from a note and recall sooner, not the whole conversation.",
            "heartbeats": "A heartbeat has its checklist, but not the chat or other workspace files.",
            "heartbeat_interval": "What a heartbeat looks for may be noticed half an hour later.",
            "long_cache": "A write to the cache costs more, so it pays only with pauses like these.",
            "heartbeat_model": "A smaller model judges what is worth telling you.",
        }[self.kind]

    @property
    def command(self) -> str:
        if self.key:
            return shlex.join(["keeper-tui", "manage", self.key, "--economy"])
        return f"keeper-tui advise --apply {self.kind}"


def find_savings(spenders: Sequence[Spender], since: float = -math.inf) -> list[Saving]:
    """List the savings, largest first."""
    return merged(saving for spender in spenders for saving in _savings_of(spender, since))


def merged(savings: Iterable[Saving]) -> list[Saving]:
    """Sum what each session adds to a change of the whole Gateway, and put the largest first."""
    found: dict[tuple[Kind, str | None, str, str], Saving] = {}
    for saving in savings:
        if known := found.get(name := (saving.kind, saving.key, saving.unit, saving.detail)):
            saving = replace(saving, amount=known.amount + saving.amount, recent=known.recent + saving.recent)
        found[name] = saving
    return sorted(
        (saving for saving in found.values() if saving.amount >= _LEAST), key=lambda saving: -saving.amount
    )


@dataclass(frozen=True)
class _SetUp:
    """One way to have run a session, and what it would have cost in all and recently."""

    replay: Replay
    threshold: float
    cost: float
    recent: float
    detail: str = ""


def _savings_of(spender: Spender, since: float) -> Iterator[Saving]:
    """Take the largest change, and measure the others again on top of it."""
    history = spender.history
    if not history.spend.main:
        return
    first = bisect_left(history.steps, since, key=lambda step: step.call.at)

    def played(replay: Replay, threshold: float, detail: str = "") -> _SetUp:
        spent = [0.0, *replay.run(threshold, spender.min_idle_seconds).spent]
        return _SetUp(replay, threshold, spent[-1], spent[-1] - spent[first], detail)

    def economy(now: _SetUp) -> _SetUp:
        best = Candidates.of_newest(now.replay).advice.highest_within_5_percent.rollover_total_tokens
        return played(now.replay, best, f"{best:,}") if best and best < now.threshold else now

    def with_steps(change: Callable[[Steps], Steps], detail: str = "") -> Callable[[_SetUp], _SetUp]:
        return lambda now: played(replace(now.replay, steps=change(now.replay.steps)), now.threshold, detail)

    changes: list[tuple[Kind, Callable[[_SetUp], _SetUp]]] = []
    beats = any(step.call.cause == "heartbeat" for step in history.steps)
    if spender.may_economise and is_long_enough(history):
        changes.append(("economy", economy))
    if beats and spender.may_isolate:
        changes.append(
            ("heartbeats", with_steps(lambda steps: list(_isolated(steps, history.cache_seconds))))
        )
    if beats and spender.may_beat_less:
        changes.append(
            ("heartbeat_interval", with_steps(lambda steps: list(_hourly(steps, history.cache_seconds))))
        )
    if history.cache_seconds == SHORT_CACHE:
        for model in sorted(spender.long_cache_models & history.spend.main.by_model.keys()):
            changes.append(
                ("long_cache", with_steps(partial(_cached_longer, model, history.usual_hit), model))
            )
    last: list[tuple[Kind, Callable[[_SetUp], _SetUp]]] = []
    if beats and spender.cheaper_model:  # it is not recommended, so it must take nothing from those that are
        last.append(
            (
                "heartbeat_model",
                with_steps(partial(_beats_on, spender.cheaper_model[1]), spender.cheaper_model[0]),
            )
        )
    now = (
        played(Replay.of(history), spender.threshold if history.rollovers else math.inf)
        if changes or last
        else None
    )
    while now and (pending := changes or last):
        tried = [change(now) for _, change in pending]
        best = min(range(len(tried)), key=lambda index: tried[index].cost)
        kind, after = pending.pop(best)[0], tried[best]
        if (amount := now.cost - after.cost) > _WORTH_IT * now.cost:
            key = spender.key if kind == "economy" else None
            yield Saving(kind, key, amount, now.recent - after.recent, history.unit, after.detail)
            now = after


def _isolated(steps: Steps, cache_seconds: float) -> Iterator[Played]:
    """Give heartbeats a context of their own. They then neither grow the conversation nor keep its cache warm."""
    skipped, last_beat = 0.0, -math.inf
    for step in steps:
        call = step.call
        if call.cause == "heartbeat" and step.move is not Move.BEGAN and call.prompt > ISOLATED_TOKENS:
            cached = ISOLATED_TOKENS * 9 // 10 if call.at - last_beat < cache_seconds else 0
            light = structs.replace(call, uncached=ISOLATED_TOKENS - cached, cached=cached, cache_write=0)
            skipped, last_beat = skipped + step.pause, call.at
            yield structs.replace(step, call=light, move=Move.NONE, paid=None)
        else:
            is_cold = skipped and skipped + step.pause >= cache_seconds
            yield structs.replace(step, pause=skipped + step.pause, hit=0, paid=None) if is_cold else step
            skipped = 0


def _hourly(steps: Steps, cache_seconds: float) -> Iterator[Played]:
    """Leave out each heartbeat that comes about half an hour after the one before. The cache may expire for that."""
    skipped, last_beat, is_left_out = 0.0, -math.inf, False
    for step in steps:
        call = step.call
        if call.cause == "heartbeat" and call.opens_turn:
            is_left_out = 20 * 60 < call.at - last_beat < 50 * 60
            last_beat = last_beat if is_left_out else call.at
        if call.cause == "heartbeat" and is_left_out:
            skipped += step.pause
            yield structs.replace(
                step, call=structs.replace(call, cause="scheduled"), move=Move.NONE, scale=0, paid=0
            )
        elif step.pause < cache_seconds <= skipped + step.pause:
            cold = structs.replace(call, uncached=call.uncached + call.cached, cached=0)
            yield structs.replace(step, call=cold, pause=skipped + step.pause, hit=0, paid=None)
            skipped = 0
        else:
            yield structs.replace(step, pause=skipped + step.pause) if skipped else step
            skipped = 0


def _cached_longer(model: str, usual_hit: float, steps: Steps) -> Steps:
    """Anthropic's cache of an hour, where a write costs twice the input price."""

    @cache
    def dearer(pricing: Pricing) -> Pricing:
        tiers = (
            Tier(tier.above, replace(tier.rates, cache_write=2 * tier.rates.input)) for tier in pricing.tiers
        )
        return replace(
            pricing, base=replace(pricing.base, cache_write=2 * pricing.base.input), tiers=tuple(tiers)
        )

    def changed(step: Played) -> Played:
        hit = max(step.hit, usual_hit, 0.9) if SHORT_CACHE <= step.pause < LONG_CACHE else step.hit
        return structs.replace(step, hit=hit, pricing=dearer(step.pricing), paid=None)

    return [changed(step) if step.call.model == model else step for step in steps]


def _beats_on(pricing: Pricing, steps: Steps) -> Steps:
    """Heartbeats at another model's prices. That model has none of the conversation in its cache."""
    return [
        structs.replace(step, pricing=pricing, scale=1, hit=0, paid=None)
        if step.call.cause == "heartbeat"
        else step
        for step in steps
    ]
