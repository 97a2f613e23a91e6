"""What one model call costs."""

from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass

MILLION = 1_000_000
TOKENS = "tokens"  # the unit of what has no price
LIST_PRICE_MARK = "~"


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


# What has no price is counted in tokens of fresh input. The others weigh what they usually cost beside those.
TOKEN_WEIGHTS = Pricing(
    Rates(MILLION, 0.1 * MILLION, 5 * MILLION, 1.25 * MILLION), (), TOKENS, "token weights"
)
WEIGHTS_IN_WORDS = (
    "Tokens are weighted like prices: fresh input 1, cached input 0.1, cache writes 1.25, output 5."
)


def same_unit(typed: str, known: Iterable[str] = ()) -> str:
    """Spell a unit as the keeper does, or as the first of `known` that differs only in letter case."""
    return next((unit for unit in ("USD", TOKENS, *known) if unit.lower() == typed.lower()), typed)


def dollars_worth(unit: str) -> float:
    """Roughly how much of a unit a dollar buys, to tell what is too little to mention."""
    return 200_000 if unit == TOKENS else 1


def amount(cost: float) -> str:
    """Format a cost with two decimals, or two significant digits: a small one never reads as 0."""
    decimals = next((places for places in range(2, 8) if abs(cost) >= 10 ** (1 - places)), 8) if cost else 2
    return f"{cost:,.{decimals}f}"


def money(cost: float, unit: str, *, is_list_price: bool = False) -> str:
    """Format a cost. One that a subscription may not have charged is marked."""
    start = ("-" if cost < 0 else "") + (LIST_PRICE_MARK if is_list_price else "")
    if unit == TOKENS:
        return f"{start}{_rounded(abs(cost))} {unit}"
    if unit.upper() == "USD":
        return f"{start}${amount(abs(cost))}"
    return f"{start}{amount(abs(cost))} {unit}"


def moneys(by_unit: Mapping[str, float], list_priced: Container[str] = ()) -> str:
    return " + ".join(money(cost, unit, is_list_price=unit in list_priced) for unit, cost in by_unit.items())


def _rounded(tokens: float) -> str:
    if tokens >= 999_500:
        return f"{tokens / MILLION:,.{1 if tokens < 99.95 * MILLION else 0}f}M"
    return f"{tokens / 1000:.0f}k" if tokens >= 10_000 else f"{tokens:,.0f}"


def summed(amounts: Iterable[Mapping[str, float]]) -> dict[str, float]:
    """Add amounts up, each unit by itself."""
    total: dict[str, float] = {}
    for by_unit in amounts:
        for unit, cost in by_unit.items():
            total[unit] = total.get(unit, 0) + cost
    return dict(sorted(total.items()))


def gains_and_losses(saved: dict[str, float]) -> tuple[dict[str, float], dict[str, float]]:
    """Split savings by unit into those that are real, and the sizes of those that are negative."""
    gained = {unit: amount for unit, amount in saved.items() if amount > 0}
    lost = {unit: -amount for unit, amount in saved.items() if amount < 0}
    return gained, lost
