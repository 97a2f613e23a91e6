"""A scenario worked out, and put in the words that the command and the Cost tab share."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache, partial
from typing import NamedTuple

from msgspec import structs

from keeper_core.advice.history import History, Restart
from keeper_core.advice.replay import Replay
from keeper_core.advice.scenario import Repricing, Scenario
from keeper_core.advice.simulation import (
    TOLERANCE_PERCENT,
    Advice,
    Comparison,
    Estimator,
    PricedThreshold,
    Run,
    advise,
    curve,
)
from keeper_core.advice.thresholds import Candidates, lowest_threshold
from keeper_core.base.text import plural
from keeper_core.prices.rates import amount

_LARGEST_WINDOW = 2_000_000


class Figure(NamedTuple):
    label: str
    without: str
    with_keeper: str
    change: str = ""


@dataclass(frozen=True)
class Estimate:
    scenario: Scenario
    comparison: Comparison
    advice: Advice
    curve: Callable[[], Sequence[PricedThreshold]] = field(compare=False)  # the cost of many thresholds

    @classmethod
    def of(cls, scenario: Scenario) -> "Estimate":
        if scenario.history:
            workload = scenario.workload
            replay, never, options = _replayed(
                scenario.history,
                scenario.repricing,
                workload.post_rollover_prompt_tokens,
                workload.compaction_tokens,
            )
            comparison = Comparison(never, replay.run(workload.rollover_total_tokens))
            return cls(scenario, comparison, options.advice, partial(tuple, options.options))
        estimator = Estimator(scenario.workload, scenario.pricing)
        lowest = lowest_threshold(scenario.workload.post_rollover_prompt_tokens) if scenario.is_session else 0
        return cls(scenario, estimator.compare(), advise(estimator, lowest), partial(curve, estimator))

    @property
    def verdict(self) -> str:
        saved, percent = self.comparison.cost_savings, abs(self.comparison.cost_savings_percent)
        difference = self.scenario.money(abs(saved))
        if saved > 0:
            return f"Rolling over saves {difference} ({percent:.1f}%)."
        if saved < 0:
            return f"Rolling over costs more: {difference} ({percent:.1f}%)."
        if self.comparison.with_keeper.totals.rollovers:
            return "Rolling over costs the same."
        best = self.advice.highest_within_5_percent
        if best.rollover_total_tokens:
            never = self.comparison.without_keeper.totals.cost
            gain = self.scenario.money(never - best.cost)
            at, share = best.rollover_total_tokens, 1 - best.cost / never
            return f"This never rolls over. At {at:,} it would save {gain} ({share:.0%})."
        return "This run never rolls over."

    def rows(self) -> Iterator[Figure]:
        comparison = self.comparison
        before, after = comparison.without_keeper.totals, comparison.with_keeper.totals
        tokens_change, cost_change = -comparison.token_savings_percent, -comparison.cost_savings_percent
        yield Figure(
            "Total tokens", f"{before.total_tokens:,}", f"{after.total_tokens:,}", _signed(tokens_change)
        )
        yield Figure("Long calls", f"{before.long_context_requests:,}", f"{after.long_context_requests:,}")
        yield Figure("Rollovers", f"{before.rollovers:,}", f"{after.rollovers:,}")
        if self.scenario.workload.compaction_tokens:
            yield Figure("Compactions", f"{before.compactions:,}", f"{after.compactions:,}")
        unit = self.scenario.pricing.unit
        yield Figure(f"Cost, {unit}", amount(before.cost), amount(after.cost), _signed(cost_change))

    def options(self) -> Iterator[tuple[str, str]]:
        """The cheapest threshold and the highest near it, each with a label."""
        yield "Cheapest", self._describe(self.advice.cheapest)
        yield "Advised", self._describe(self.advice.highest_within_5_percent)

    @property
    def why_advised(self) -> str:
        return f"Advised is the highest threshold that costs at most {TOLERANCE_PERCENT}% more than the cheapest."

    def _describe(self, option: PricedThreshold) -> str:
        if option.rollover_total_tokens is None:
            return f"no rollover: {amount(option.cost)}"
        return f"at {option.rollover_total_tokens:,}: {amount(option.cost)}, {plural(option.rollovers, 'rollover')}"

    def warnings(self) -> Iterator[str]:
        """What would make the figures mislead."""
        workload, window = self.scenario.workload, self.scenario.window
        if workload.post_rollover_prompt_tokens >= workload.rollover_total_tokens:
            yield "A fresh generation is already at the threshold, so every turn rolls over."
        lowest = lowest_threshold(workload.post_rollover_prompt_tokens)
        if (self.advice.cheapest.rollover_total_tokens or lowest) < lowest:
            yield f"A threshold under {lowest:,} is cheap only on paper: the agent would keep losing its context."
        if self.comparison.with_keeper.totals.compactions:
            yield "OpenClaw compacts before the threshold is reached."
        if max(self.comparison.without_keeper.prompts) > (window or _LARGEST_WINDOW):
            outgrown = f"the window of {window:,}" if window else "any usual window"
            yield f"The prompt outgrows {outgrown}: set compaction for a fair comparison."


@lru_cache(maxsize=1)
def _replayed(
    history: History, repricing: Repricing | None, restart_tokens: int, compaction_tokens: int
) -> tuple[Replay, Run, Candidates]:
    """All that does not change while only the threshold's slider moves."""
    steps = history.steps
    if repricing:
        priced = cache(repricing.applied_to)
        is_other = repricing.is_other_model
        steps = [
            structs.replace(
                step, pricing=priced(step.pricing), scale=1 if is_other else step.scale, paid=None
            )
            for step in steps
        ]
    handover = min(history.restart.handover, restart_tokens)
    replay = Replay(steps, Restart(handover, restart_tokens - handover), compaction_tokens)
    return replay, replay.run(), Candidates.of(replay)


def _signed(percent: float) -> str:
    return f"{percent:+.1f}%" if percent else ""
