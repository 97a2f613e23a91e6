"""What calls have cost: by kind of token, by day, by model, and by what caused them."""

import math
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import NamedTuple

from keeper_core.prices.book import PriceBook
from keeper_core.prices.rates import (
    MILLION,
    TOKEN_WEIGHTS,
    TOKENS,
    Pricing,
    Rates,
    dollars_worth,
    money,
    moneys,
)
from keeper_core.transcript.calls import ModelCall
from keeper_core.transcript.usage import Parts

PARTS = ("input", "output", "cache_read", "cache_write")
RECORDED, RECORDED_UNIT = "the Gateway's record", "USD"
_QUARTER_HOUR = 900  # every time zone's midnight falls on one


def _sums() -> dict[str, float]:
    return defaultdict(float)


class Charge(NamedTuple):
    """What one call cost. `parts` is None for a recorded total that no price table can split."""

    cost: float
    unit: str
    source: str
    parts: Parts | None
    is_list_price: bool = False


def listed_parts(call: ModelCall, rates: Rates) -> Parts:
    return (
        call.uncached * rates.input / MILLION,
        call.output * rates.output / MILLION,
        call.cached * rates.cached_input / MILLION,
        call.cache_write * (rates.cache_write or rates.input) / MILLION,
    )


def charge(call: ModelCall, prices: PriceBook) -> Charge | None:
    """Price a call: by the user's prices, as it was recorded, by a table, or else in tokens. None without usage."""
    if call.prompt and (own := prices.users_own(call.model)):
        return _at(own, call)
    if call.cost and call.parts:
        return Charge(call.cost, RECORDED_UNIT, RECORDED, call.parts, prices.is_subscription(call.model))
    pricing = prices.lookup(call.model, call.at) if call.prompt else None
    if call.cost:
        parts = listed_parts(call, pricing.rates_at(call.prompt)) if pricing else None
        return Charge(call.cost, RECORDED_UNIT, RECORDED, parts, prices.is_subscription(call.model))
    if pricing:
        return _at(pricing, call, is_list_price=prices.is_list_price(call.model))
    return in_tokens(call)


def in_tokens(call: ModelCall) -> Charge | None:
    return _at(TOKEN_WEIGHTS, call) if call.prompt else None


def _at(pricing: Pricing, call: ModelCall, *, is_list_price: bool = False) -> Charge:
    parts = listed_parts(call, pricing.rates_at(call.prompt))
    return Charge(sum(parts), pricing.unit, pricing.source, parts, is_list_price)


