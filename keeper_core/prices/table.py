"""The price table that ships with the keeper. scripts/update_prices.py generates it."""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import msgspec

from keeper_core.prices.rates import Pricing, Rates, Tier

TABLE_PATH = Path(__file__).with_name("prices.json")

# OpenClaw's providers that the table knows by another name. Subscriptions get their maker's API prices.
_PROVIDERS = {
    "amazon-bedrock": "aws",
    "amazon-bedrock-mantle": "aws",
    "anthropic-vertex": "google",
    "azure-openai": "openai",
    "azure-openai-responses": "openai",
    "claude-cli": "anthropic",
    "codex": "openai",
    "codex-cli": "openai",
    "google-gemini-cli": "google",
    "google-vertex": "google",
    "minimax-portal": "minimax",
    "moonshot": "moonshotai",
    "openai-codex": "openai",
    "xai": "x-ai",
}
_SNAPSHOT_SUFFIXES = (re.compile(r"-v1(:0)?$"), re.compile(r"[-@]20\d\d-?\d\d-?\d\d$"))
_DASHED_VERSION = re.compile(r"(?<=\d)-(?=\d\b)")


class Band(msgspec.Struct, array_like=True, frozen=True):
    above: int
    input: float
    cached_input: float
    output: float
    cache_write: float | None


class ListedModel(msgspec.Struct, array_like=True, frozen=True):
    window: int | None
    bands: tuple[Band, ...]

    def pricing(self, source: str = "") -> Pricing:
        base, *tiers = (
            Tier(band.above, Rates(band.input, band.cached_input, band.output, band.cache_write))
            for band in self.bands
        )
        return Pricing(base.rates, tuple(tiers), source=source)


class PriceList(msgspec.Struct, frozen=True):
    date: str
    credit: str
    models: dict[str, msgspec.Raw]  # decoded one at a time, as a run needs few of them
    aliases: dict[str, str]
    changes: dict[str, list[tuple[str, ListedModel]]] = {}  # later prices, each with the day that they begin
    from_openclaw: frozenset[str] = frozenset()  # models that only its catalogue prices

    def find(self, model: str) -> str | None:
        """The table's name for a lower-case `provider/model`.

        Only other spellings and snapshots of the same model match, and only under the same provider.
        A prefix never does: it would give a new model its predecessor's price.
        """
        names = (self.aliases.get(spelling, spelling) for spelling in _spellings(model))
        return next((name for name in names if name in self.models), None)

    def entry(self, name: str) -> ListedModel:
        return msgspec.json.decode(self.models[name], type=ListedModel)


@cache
def price_list() -> PriceList:
    return msgspec.json.decode(TABLE_PATH.read_bytes(), type=PriceList)


def _spellings(model: str) -> Iterator[str]:
    """List the names that a model may have in the table, the most exact first."""
    provider, _, name = model.partition("/")
    model = f"{_PROVIDERS.get(provider, provider)}/{name}"
    yield model
    for suffix in _SNAPSHOT_SUFFIXES:
        model = suffix.sub("", model)
        yield model
    yield _DASHED_VERSION.sub(".", model)
