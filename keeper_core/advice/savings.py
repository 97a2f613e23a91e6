"""Every change that would have lowered a Gateway's bill, found by replaying its recorded model calls."""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import Literal

from msgspec import structs

from keeper_core.advice.compaction_rule import CompactionRule
from keeper_core.advice.history import SHORT_CACHE, History, Move, ReplayStep
from keeper_core.advice.long_cache import LongCache
from keeper_core.advice.replay import Replay
from keeper_core.advice.thresholds import Candidates, is_long_enough
from keeper_core.base.text import pasted_command
from keeper_core.prices.rates import Pricing, Rates, Tier, dollars_worth, money, moneys, summed

Compaction = Literal["no", "possible", "ready"]
Kind = Literal[
    "economy", "compaction", "long_turns", "heartbeats", "heartbeat_interval", "long_cache", "heartbeat_model"
]
Steps = Sequence[ReplayStep]

ISOLATED_TOKENS = 14_500  # a heartbeat without the conversation, on a stock Gateway
LONG_TURN_WINDOW = 100_000  # below which OpenClaw also shortens tool results
_LONG_TURN, _COMPACTS_AT, _ROLLS_AT = 50_000, 80_000, 69_000  # the last two follow from that window
_LATEST_HIT = 30  # seconds before a cache ends: an hourly call cannot count on a cache of an hour
_WORTH_IT, _LEAST = 0.05, 0.01  # of a session's bill, and of a dollar's worth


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
    long_caches: Mapping[str, LongCache] = field(default_factory=dict)  # that its models could have
    cheaper_model: tuple[str, Pricing] | None = None  # for heartbeats
    compaction: Compaction = "no"  # with the note
    has_economy: bool = False
    name: str = ""


@dataclass(frozen=True)
class Saving:
    """One change that lowers the bill. `amount` is on top of those before it, so amounts may be added."""

    kind: Kind
    key: str | None  # None for a change to the whole Gateway
    amount: float
    recent: float  # the part of it since the time that was asked for
    unit: str
    detail: str = ""  # the threshold, or the model
    is_list_price: bool = False
    compacts: bool = False  # economy would, and not roll over
    has_economy: bool = False
    name: str = ""  # of the session

    def money(self, cost: float) -> str:
        return money(cost, self.unit, is_list_price=self.is_list_price)

    @property
    def words(self) -> str:
        """The summary, with the session that it is about."""
        return f"{self.name}: {self.summary}" if self.key else self.summary

    @property
    def is_recommended(self) -> bool:
        """Whether it takes nothing from the agent but old context. No other is ever the default answer."""
        return self.kind in ("economy", "compaction", "long_cache")

    @property
    def summary(self) -> str:
        return {
            "compaction": f"Compact it with the note between turns, from about {self.detail} tokens.",
            "long_turns": f"Let OpenClaw compact inside long turns on {self.detail}.",
            "economy": f"Roll it over at about {self.detail} tokens.",
            "heartbeats": "Run heartbeats without the conversation.",
            "heartbeat_interval": "Run heartbeats every hour, in place of every half hour.",
            "long_cache": f"Keep the prompt cache of {self.detail} for longer.",
            "heartbeat_model": f"Run heartbeats on {self.detail}.",
        }[self._told_as]

    @property
    def gives_up(self) -> str:
        return {
            "economy": "The agent works from a note and recall sooner, not the whole conversation.",
            "compaction": "The agent works from a note, its newest turns and recall, not the whole conversation.",
            "long_turns": (
                f"Also set that model's contextTokens to {LONG_TURN_WINDOW:,} in openclaw.json. That shrinks the "
                "window of all its sessions, and the keeper's thresholds with it. The agent loses files "
                "in the middle of its work, each compaction may first send the whole context to a memory flush, "
                "and the 32nd in one turn fails that turn."
            ),
            "heartbeats": (
                "Every wake loses the conversation: heartbeats, reminders, and the follow-up of a background "
                "command, which no longer knows what it was for. The model is not told the text of the event that "
                "woke it. What a heartbeat asks you is told to the agent with your next message only, and no note or "
                "recall has it."
            ),
            "heartbeat_interval": "Its findings, and reminders that wait for one, may come half an hour later.",
            "long_cache": (
                "The agent loses nothing. A write to the longer cache may cost more, "
                "and on Claude each heartbeat writes the conversation again."
            ),
            "heartbeat_model": "A smaller model uses the agent's tools, and judges what to tell you.",
        }[self._told_as]

    @property
    def _told_as(self) -> Kind:
        return "compaction" if self.compacts else self.kind

    def command(self, gateway: str) -> str:
        """The command that takes it."""
        if self.kind == "long_turns":
            return "openclaw config set agents.defaults.compaction.midTurnPrecheck.enabled true"
        if self.key:
            steps = [("companion", "install", "--compaction")] if self.kind == "compaction" else []
            steps += [] if self.has_economy else [("manage", self.name, "--economy")]
            return " && ".join(pasted_command(*words, gateway=gateway) for words in steps)
        return pasted_command("advise", "--apply", self.kind, gateway=gateway)


