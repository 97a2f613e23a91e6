"""Where a session should roll over, going by its own calls, and what else it wastes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from keeper_core.advice.cache_misses import cache_waste
from keeper_core.advice.history import History, Move
from keeper_core.advice.replay import Replay
from keeper_core.advice.simulation import TOLERANCE_PERCENT, Advice, PricedThreshold
from keeper_core.base.text import duration, plural
from keeper_core.prices.rates import TOKENS, WEIGHTS_IN_WORDS

LOWEST_THRESHOLD = 60_000
FEWEST_CALLS, FEWEST_TURNS = 10, 3
_THRESHOLDS = (
    *range(LOWEST_THRESHOLD, 150_000, 5_000),
    *range(150_000, 300_000, 10_000),
    *range(300_000, 2_000_001, 50_000),
)
_SEARCHED_CALLS = 2_000
_WORTH_NAMING = 0.1  # of the bill


def lowest_threshold(restart_tokens: int, usual_turn: int = 0) -> int:
    """Below it, the agent would lose its context about as fast as it rebuilds it."""
    return max(LOWEST_THRESHOLD, 2 * restart_tokens, restart_tokens + 3 * usual_turn // 2)


def is_long_enough(history: History) -> bool:
    steps = [step for step in history.steps if step.move is not Move.NONE]
    return len(steps) >= FEWEST_CALLS and sum(step.call.opens_turn for step in steps) >= FEWEST_TURNS


@dataclass(frozen=True)
class Candidates:
    """What each threshold would have cost: no rollover first, then each that was reached, highest first."""

    options: tuple[PricedThreshold, ...]

    @classmethod
    def of(cls, replay: Replay) -> "Candidates":
        never = replay.run()
        lowest, highest = (
            lowest_threshold(replay.restart.tokens, replay.usual_turn),
            max(never.prompts, default=0),
        )
        thresholds = [at for at in reversed(_THRESHOLDS) if lowest <= at <= highest]
        if len(replay.steps) > _SEARCHED_CALLS:  # the newest calls pick a few, which are then played in full
            newest = cls.of_newest(replay).advice
            picked = {
                newest.cheapest.rollover_total_tokens,
                newest.highest_within_5_percent.rollover_total_tokens,
            }
            thresholds = [
                at for at in thresholds if at in picked or (picked == {None} and at == thresholds[-1])
            ]
        runs = ((at, replay.run(at).totals) for at in thresholds)
        options = (PricedThreshold(at, run.rollovers, run.cost) for at, run in runs if run.rollovers)
        return cls((PricedThreshold(None, 0, never.totals.cost), *options))

    @classmethod
    def of_newest(cls, replay: Replay) -> "Candidates":
        return cls.of(replace(replay, steps=replay.steps[-_SEARCHED_CALLS:]))

    def within(self, percent: float) -> list[PricedThreshold]:
        most = min(option.cost for option in self.options) * (1 + percent / 100)
        return [option for option in self.options if option.cost <= most]

    @property
    def advice(self) -> Advice:
        return Advice(self.within(0)[0], self.within(TOLERANCE_PERCENT)[0])

    def saving_percent(self, cost: float) -> float:
        never = self.options[0].cost
        return 100 * (never - cost) / never if never else 0.0


@dataclass(frozen=True)
class Recommendation:
    """A session's advised threshold. `best` is None where none pays, or the history cannot tell."""

    history: History
    candidates: Candidates
    best: PricedThreshold | None

    @classmethod
    def of(cls, history: History) -> "Recommendation":
        candidates = Candidates.of(Replay.of(history))
        best = candidates.advice.highest_within_5_percent
        return cls(history, candidates, best if best.rollovers and is_long_enough(history) else None)

    @property
    def verdict(self) -> str:
        history, best = self.history, self.best
        if best:
            return (
                f"Roll over at {best.rollover_total_tokens:,} tokens: {history.money(best.cost)} with "
                f"{plural(best.rollovers, 'rollover')}, {self.candidates.saving_percent(best.cost):.0f}% less "
                "than with none."
            )
        if history.calls and not history.bill:
            return "Its provider reports no usage, so there is nothing to replay."
        if not is_long_enough(history):
            return (
                f"The history is too short to advise: that takes {FEWEST_CALLS} model calls in "
                f"{FEWEST_TURNS} turns or more."
            )
        lowest = lowest_threshold(history.restart.tokens, history.usual_turn)
        return (
            f"Rolling over does not pay so far: no threshold from {lowest:,} "
            f"tokens up would have saved {TOLERANCE_PERCENT}%."
        )

    def notes(self, min_idle_seconds: float) -> Iterator[str]:
        """What the figures rest on, then the waste that a threshold does not cure."""
        history, bill = self.history, self.history.bill
        if bill is None:
            return
        restart = history.restart
        basis = f"measured from {plural(restart.measured, 'rollover')}" if restart.measured else "assumed"
        yield (
            f"A restart takes {restart.tokens:,} tokens ({basis}): {restart.handover:,} for the system prompt "
            f"and the note, and {restart.rereading:,} for what the agent reads again."
        )
        if bill.unit == TOKENS:
            yield f"Its calls have no common price. {WEIGHTS_IN_WORDS}"
        if history.cuts:
            counts = {"rollover": len(history.rollovers), "compaction": len(history.compactions)}
            made = " and ".join(plural(count, name) for name, count in counts.items() if count)
            yield f"The real bill includes {made}. Savings are against the same calls with none."
        if left_out := history.spend.calls - bill.calls:
            yield f"Left out: {plural(left_out, 'model call')} without a price in {bill.unit}."
        if self.best and self.best.rollover_total_tokens:
            patient = Replay.of(history).run(self.best.rollover_total_tokens, min_idle_seconds).totals.cost
            if patient > self.best.cost * (1 + TOLERANCE_PERCENT / 100):
                yield (
                    f"Its turns follow each other closely. Waiting for {duration(min_idle_seconds)} of quiet, the "
                    f"keeper would have saved {self.candidates.saving_percent(patient):.0f}%: lower min_idle_seconds."
                )
        yield from _heartbeat_waste(history, bill.cost)
        if waste := cache_waste(history):
            yield waste.words


def _heartbeat_waste(history: History, bill: float) -> Iterator[str]:
    beats = [step for step in history.steps if step.call.cause == "heartbeat" and step.move is Move.GREW]
    if (cost := sum(step.paid or 0 for step in beats)) > bill * _WORTH_NAMING:
        size = sum(step.call.prompt for step in beats) // len(beats)
        yield (
            f"Heartbeats on a context of about {size:,} tokens cost {history.money(cost)}, "
            f"{cost / bill:.0%} of the bill. `keeper-tui advise` shows what would lower that, and at what loss."
        )
