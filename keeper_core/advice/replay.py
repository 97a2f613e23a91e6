"""A session's own calls played again under another threshold, and what the keeper has saved."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from keeper_core.advice.compaction_rule import CompactionRule
from keeper_core.advice.history import History, Move, ReplayStep, Restart
from keeper_core.advice.payback import HANDOVER_OUTPUT
from keeper_core.advice.simulation import COMPACTION_KEEPS, COMPACTION_SUMMARY, Run, Totals


@dataclass(frozen=True)
class Replay:
    steps: Sequence[ReplayStep]
    restart: Restart
    compaction_tokens: int = 0
    usual_turn: int = 0
    rule: CompactionRule | None = None  # by which the keeper compacts

    @classmethod
    def of(cls, history: History) -> "Replay":
        return cls(history.steps, history.restart, history.compaction_tokens, history.usual_turn)

    def run(self, threshold: float = math.inf, min_pause: float = 0) -> Run:
        """A rollover falls before a turn that follows a pause of `min_pause` seconds or more."""
        handover, restart = self.restart.handover, self.restart.tokens
        compacts_at = self.compaction_tokens or math.inf
        prompts: list[int] = []
        costs: list[float] = []
        context = sent = reused = carried = 0.0
        rule = self.rule
        output = long_requests = rollovers = compactions = 0
        grew, shrank, apart = Move.GREW, Move.SHRANK, Move.NONE
        for step in self.steps:
            call, move, cost = step.call, step.move, 0.0
            prompt: float = call.prompt
            cached: float = call.cached
            is_due = context >= threshold and call.opens_turn and step.pause >= min_pause
            # A context that the replay has kept smaller than the real one would not have been compacted.
            follows = context and (move is grew or (move is shrank and context < step.before))
            compacts = follows and rule and not is_due and rule.is_due(step, context, carried)
            if follows and (is_due or compacts or context != step.before or step.paid is None):
                warm = context
                if is_due:
                    cost = step.cost(handover, 0, HANDOVER_OUTPUT)
                    sent, output, rollovers = sent + handover, output + HANDOVER_OUTPUT, rollovers + 1
                    warm, context, carried = handover, restart, 0
                elif rule and compacts:
                    warm, context, carried = rule.system, rule.kept + rule.rereading, 0
                    compactions += 1
                elif context >= compacts_at and context > call.before:
                    cost = step.cost(context, 0, COMPACTION_SUMMARY)
                    sent, output, compactions = sent + context, output + COMPACTION_SUMMARY, compactions + 1
                    warm, context = 0, min(context, restart + COMPACTION_KEEPS)
                prompt = max(context + step.growth, min(prompt, handover))
                cached = min(prompt, warm * step.hit)
                cost += step.cost(prompt, cached, call.output)
            else:  # nothing has changed for this call
                cost = step.cost(prompt, cached, call.output) if step.paid is None else step.paid
            if move is not apart:
                context = prompt
                if rule:
                    carried = (carried if follows else 0) + rule.carrying(step, prompt, cached)
            prompts.append(round(context))
            costs.append(cost)
            sent, reused, output = sent + prompt, reused + cached, output + call.output
            if tiers := step.pricing.tiers:
                long_requests += prompt > tiers[0].above
        spent = list(accumulate(costs))
        totals = Totals(
            turns=len(prompts),
            total_tokens=round(sent) + output,
            cached_input_tokens=round(reused),
            uncached_input_tokens=round(sent - reused),
            output_tokens=output,
            long_context_requests=long_requests,
            rollovers=rollovers,
            compactions=compactions,
            cost=spent[-1] if spent else 0,
        )
        return Run(totals, prompts, spent)


class Cut(NamedTuple):
    """One cut: the size of the conversation's first call after it, and what was saved until the next."""

    after: int
    saved: float


class RolloverSavings:
    """The same calls had the keeper never rolled over or compacted, less all that was really paid. An estimate."""

    def __init__(self, history: History) -> None:
        self._history = history
        totals = Replay.of(history).run().spent
        spent = zip(history.steps, totals, [0.0, *totals], strict=False)
        without = {step.call.id: total - earlier for step, total, earlier in spent}
        gains = (
            without.get(call.id, 0) - paid for call, paid in zip(history.calls, history.paid, strict=True)
        )
        self._so_far = list(accumulate(gains, initial=0.0))

    @classmethod
    def of(cls, history: History) -> "RolloverSavings | None":
        """Work the savings out. There are none before the first cut, or where no call has any usage."""
        return cls(history) if history.cuts and history.bill else None

    def since(self, moment: float = -math.inf) -> float:
        first = bisect_left(self._history.calls, moment, key=lambda call: call.at)
        return round(self._so_far[-1] - self._so_far[first], 9)  # or float noise would show as a saving

    def cuts(self) -> dict[str, Cut]:
        """Each cut's outcome, by the marker of a rollover's note or the id of a compaction."""
        calls, starts = self._history.calls, self._history.cuts
        found = {}
        for start, end in zip(starts, [*starts[1:], len(calls)], strict=True):
            later = (call for call in calls[start:end] if not (call.is_apart or call.cause == "keeper"))
            after = next(later, calls[start]).prompt
            saved = self._so_far[end] - self._so_far[start]
            found[calls[start].compaction or calls[start].note] = Cut(after, saved)
        return found