def find_savings(spenders: Sequence[Spender], since: float = -math.inf) -> list[Saving]:
    """List the savings: the recommended ones, then the others, each largest first."""
    return merged(saving for spender in spenders for saving in savings_of(spender, since))


def total_of(savings: Iterable[Saving], *, recent: bool = False) -> str:
    """Format the sum of their amounts, or of the recent parts. Empty where there is none."""
    gains = [(saving, saving.recent if recent else saving.amount) for saving in savings]
    total = summed({saving.unit: gain} for saving, gain in gains if gain > 0)
    return moneys(total, {saving.unit for saving, _ in gains if saving.is_list_price})


def merged(savings: Iterable[Saving]) -> list[Saving]:
    """Sum what each session adds to a change of the whole Gateway, and put them in order."""
    found: dict[tuple[Kind, str | None, str, str], Saving] = {}
    for saving in savings:
        name = (saving.kind, saving.key, saving.unit, saving.detail)
        if known := found.get(name):
            saving = replace(saving, amount=known.amount + saving.amount, recent=known.recent + saving.recent)
        found[name] = saving
    return sorted(
        (saving for saving in found.values() if saving.amount >= _LEAST * dollars_worth(saving.unit)),
        key=lambda saving: (not saving.is_recommended, -saving.amount),
    )


@dataclass(frozen=True)
class _SetUp:
    """One way to have run a session, and what it would have cost in all and recently."""

    replay: Replay
    threshold: float
    cost: float
    recent: float
    lifetimes: Mapping[str, float]  # of each model's cache, in seconds
    detail: str = ""


_Change = tuple[Kind, Callable[[_SetUp], _SetUp]]


def savings_of(spender: Spender, since: float) -> Iterator[Saving]:
    """Take the largest change, and measure the others again on top of it.

    The recommended ones go first, so that their amounts hold for a user who takes no other. A change to the whole
    Gateway may cost this session more, and then its amount is negative.
    """
    history = spender.history
    if not history.bill:
        return
    first = bisect_left(history.steps, since, key=lambda step: step.call.at)

    def played(replay: Replay, threshold: float, lifetimes: Mapping[str, float], detail: str = "") -> _SetUp:
        spent = [0.0, *replay.run(threshold, spender.min_idle_seconds).spent]
        return _SetUp(replay, threshold, spent[-1], spent[-1] - spent[first], lifetimes, detail)

    def with_steps(now: _SetUp, steps: Iterable[ReplayStep], detail: str = "") -> _SetUp:
        return played(replace(now.replay, steps=list(steps)), now.threshold, now.lifetimes, detail)

    def compaction(now: _SetUp) -> _SetUp:
        rule = CompactionRule.of(history, now.lifetimes[history.calls[-1].model])
        return played(
            replace(now.replay, rule=rule), spender.threshold, now.lifetimes, f"{round(rule.lowest, -3):,}"
        )

    def long_turns(now: _SetUp) -> _SetUp:
        model = history.calls[-1].model
        rule = replace(CompactionRule.of(history, now.lifetimes[model]), inside_turns_at=_COMPACTS_AT)
        return played(replace(now.replay, rule=rule), min(now.threshold, _ROLLS_AT), now.lifetimes, model)

    def economy(now: _SetUp) -> _SetUp:
        if spender.compaction == "ready":
            return compaction(now)
        best = Candidates.of_newest(now.replay).advice.highest_within_5_percent.rollover_total_tokens
        return played(now.replay, best, now.lifetimes, f"{best:,}") if best and best < now.threshold else now

    def long_cache(model: str, now: _SetUp) -> _SetUp:
        longer = spender.long_caches[model]
        steps = _cached_longer(model, longer, history, now.replay.steps)
        rule = now.replay.rule and replace(now.replay.rule, cache_seconds=longer.seconds)
        lifetimes = {**now.lifetimes, model: longer.seconds}
        return with_steps(
            replace(now, replay=replace(now.replay, rule=rule), lifetimes=lifetimes), steps, model
        )

    harmless: list[_Change] = [
        ("long_cache", partial(long_cache, model))
        for model, longer in sorted(spender.long_caches.items())
        if 0 < history.cache_seconds < longer.seconds
    ]
    if spender.may_economise and is_long_enough(history):
        harmless.append(("economy", economy))
    # After economy, whose amount must hold for a user who does without the companion.
    with_companion: list[_Change] = []
    if (
        spender.compaction == "possible"
        and (spender.may_economise or spender.has_economy)
        and is_long_enough(history)
    ):
        with_companion.append(("compaction", compaction))
    optional: list[_Change] = []
    if spender.compaction == "ready" and max(history.turn_sizes, default=0) >= _LONG_TURN:
        optional.append(("long_turns", long_turns))
    if any(step.call.cause == "heartbeat" for step in history.steps):
        if spender.may_isolate:
            optional.append(
                ("heartbeats", lambda now: with_steps(now, _isolated(now.replay.steps, now.lifetimes)))
            )
        if spender.may_beat_less:
            optional.append(
                ("heartbeat_interval", lambda now: with_steps(now, _hourly(now.replay.steps, now.lifetimes)))
            )
        if spender.cheaper_model and spender.cheaper_model[1].unit == history.unit:
            name, pricing = spender.cheaper_model
            optional.append(
                ("heartbeat_model", lambda now: with_steps(now, _beats_on(pricing, now.replay.steps), name))
            )
    if not (harmless or with_companion or optional):
        return
    lifetimes = dict.fromkeys((call.model for call in history.calls), history.cache_seconds)
    now = played(Replay.of(history), spender.threshold if history.rollovers else math.inf, lifetimes)
    if history.compactions:
        now = compaction(now)
    while pending := harmless or with_companion or optional:
        tried = [change(now) for _, change in pending]
        best = min(range(len(tried)), key=lambda index: tried[index].cost)
        kind, after = pending.pop(best)[0], tried[best]
        amount = now.cost - after.cost
        if amount > _WORTH_IT * now.cost or (amount < 0 and kind == "long_cache"):
            key = spender.key if kind in ("economy", "compaction") else None
            yield Saving(
                kind,
                key,
                amount,
                now.recent - after.recent,
                history.unit,
                after.detail,
                is_list_price=history.bill.has_list_prices,
                compacts=kind == "economy" and spender.compaction == "ready",
                has_economy=spender.has_economy,
                name=spender.name if key else "",
            )
            now = after if amount > 0 else now


