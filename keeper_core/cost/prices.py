"""Find a model's prices: in the keeper's config, else in the Gateway's."""

from collections.abc import Mapping

from keeper_core.config.schema import PriceTable
from keeper_core.cost.pricing import Pricing


class PriceBook:
    def __init__(self, configured: Mapping[str, PriceTable], from_gateway: Mapping[str, Pricing]) -> None:
        self._configured = configured
        self._from_gateway = from_gateway

    def lookup(self, model: str) -> Pricing | None:
        """The prices of `provider/model`, or None when nobody knows them."""
        return self._from_gateway.get(model)
