"""What it costs to keep a token in the prompt, where every model call sends it again."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate

from keeper_core.advice.history import Move, ReplayStep

_SURELY = 0.8  # of the fixed part must be in a prompt. A smaller one is a light heartbeat's


class Carrying:
    """The price of one token over some model calls. A cache holds the start of a prompt, so its place matters."""

    def __init__(
        self, steps: Sequence[ReplayStep], fixed_tokens: int, said: Sequence[tuple[float, float]] = ()
    ) -> None:
        """Every prompt begins with `fixed_tokens`. `said` has the time and the tokens of each later piece."""
        steps = [step for step in steps if step.call.prompt > _SURELY * fixed_tokens]
        self.fixed = sum(_price(step, 0, fixed_tokens) for step in steps)
        self._steps = [step for step in steps if step.move is not Move.NONE]
        said = sorted(said)
        sizes = list(accumulate((tokens for _, tokens in said), initial=0.0))
        self._fresh, older = [], []
        for step in self._steps:
            call = step.call
            # The pieces are estimates, and no call has paid for more than its prompt.
            present = sizes[bisect_left(said, call.at, key=lambda piece: piece[0])]
            share = min(1, max(0, call.prompt - fixed_tokens) / (present or 1))
            self._fresh.append(share * _price(step, call.prompt, call.prompt))
            older.append(share * _price(step, fixed_tokens, min(call.before, call.prompt)))
        self._so_far = list(accumulate(older, initial=0.0))

    def since(self, stored_at: float) -> float:
        """The price of a token that joined the conversation then."""
        first = bisect_right(self._steps, stored_at, key=lambda step: step.call.at)
        if not 0 < first < len(self._steps):
            return self._so_far[-1] - self._so_far[first]
        return self._fresh[first] + self._so_far[-1] - self._so_far[first + 1]


def _price(step: ReplayStep, start: int, end: int) -> float:
    """What one call paid for a token between two places of its prompt."""
    prompt, length = step.call.prompt, max(1, end - start)
    cached_share = min(1, max(0, step.call.cached - start) / length)
    return step.cost(prompt, prompt * cached_share, 0) / prompt