def _isolated(steps: Steps, lifetimes: Mapping[str, float]) -> Iterator[ReplayStep]:
    """Give heartbeats a context of their own. They then neither grow the conversation nor keep its cache warm."""
    skipped, last_beat = 0.0, -math.inf
    for step in steps:
        call, cache_seconds = step.call, lifetimes[step.call.model]
        if call.cause == "heartbeat" and step.move is not Move.BEGAN and call.prompt > ISOLATED_TOKENS:
            cached = ISOLATED_TOKENS * 9 // 10 if call.at - last_beat < cache_seconds else 0
            light = structs.replace(call, uncached=ISOLATED_TOKENS - cached, cached=cached, cache_write=0)
            skipped, last_beat = skipped + step.pause, call.at
            yield structs.replace(step, call=light, move=Move.NONE, paid=None)
        else:
            is_cold = skipped and skipped + step.pause >= cache_seconds
            yield structs.replace(step, pause=skipped + step.pause, hit=0, paid=None) if is_cold else step
            skipped = 0


def _hourly(steps: Steps, lifetimes: Mapping[str, float]) -> Iterator[ReplayStep]:
    """Leave out each heartbeat that comes about half an hour after the one before. The cache may expire for that."""
    skipped, last_beat, is_left_out = 0.0, -math.inf, False
    for step in steps:
        call, cache_seconds = step.call, lifetimes[step.call.model] - _LATEST_HIT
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


def _cached_longer(model: str, longer: LongCache, history: History, steps: Steps) -> Iterator[ReplayStep]:
    """Let the model's calls find their context cached after any pause that the longer cache outlasts.

    Heartbeats have a system prompt of their own, so they and the other calls do not keep each other warm.
    """
    system = min(ISOLATED_TOKENS, history.restart.handover - history.note_tokens)

    def dearer(rates: Rates) -> Rates:
        return replace(rates, cache_write=longer.write_factor * rates.input) if longer.write_factor else rates

    @cache
    def repriced(pricing: Pricing) -> Pricing:
        tiers = tuple(Tier(tier.above, dearer(tier.rates)) for tier in pricing.tiers)
        return replace(pricing, base=dearer(pricing.base), tiers=tiers)

    last_at = {True: -math.inf, False: -math.inf}
    for step in steps:
        call, is_beat = step.call, step.call.cause == "heartbeat"
        if call.model != model:
            yield step
            continue
        hit, pause, last_at[is_beat] = step.hit, call.at - last_at[is_beat], call.at
        if SHORT_CACHE <= pause < longer.seconds - _LATEST_HIT:
            is_rewritten = is_beat and longer.needs_marks
            hit = max(
                hit, min(1, system / (call.before or 1)) if is_rewritten else max(history.usual_hit, 0.9)
            )
        yield structs.replace(step, hit=hit, pricing=repriced(step.pricing), paid=None)


def _beats_on(pricing: Pricing, steps: Steps) -> Steps:
    """Heartbeats at another model's prices. That model has none of the conversation in its cache."""
    return [
        structs.replace(step, pricing=pricing, scale=1, hit=0, paid=None)
        if step.call.cause == "heartbeat"
        else step
        for step in steps
    ]
