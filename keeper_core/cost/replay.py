"""A session's own requests played again under another threshold, and what its rollovers have saved."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import NamedTuple

from keeper_core.cost.estimator import COMPACTION_KEEPS, COMPACTION_SUMMARY, Run, Totals
from keeper_core.cost.history import History, Move, Restart, Step
from keeper_core.cost.payback import HANDOVER_OUTPUT


@dataclass(frozen=True)
class Replay:
    steps: Sequence[Step]
    restart: Restart
    compaction_tokens: int = 0

    @classmethod
    def of(cls, history: History) -> "Replay":
        return cls(history.steps, history.restart, history.compaction_tokens)

    def run(self, threshold: float = math.inf, min_pause: float = 0) -> Run:
        """A rollover falls before a turn that follows a pause of `min_pause` seconds or more."""
        handover, restart = self.restart.handover, self.restart.tokens
        compacts_at = self.compaction_tokens or math.inf
        prompts: list[int] = []
        costs: list[float] = []
        context = sent = reused = 0.0
        output = long_requests = rollovers = compactions = 0
        for step in self.steps:
            request, cost = step.request, 0.0
            # A context that the replay has kept smaller than the real one would not have been compacted.
            as_it_was = step.move is not Move.GREW and (
                step.move is not Move.SHRANK or context >= request.before
            )
            if as_it_was or not context:
                prompt, cached = float(request.prompt), float(request.cached)
            else:
                warm = context
                if request.opens_turn and context >= threshold and step.pause >= min_pause:
                    cost = step.cost(handover, 0, HANDOVER_OUTPUT)
                    sent, output, rollovers = sent + handover, output + HANDOVER_OUTPUT, rollovers + 1
                    warm, context = handover, restart
                elif context >= compacts_at and context > request.before:
                    cost = step.cost(context, 0, COMPACTION_SUMMARY)
                    sent, output, compactions = sent + context, output + COMPACTION_SUMMARY, compactions + 1
                    warm, context = 0, min(context, restart + COMPACTION_KEEPS)
                prompt = max(context + step.growth, min(request.prompt, handover))
                cached = min(prompt, warm * step.hit)
            if step.move is not Move.NONE:
                context = prompt
            prompts.append(round(context))
            costs.append(cost + step.cost(prompt, cached, request.output))
            sent, reused, output = sent + prompt, reused + cached, output + request.output
            long_requests += bool(tiers := step.pricing.tiers) and prompt > tiers[0].above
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
    """One rollover, and what was saved from then until the next."""

    before: int
    after: int
    saved: float


class Savings:
    """The same requests had the keeper never rolled over, less all that was really paid. An estimate."""

    def __init__(self, history: History) -> None:
        self._history = history
        totals = Replay.of(history).run().spent
        spent = zip(history.steps, totals, [0.0, *totals], strict=False)
        without = {step.request.id: total - earlier for step, total, earlier in spent}
        # A recorded cost without tokens cannot be replayed, and would have been paid either way.
        gains = (without.get(one.id, 0) - history.paid(one) if one.prompt else 0 for one in history.requests)
        self._so_far = list(accumulate(gains, initial=0.0))

    @classmethod
    def of(cls, history: History) -> "Savings | None":
        """None before the first rollover, and where nothing has a price."""
        return cls(history) if history.rollovers and history.spend.main else None

    def since(self, moment: float = -math.inf) -> float:
        first = bisect_left(self._history.requests, moment, key=lambda request: request.at)
        return self._so_far[-1] - self._so_far[first]

    def cuts(self) -> dict[str, Cut]:
        """By the marker of each rollover's note."""
        requests, starts = self._history.requests, self._history.rollovers
        found = {}
        for start, end in zip(starts, [*starts[1:], len(requests)], strict=True):
            earlier = (requests[index] for index in reversed(range(start)))
            before = next((one.prompt for one in earlier if not one.is_apart), 0)
            saved = self._so_far[end] - self._so_far[start]
            found[requests[start].note] = Cut(before, requests[start].prompt, saved)
        return found
