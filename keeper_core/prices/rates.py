"""What one model call costs."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

MILLION = 1_000_000


@dataclass(frozen=True)
class Rates:
    """Prices per million tokens. `cache_write` is None where filling the cache costs no more than input."""

    input: float
    cached_input: float
    output: float
    cache_write: float | None = None

    @property
    def uncached_input(self) -> float:
        """An agent caches all that it sends, so new input pays for the cache write where there is one."""
        return max(self.input, self.cache_write or 0)


@dataclass(frozen=True)
class Tier:
    """A model call whose prompt holds more than `above` tokens is priced whole at these rates."""

    above: int
    rates: Rates


@dataclass(frozen=True)
class Pricing:
    """A model's prices. `tiers` ascend, and `source` tells the user where the figures come from."""

    base: Rates
    tiers: tuple[Tier, ...] = ()
    unit: str = "USD"
    source: str = ""

    def rates_at(self, prompt: float) -> Rates:
        """The whole prompt picks the tier, cached or not. Output does not count."""
        for tier in reversed(self.tiers):
            if prompt > tier.above:
                return tier.rates
        return self.base

    def request_cost(self, prompt: float, cached: float, output: float) -> float:
        """The price of one model call, where `cached` is the part of `prompt` that is read from the cache."""
        rates = self.rates_at(prompt)
        uncached = prompt - cached
        return (
            uncached * rates.uncached_input + cached * rates.cached_input + output * rates.output
        ) / MILLION


def amount(cost: float) -> str:
    """Format a cost with two decimals, or two significant digits: a small one never reads as 0."""
    decimals = next((places for places in range(2, 8) if abs(cost) >= 10 ** (1 - places)), 8) if cost else 2
    return f"{cost:,.{decimals}f}"


def money(cost: float, unit: str) -> str:
    if unit.upper() != "USD":
        return f"{amount(cost)} {unit}"
    sign = "-" if cost < 0 else ""
    return f"{sign}${amount(abs(cost))}"


def moneys(by_unit: Mapping[str, float]) -> str:
    return " + ".join(money(cost, unit) for unit, cost in by_unit.items())


def summed(amounts: Iterable[Mapping[str, float]]) -> dict[str, float]:
    """Add amounts up, each unit by itself."""
    total: dict[str, float] = {}
    for by_unit in amounts:
        for unit, cost in by_unit.items():
            total[unit] = total.get(unit, 0) + cost
    return dict(sorted(total.items()))
