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
from keeper_core.keeper import Assessment
from keeper_tui.widgets.spans import BOLD, GOOD, MUTED, PLAIN, Line, line, safe_line


@dataclass(frozen=True)
class Outlook:
    one: Assessment
    prompts: tuple[int, ...]  # of this generation, oldest first
    workload: Workload | None  # None until there are enough requests to fit one

    @classmethod
    def of(cls, one: Assessment, usage: Sequence[Usage]) -> "Outlook":
        prompts = tuple(request.prompt for request in usage if request.at >= (one.born_at or 0))
        return cls(one, prompts, fit(usage, Workload(rollover_total_tokens=one.limits.rollover)))

    @property
    def _tokens(self) -> int | None:
        return None if self.one.count.trust == "suspect" else self.one.count.tokens

    def growth(self) -> Line:
        if self.workload is None or self._tokens is None:
            return line(("too little usage to tell", MUTED))
        growth, room = self.workload.growth_per_turn, self.one.limits.rollover - self._tokens
        if room <= 0 or not growth:
            return line(f"{growth:+,} tokens a turn", (", and no turns left" if room <= 0 else "", PLAIN))
        left = plural(math.ceil(room / growth), "turn")
        return line(f"{growth:+,} tokens a turn, so about ", (left, BOLD), " until the rollover")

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
        now = line("next request ", (warm, BOLD), " warm, ", (cold, BOLD), " cold")
        if found.turns is None:
            return now + line("; a rollover would not pay for itself")
        after, turns = money(found.next_request_after, unit), plural(found.turns, "turn")
        return now + line("; ", (after, GOOD), f" rolled over, repaid in {turns}")