def day_of(moment: float) -> str:
    """The date of a moment, in local time."""
    return _day_of(moment // _QUARTER_HOUR)


@lru_cache(maxsize=4096)
def _day_of(quarter: float) -> str:
    return time.strftime("%Y-%m-%d", time.localtime(quarter * _QUARTER_HOUR))


@dataclass
class Bill:
    """The calls that are priced in one unit. Each of its splits adds up to `cost`."""

    unit: str
    calls: int = 0
    cost: float = 0
    by_part: dict[str, float] = field(default_factory=_sums)  # PARTS, and "unsplit" where there is any
    by_day: dict[str, float] = field(default_factory=_sums)
    by_model: dict[str, float] = field(default_factory=_sums)
    by_cause: dict[str, float] = field(default_factory=_sums)
    by_day_and_cause: dict[str, float] = field(default_factory=_sums)  # such as "2026-11-02 heartbeat"
    by_source: dict[str, float] = field(default_factory=_sums)
    first_at: float = math.inf
    has_list_prices: bool = False

    def money(self, cost: float) -> str:
        """Format a part of this bill."""
        return money(cost, self.unit, is_list_price=self.has_list_prices)


@dataclass
class Spend:
    """What some calls cost. `bills` has one for each unit, as units are never added."""

    calls: int = 0
    bills: dict[str, Bill] = field(default_factory=dict)
    unpriced: dict[str, int] = field(
        default_factory=partial(defaultdict, int)
    )  # calls by model, in tokens or not
    prompt_tokens: int = 0
    cached_tokens: int = 0

    @classmethod
    def of(cls, calls: Iterable[ModelCall], charges: Iterable[Charge | None]) -> "Spend":
        spend = cls()
        alike: dict[tuple[str, str, str, str, str], list[Charge]] = defaultdict(list)
        for call, paid in zip(calls, charges, strict=True):
            spend.calls += 1
            spend.prompt_tokens += call.prompt
            spend.cached_tokens += call.cached
            if paid:
                alike[paid.unit, day_of(call.at), call.model, call.cause, paid.source].append(paid)
                bill = spend._bill(paid.unit)
                bill.first_at = min(bill.first_at, call.at)
            if not paid or paid.unit == TOKENS:
                spend.unpriced[call.model] += 1
        for (unit, day, model, cause, source), group in alike.items():
            bill, cost = spend._bill(unit), sum(paid.cost for paid in group)
            bill.calls += len(group)
            bill.cost += cost
            bill.has_list_prices |= group[0].is_list_price
            bill.by_day[day] += cost
            bill.by_model[model] += cost
            bill.by_cause[cause] += cost
            bill.by_day_and_cause[f"{day} {cause}"] += cost
            bill.by_source[source] += cost
            _split(group, bill.by_part)
        return spend

    @classmethod
    def total(cls, spends: Iterable["Spend"]) -> "Spend":
        total = cls()
        for spend in spends:
            total.calls += spend.calls
            total.prompt_tokens += spend.prompt_tokens
            total.cached_tokens += spend.cached_tokens
            for model, count in spend.unpriced.items():
                total.unpriced[model] += count
            for bill in spend.bills.values():
                into = total._bill(bill.unit)
                into.calls += bill.calls
                into.cost += bill.cost
                into.first_at = min(into.first_at, bill.first_at)
                into.has_list_prices |= bill.has_list_prices
                for split in ("by_part", "by_day", "by_model", "by_cause", "by_day_and_cause", "by_source"):
                    for name, cost in getattr(bill, split).items():
                        getattr(into, split)[name] += cost
        return total

    @property
    def main(self) -> Bill | None:
        """The bill that matters most: that in money, unless the calls without a price are worth more."""
        bills = filter(None, (self.in_money, self.bills.get(TOKENS)))
        return max(bills, key=lambda bill: bill.cost / dollars_worth(bill.unit), default=None)

    @property
    def without_usage(self) -> int:
        """How many calls are in no bill, as their provider reported nothing."""
        return self.calls - sum(bill.calls for bill in self.bills.values())

    @property
    def in_money(self) -> Bill | None:
        """The bill with the most calls, of those that have a price."""
        priced = (bill for bill in self.bills.values() if bill.unit != TOKENS)
        return max(priced, key=lambda bill: bill.calls, default=None)

    @property
    def ordered(self) -> list[Bill]:
        """Its bills, with that in tokens last."""
        return sorted(self.bills.values(), key=lambda bill: bill.unit == TOKENS)

    @property
    def list_priced(self) -> set[str]:
        """The units in which some of it is only a list price."""
        return {unit for unit, bill in self.bills.items() if bill.has_list_prices}

    @property
    def figure(self) -> str:
        """What it all cost, such as `$1.20 + 3.4M tokens`. Empty where nothing is known."""
        return moneys({bill.unit: bill.cost for bill in self.ordered}, self.list_priced)

    def _bill(self, unit: str) -> Bill:
        return self.bills.get(unit) or self.bills.setdefault(unit, Bill(unit))


def _split(charges: list[Charge], into: dict[str, float]) -> None:
    """Add charges up by kind of token. Parts give the proportions, and the charge gives the amount."""
    on_input = on_output = on_reads = on_writes = 0.0
    for cost, _, _, parts, _ in charges:
        listed = sum(parts) if parts else 0
        if parts and listed:
            scale = cost / listed
            on_input += parts[0] * scale
            on_output += parts[1] * scale
            on_reads += parts[2] * scale
            on_writes += parts[3] * scale
        elif cost:
            into["unsplit"] += cost
    for name, cost in zip(PARTS, (on_input, on_output, on_reads, on_writes), strict=True):
        into[name] += cost
