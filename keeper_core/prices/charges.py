"""What calls have cost: by kind of token, by day, by model, and by what caused them."""

import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import NamedTuple

from keeper_core.prices.book import PriceBook
from keeper_core.prices.rates import MILLION, Rates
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


def listed_parts(call: ModelCall, rates: Rates) -> Parts:
    return (
        call.uncached * rates.input / MILLION,
        call.output * rates.output / MILLION,
        call.cached * rates.cached_input / MILLION,
        call.cache_write * (rates.cache_write or rates.input) / MILLION,
    )


def charge(call: ModelCall, prices: PriceBook) -> Charge | None:
    """The cost that was recorded with it, else the price table's. None where nobody knows."""
    if call.cost and call.parts:
        return Charge(call.cost, RECORDED_UNIT, RECORDED, call.parts)
    pricing = prices.lookup(call.model, call.at) if call.prompt else None
    parts = listed_parts(call, pricing.rates_at(call.prompt)) if pricing else None
    if call.cost:
        return Charge(call.cost, RECORDED_UNIT, RECORDED, parts)
    if pricing and parts:
        unit = RECORDED_UNIT if pricing.unit.upper() == RECORDED_UNIT else pricing.unit
        return Charge(sum(parts), unit, pricing.source, parts)
    return None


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


@dataclass
class Spend:
    """What some calls cost. `bills` has one for each unit, as units are never added."""

    calls: int = 0
    bills: dict[str, Bill] = field(default_factory=dict)
    unpriced: dict[str, int] = field(default_factory=partial(defaultdict, int))  # calls by model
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
            else:
                spend.unpriced[call.model] += 1
        for (unit, day, model, cause, source), group in alike.items():
            bill, cost = spend._bill(unit), sum(paid.cost for paid in group)
            bill.calls += len(group)
            bill.cost += cost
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
                for split in ("by_part", "by_day", "by_model", "by_cause", "by_day_and_cause", "by_source"):
                    for name, cost in getattr(bill, split).items():
                        getattr(into, split)[name] += cost
        return total

    @property
    def main(self) -> Bill | None:
        """The bill with the most calls."""
        return max(self.bills.values(), key=lambda bill: bill.calls, default=None)

    @property
    def caveat(self) -> str:
        """What the total leaves out, or only estimates, in one line."""
        providers = {model.partition("/")[0] for bill in self.bills.values() for model in bill.by_model}
        parts = [
            "Not counted: what OpenClaw records nowhere, such as memory flushes, skill reviews and compactions."
        ]
        if clis := sorted(name for name in providers if name.endswith("-cli")):
            parts.append(f"A lower bound: {', '.join(clis)} reports only the last model call of a turn.")
        if clis or any(source != RECORDED for bill in self.bills.values() for source in bill.by_source):
            parts.append("Some calls are at list prices, which a subscription does not charge.")
        return " ".join(parts)

    def _bill(self, unit: str) -> Bill:
        return self.bills.get(unit) or self.bills.setdefault(unit, Bill(unit))


def _split(charges: list[Charge], into: dict[str, float]) -> None:
    """Add charges up by kind of token. Parts give the proportions, and the charge gives the amount."""
    on_input = on_output = on_reads = on_writes = 0.0
    for cost, _, _, parts in charges:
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
