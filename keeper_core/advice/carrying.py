"""What it costs to keep a token in the prompt, where every model call sends it again."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate

from keeper_core.advice.history import Move, ReplayStep

_SURELY = 0.8  # of the fixed part must be in a prompt. A smaller one is a light heartbeat's


class Carrying:
    """The price of one token over some model calls. A cache holds the start of a prompt, so its place matters."""

    def __init__(self, steps: Sequence[ReplayStep], fixed_tokens: int) -> None:
        """Every prompt begins with `fixed_tokens`, such as the system prompt."""
        steps = [step for step in steps if step.call.prompt > _SURELY * fixed_tokens]
        self.fixed = sum(_price(step, 0, fixed_tokens) for step in steps)
        self._steps = [step for step in steps if step.move is not Move.NONE]
        older = (_price(step, fixed_tokens, min(step.call.before, step.call.prompt)) for step in self._steps)
        self._so_far = list(accumulate(older, initial=0.0))

    def since(self, stored_at: float) -> float:
        """The price of a token that joined the conversation then."""
        first = bisect_right(self._steps, stored_at, key=lambda step: step.call.at)
        if not 0 < first < len(self._steps):
            return self._so_far[-1] - self._so_far[first]
        step = self._steps[first]
        return _price(step, step.call.prompt, step.call.prompt) + self._so_far[-1] - self._so_far[first + 1]


def _price(step: ReplayStep, start: int, end: int) -> float:
    """What one call paid for a token between two places of its prompt."""
    prompt, length = step.call.prompt, max(1, end - start)
    cached_share = min(1, max(0, step.call.cached - start) / length)
    return step.cost(prompt, prompt * cached_share, 0) / prompt
