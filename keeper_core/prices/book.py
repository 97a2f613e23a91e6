"""Find a model's prices: in the keeper's config, else in the Gateway's, else in the bundled table."""

import math
import time
from collections.abc import Collection, Mapping
from datetime import datetime, timezone

from keeper_core.config.schema import PriceTable, TierTable
from keeper_core.gateway.setup import ModelCost
from keeper_core.prices.rates import Pricing, Rates, Tier, same_unit
from keeper_core.prices.table import price_list

_ALWAYS_SUBSCRIPTIONS = ("codex", "openai-codex", "github-copilot")


class PriceBook:
    """Models are named `provider/model`, in any letter case. `subscriptions` has providers and models."""

    def __init__(
        self,
        configured: Mapping[str, PriceTable],
        from_gateway: Mapping[str, ModelCost],
        subscriptions: Collection[str] = (),
    ) -> None:
        self.units = [same_unit(table.unit) for table in configured.values()]
        self._users = {model.lower(): _from_config(table, self.units) for model, table in configured.items()}
        self._subscriptions = {name.lower() for name in (*_ALWAYS_SUBSCRIPTIONS, *subscriptions)}
        own = {
            model.lower(): known for model, cost in from_gateway.items() if (known := gateway_pricing(cost))
        }
        own |= self._users
        self._own_models = sorted(own)
        self._periods = {model: [(-math.inf, pricing)] for model, pricing in own.items()}

    def lookup(self, model: str, at: float | None = None) -> Pricing | None:
        """The prices of `provider/model` at that time, or else now. None when nobody knows them."""
        if (periods := self._periods.get(model)) is None:
            name = model.strip().lower()
            periods = self._periods[model] = self._periods.get(name) or _from_bundle(name)
        if len(periods) == 1:
            return periods[0][1]
        at = time.time() if at is None else at
        return next((pricing for since, pricing in periods if since <= at), None)

    def users_own(self, model: str) -> Pricing | None:
        """The prices in the keeper's config, which win even over a recorded cost."""
        return self._users.get(model.lower())

    def is_subscription(self, model: str) -> bool:
        """Whether a plan pays for this model, so that any price but the user's own is only a list price."""
        name = model.lower()
        provider = name.partition("/")[0]
        return provider.endswith("-cli") or provider in self._subscriptions or name in self._subscriptions

    def is_list_price(self, model: str) -> bool:
        """Whether `lookup` gives a price that the user may not pay: a subscription's, or the bundled table's."""
        if self.users_own(model):
            return False
        return self.is_subscription(model) or model.lower() not in self._own_models

    def models(self) -> list[str]:
        """Every model with a price, the user's own first."""
        return list(dict.fromkeys([*self._own_models, *price_list().models]))

    def search(self, words: str) -> list[str]:
        """The models whose name holds every word: the user's own, then makers' before resellers'."""
        wanted = words.lower().split()
        found = (model for model in self.models() if all(word in model for word in wanted))
        return sorted(found, key=lambda model: (model not in self._own_models, not model.startswith(_MAKERS)))


_MAKERS = ("anthropic/", "openai/", "google/gemini", "x-ai/", "deepseek/", "moonshotai/", "minimax/", "zai/")


def listed_window(model: str) -> int | None:
    """The context window that the bundled table gives. A Gateway may use a smaller one."""
    name = price_list().find(model.strip().lower())
    return price_list().entry(name).window if name else None


def _from_config(table: PriceTable, units: Collection[str]) -> Pricing:
    def rates(row: PriceTable | TierTable) -> Rates:
        # A tier that leaves a cache price out keeps it in proportion to its input price.
        scale = row.input / table.input if table.input else 1
        cached = row.input if table.cached_input is None else table.cached_input * scale
        write = None if table.cache_write is None else table.cache_write * scale
        return Rates(
            row.input,
            cached if row.cached_input is None else row.cached_input,
            row.output,
            write if row.cache_write is None else row.cache_write,
        )

    tiers = tuple(Tier(row.above, rates(row)) for row in sorted(table.tiers, key=lambda row: row.above))
    return Pricing(rates(table), tiers, same_unit(table.unit, units), source="the keeper's config")


def gateway_pricing(cost: ModelCost) -> Pricing | None:
    def rates(band: ModelCost) -> Rates:
        return Rates(band.input, band.cache_read, band.output, band.cache_write or None)

    bands = sorted(cost.tiered_pricing, key=lambda band: band.range[0])
    base = rates(bands[0] if bands and bands[0].range[0] == 0 else cost)
    tiers = tuple(Tier(band.range[0] - 1, rates(band)) for band in bands if band.range[0] > 0)
    return Pricing(base, tiers, source="the Gateway's config") if base.input or base.output else None


def _from_bundle(model: str) -> list[tuple[float, Pricing]]:
    """A model's prices with the time from which each holds, the latest first."""
    table = price_list()
    if (name := table.find(model)) is None:
        return []
    origin = "OpenClaw catalogue" if name in table.from_openclaw else "genai-prices table"
    source = f"the bundled {origin} of {table.date}" + ("" if name == model else f", as {name}")
    later = [
        (datetime.fromisoformat(day).replace(tzinfo=timezone.utc).timestamp(), entry.pricing(source))
        for day, entry in reversed(table.changes.get(name, []))
    ]
    return [*later, (-math.inf, table.entry(name).pricing(source))]
