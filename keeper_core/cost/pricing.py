"""What one request to a model costs."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Rates:
    """Prices per million tokens. `cache_write` is None where filling the cache costs no more than input."""

    input: float
    cached_input: float
    output: float
    cache_write: float | None = None


@dataclass(frozen=True)
class Tier:
    """A request whose prompt holds more than `above` tokens is priced whole at these rates."""

    above: int
    rates: Rates


@dataclass(frozen=True)
class Pricing:
    """`tiers` ascend. `source` tells the user where the figures come from."""

    base: Rates
    tiers: tuple[Tier, ...] = ()
    unit: str = "USD"
    source: str = ""
