"""Where a session is heading, from its own requests: growth, turns left, and what a rollover would save."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from keeper_core.base.text import plural
from keeper_core.cost.calibration import fit
from keeper_core.cost.generation import Workload
from keeper_core.cost.history import TYPICAL_START_TOKENS
from keeper_core.cost.payback import payback
from keeper_core.cost.pricing import money
from keeper_core.gateway.messages import Usage
from keeper_core.policy.assessment import Assessment
from keeper_tui.widgets.spans import BOLD, GOOD, MUTED, Line, line, safe_line


@dataclass(frozen=True)
class Outlook:
    one: Assessment
    workload: Workload | None  # None until there are enough requests to fit one

    @classmethod
    def of(cls, one: Assessment, usage: Sequence[Usage]) -> "Outlook":
        return cls(one, fit(usage, Workload(rollover_total_tokens=one.limits.rollover)))

    @property
    def _tokens(self) -> int | None:
        return None if self.one.count.trust == "suspect" else self.one.count.tokens

    def growth(self) -> Line:
        if self.workload is None or self._tokens is None:
            return line(("too few requests so far to tell how fast it grows", MUTED))
        growth, room = self.workload.growth_per_turn, self.one.limits.rollover - self._tokens
        if room <= 0 or not growth:
            return line(
                f"{growth:+,} tokens a request", "; it is already past its threshold" if room <= 0 else ""
            )
        left = plural(math.ceil(room / growth), "request")
        return line(f"{growth:+,} tokens a request, so about ", (left, BOLD), " until the rollover")

    def cost(self) -> Line:
        one, pricing = self.one, self.one.pricing
        if pricing is None or self._tokens is None:
            unknown = "its size is in doubt" if pricing else "no price is known for its model"
            return line((f"unknown: {unknown}", MUTED))
        workload = self.workload or Workload(post_rollover_prompt_tokens=TYPICAL_START_TOKENS)
        birth = one.activity and one.activity.birth
        restart = (birth and birth.tokens) or workload.post_rollover_prompt_tokens
        found = payback(pricing, self._tokens, restart, workload.growth_per_turn, workload.output_per_turn)
        unit = safe_line(pricing.unit)
        warm, cold = money(found.next_request, unit), money(found.next_request_cold, unit)
        now = line((warm, BOLD), f" a call, {cold} cold")
        if found.turns is None:
            return now + line("; a rollover would not pay for itself")
        after, turns = money(found.next_request_after, unit), plural(found.turns, "call")
        return now + line("; ", (after, GOOD), f" if rolled over, repaid in {turns}")
