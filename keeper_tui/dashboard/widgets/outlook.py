"""Where a session is heading, from its own model calls: growth, turns left, and what a rollover would save."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

from keeper_core.advice.history import TYPICAL_START_TOKENS, TYPICAL_TAIL, History, Move
from keeper_core.advice.payback import payback
from keeper_core.advice.workload import Workload
from keeper_core.base.text import plural
from keeper_core.policy.assessment import Assessment
from keeper_core.prices.rates import TOKEN_WEIGHTS, money
from keeper_tui.dashboard.widgets.spans import BOLD, GOOD, MUTED, Line, line, safe_line


@dataclass(frozen=True)
class Outlook:
    assessment: Assessment
    history: History | None

    @cached_property
    def workload(self) -> Workload | None:
        """A smooth workload like its calls. None until there are enough to tell how it grows."""
        has_grown = self.history and sum(step.move is Move.GREW for step in self.history.steps) >= 2
        return self.history.workload(Workload()) if self.history and has_grown else None

    @property
    def _tokens(self) -> int | None:
        return None if self.assessment.count.trust == "suspect" else self.assessment.count.tokens

    def growth(self) -> Line:
        if self.workload is None or self._tokens is None:
            return line(("too few model calls so far to tell how fast it grows", MUTED))
        growth, room = self.workload.growth_per_turn, self.assessment.limits.rollover - self._tokens
        if room <= 0 or not growth:
            return line(
                f"{growth:+,} tokens a call", "; it is already past its threshold" if room <= 0 else ""
            )
        left = plural(math.ceil(room / growth), "model call")
        return line(f"{growth:+,} tokens a call, so about ", (left, BOLD), " until the rollover")

    def restart_tokens(self, note_tokens: int | None = None) -> int:
        """The size of a fresh generation: as measured, or else its smallest prompt and the note."""
        birth = self.assessment.activity and self.assessment.activity.birth
        if (birth and birth.tokens) or not self.history:
            return (birth and birth.tokens) or TYPICAL_START_TOKENS
        return (
            replace(self.history, note_tokens=note_tokens) if note_tokens else self.history
        ).restart.handover

    def compacted_tokens(self, note_tokens: int) -> int:
        """The size after a compaction: as measured, or else a fresh generation's and a tail."""
        if self.history and self.history.compactions:
            return self.history.after_compaction.handover
        return min(self.restart_tokens(note_tokens) + TYPICAL_TAIL, self._tokens or TYPICAL_START_TOKENS)

    def cost(self) -> Line:
        pricing = self.assessment.pricing or TOKEN_WEIGHTS
        if self._tokens is None:
            return line(("unknown: its size is in doubt", MUTED))
        workload = self.workload or Workload(post_rollover_prompt_tokens=TYPICAL_START_TOKENS)
        restart = self.restart_tokens()
        found = payback(pricing, self._tokens, restart, workload.growth_per_turn, workload.output_per_turn)
        warm, cold, after = (
            price_for(self.assessment, cost)
            for cost in (found.next_request, found.next_request_cold, found.next_request_after)
        )
        now = line((warm, BOLD), f" a call, {cold} cold")
        if found.turns is None:
            return now + line("; a rollover would not pay for itself")
        turns = plural(found.turns, "call")
        return now + line("; ", (after, GOOD), f" if rolled over, repaid in {turns}")


def price_for(assessment: Assessment, cost: float) -> str:
    """Format a cost at the prices of the session's model, or in tokens where it has none."""
    unit = (assessment.pricing or TOKEN_WEIGHTS).unit
    return safe_line(money(cost, unit, is_list_price=assessment.facts.has_list_price))
