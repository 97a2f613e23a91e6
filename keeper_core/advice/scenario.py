"""A workload and its prices: a preset, with the user's changes on top."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

from keeper_core.advice.history import History
from keeper_core.advice.thresholds import is_long_enough
from keeper_core.advice.workload import Workload
from keeper_core.base.text import plural
from keeper_core.config.rules import DEFAULT_LIMIT
from keeper_core.prices.rates import TOKENS, Pricing, Rates, Tier, money

REFERENCE_PRICING = Pricing(
    Rates(125, 12.5, 750), (Tier(272_000, Rates(250, 25, 1125)),), "credits", "the reference scenario"
)


class Surcharge(NamedTuple):
    """A tier, as factors on the base prices."""

    above: int
    input: float
    output: float


@dataclass(frozen=True)
class Scenario:
    """Parameters are named as in `parameters`. `notes` say what the preset assumes.

    `listed` stays as it was found, so a price that passes through 0 does not lose its tiers.
    """

    workload: Workload = field(default_factory=Workload)
    listed: Pricing = REFERENCE_PRICING
    model: str | None = None
    window: int | None = None
    notes: tuple[str, ...] = ()
    price_changes: Mapping[str, float] = field(default_factory=dict)
    further_tiers: tuple[Surcharge, ...] = ()
    history: History | None = None  # its calls stand in for the smooth workload
    is_session: bool = False
    is_other_model: bool = False  # than the session's own, whose calls otherwise keep what each really cost

    @classmethod
    def of_session(cls, history: History, model: str, pricing: Pricing, threshold: int) -> "Scenario":
        """A replay of a session's model calls where there are enough, and else a smooth workload like them."""
        defaults = Workload(rollover_total_tokens=threshold, compaction_tokens=history.compaction_tokens)
        calls, is_replay = plural(len(history.steps), "model call"), is_long_enough(history)
        note = f"A replay of {calls}." if is_replay else f"Too few to replay ({calls}): this is a projection."
        if history.bill and history.bill.has_list_prices:
            note += " At list prices, which a subscription does not charge."
        replayed = history if is_replay else None
        return cls(
            history.workload(defaults), pricing, model, notes=(note,), history=replayed, is_session=True
        )

    def money(self, cost: float) -> str:
        bill = self.history.bill if self.history else None
        return money(cost, self.pricing.unit, is_list_price=bool(bill and bill.has_list_prices))

    @property
    def repricing(self) -> "Repricing | None":
        """How the prices of a replay differ from those that were paid. None if they do not."""
        is_other = self.is_other_model or bool(self.history and self.history.unit == TOKENS)
        if not (is_other or self.price_changes or self.further_tiers):
            return None
        return Repricing(self.listed, tuple(self.price_changes.items()), self.further_tiers, is_other)

    def changed(self, **values: Any) -> "Scenario":
        workload = {name: value for name, value in values.items() if hasattr(self.workload, name)}
        prices = {name: value for name, value in values.items() if name not in workload}
        return replace(
            self, workload=replace(self.workload, **workload), price_changes={**self.price_changes, **prices}
        )

    @property
    def values(self) -> dict[str, float]:
        return asdict(self.workload) | self.price_values

    @cached_property
    def price_values(self) -> dict[str, float]:
        base, tiers = self.listed.base, self.listed.tiers
        first = tiers[0] if tiers else Tier(0, base)
        values = {
            "input_rate": base.input,
            "cached_input_rate": base.cached_input,
            "output_rate": base.output,
            "cache_write_rate": base.cache_write or 0,
            "long_context_threshold": first.above,
            "long_input_multiplier": _ratio(first.rates.input, base.input),
            "long_output_multiplier": _ratio(first.rates.output, base.output),
        }
        if not tiers and self.price_changes.keys() & {"long_input_multiplier", "long_output_multiplier"}:
            values["long_context_threshold"] = DEFAULT_LIMIT  # or the factor would do nothing
        return values | dict(self.price_changes)

    @cached_property
    def pricing(self) -> Pricing:
        if not self.price_changes and not self.further_tiers:
            return self.listed
        values = self.price_values
        base = Rates(
            values["input_rate"],
            values["cached_input_rate"],
            values["output_rate"],
            values["cache_write_rate"] or None,
        )
        tiers = {}
        if threshold := int(values["long_context_threshold"]):
            first, *higher = self.listed.tiers or (Tier(threshold, self.listed.base),)
            kept = [Tier(threshold, first.rates), *(tier for tier in higher if tier.above > threshold)]
            tiers = {tier.above: self._tier_rates(tier.rates, base) for tier in kept}
        for above, on_input, on_output in self.further_tiers:
            tiers[above] = _scaled(base, on_input, on_input, on_input, on_output)
        ascending = tuple(Tier(above, tiers[above]) for above in sorted(tiers))
        pricing = replace(self.listed, base=base, tiers=ascending)
        return pricing if pricing == self.listed else replace(pricing, source=f"{pricing.source}, edited")

    def _tier_rates(self, listed: Rates, base: Rates) -> Rates:
        """A tier keeps its proportions to the base prices, unless a multiplier is set for all tiers."""
        was = self.listed.base
        fresh = _ratio(listed.input, was.input)
        cached = _ratio(listed.cached_input, was.cached_input, otherwise=fresh)
        write = _ratio(listed.cache_write or 0, was.cache_write, otherwise=fresh)
        if "long_input_multiplier" in self.price_changes:
            fresh = cached = write = self.price_changes["long_input_multiplier"]
        output = self.price_changes.get("long_output_multiplier", _ratio(listed.output, was.output))
        return _scaled(base, fresh, cached, write, output)


class Repricing(NamedTuple):
    """The user's changes to `listed`, in a form that applies to each model of a replay."""

    listed: Pricing
    changes: tuple[tuple[str, float], ...]
    further_tiers: tuple[Surcharge, ...]
    is_other_model: bool

    def applied_to(self, paid: Pricing) -> Pricing:
        """A rate moves by the same factor in every model, so a small step of a slider is a small step in cost."""
        own = Scenario(listed=self.listed if self.is_other_model else paid, further_tiers=self.further_tiers)
        before = Scenario(listed=self.listed).price_values
        changes = {
            name: own.price_values[name] * value / before[name]
            if name.endswith("_rate") and before[name]
            else value
            for name, value in self.changes
        }
        return own.changed(**changes).pricing


def _scaled(base: Rates, fresh: float, cached: float, write: float, output: float) -> Rates:
    cache_write = base.cache_write and base.cache_write * write
    return Rates(base.input * fresh, base.cached_input * cached, base.output * output, cache_write)


def _ratio(price: float, base: float | None, otherwise: float = 1) -> float:
    return round(price / base, 12) if base else otherwise
