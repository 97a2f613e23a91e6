"""The one reader of usage: what a row says was billed, and how large the context was."""

import math
from itertools import pairwise
from typing import Any, NamedTuple

Parts = tuple[float, float, float, float]  # input, output, cache reads, cache writes

_PARTS = ("input", "output", "cacheRead", "cacheWrite")


class Usage(NamedTuple):
    """Billed tokens, and their cost in USD as the Gateway recorded it: 0 where it knew no price."""

    uncached: int = 0
    output: int = 0
    cached: int = 0
    cache_write: int = 0
    cost: float = 0
    parts: Parts | None = None
    context: int = 0  # the last prompt's size, where the row states it apart from the bill

    @classmethod
    def from_wire(cls, wire: object) -> "Usage":
        usage = table(wire)
        uncached, output, cached, written = [int(_amount(usage.get(name))) for name in _PARTS]
        found = usage.get("cost")
        cost = found if isinstance(found, dict) else {"total": found}
        on_input, on_output, on_reads, on_writes = [_amount(cost.get(name)) for name in _PARTS]
        split = on_input + on_output + on_reads + on_writes
        parts = (on_input, on_output, on_reads, on_writes) if split else None
        context = int(_amount(table(usage.get("contextUsage")).get("promptTokens")))
        return cls(uncached, output, cached, written, _amount(cost.get("total")) or split, parts, context)

    @property
    def prompt(self) -> int:
        return self.uncached + self.cached + self.cache_write

    def divided(self, context: int) -> list["Usage"]:
        """Split a sum into the fewest calls whose prompts fit `context`. The last has that very size."""
        count = min(math.ceil(self.prompt / context), 1_000)
        if count < 2:
            return [self]
        earlier = 1 - context / self.prompt
        bounds = [earlier * index / (count - 1) for index in range(count)] + [1.0]
        return [self._between(low, high) for low, high in pairwise(bounds)]

    def shared(self, count: int) -> list["Usage"]:
        """Split a sum into `count` equal calls."""
        return [self._between(index / count, (index + 1) / count) for index in range(count)]

    def _between(self, low: float, high: float) -> "Usage":
        def share(tokens: int) -> int:
            return round(tokens * high) - round(tokens * low)  # so that the shares add up exactly

        uncached, written = share(self.uncached), share(self.cache_write)
        cached = share(self.prompt) - uncached - written if self.cached else 0
        return Usage(uncached, share(self.output), cached, written, self.cost * (high - low), self.parts)


def table(value: object) -> dict[str, Any]:
    """A JSON object as it is, and an empty one for any other value."""
    return value if isinstance(value, dict) else {}


def _amount(value: object) -> float:
    """A positive number of a sane size, or else 0. Some routers report a price of -1 for one that they do not know."""
    return value if isinstance(value, int | float) and 0 < value < 1e12 else 0
