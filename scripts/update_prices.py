"""Regenerate keeper_core/prices/prices.json from the installed genai-prices and OpenClaw's catalogue.

pip install --upgrade genai-prices && python -m scripts.update_prices
"""

import argparse
from collections.abc import Iterator
from datetime import date, datetime, time, timezone
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import msgspec
from genai_prices.data import providers
from genai_prices.types import ModelInfo, ModelPrice, Provider, TieredPrices

from keeper_core.gateway.setup import ModelCost
from keeper_core.prices.book import gateway_pricing
from keeper_core.prices.table import TABLE_PATH, Band, ListedModel, PriceList
from tests.lab.install import NEW, install

LICENCE_PATH = TABLE_PATH.with_name("prices.LICENSE")
PRICE_FIELDS = ("input_mtok", "cache_read_mtok", "output_mtok", "cache_write_mtok")


def price_above(price: Any, tokens: int) -> float | None:
    if isinstance(price, TieredPrices):
        price = next((tier.price for tier in reversed(price.tiers) if tier.start <= tokens), price.base)
    return None if price is None else float(price)


def dearest_prices(model: ModelInfo, day: date) -> ModelPrice:
    """Some providers give a discount at night. An estimate should not count on it."""
    hourly = (model.get_prices(datetime.combine(day, time(hour), timezone.utc)) for hour in range(24))
    return max(hourly, key=lambda prices: price_above(prices.input_mtok, 0) or 0)


def entry_of(model: ModelInfo, day: date) -> ListedModel | None:
    """None unless both input and output are sold by the token: a missing price must not become 0."""
    listed = dearest_prices(model, day)
    prices = [getattr(listed, field) for field in PRICE_FIELDS]
    edges = {tier.start for price in prices if isinstance(price, TieredPrices) for tier in price.tiers}
    bands = []
    for above in sorted({0, *edges}):
        fresh, cached, output, write = (price_above(price, above) for price in prices)
        if not fresh or not output:
            return None
        surcharge = write if write and write > fresh else None
        bands.append(Band(above, fresh, fresh if cached is None else cached, output, surcharge))
    return ListedModel(model.context_window, tuple(bands))


def names_in(clause: Any) -> Iterator[str]:
    """The literal names in a model's matching rule."""
    for part in getattr(clause, "or_", ()):
        yield from names_in(part)
    for kind in ("equals", "starts_with", "ends_with", "contains"):
        if (name := getattr(clause, kind, "")) and name[0] not in "-./" and name[-1].isalnum():
            yield name.lower()


def aliases_of(provider: Provider, model: ModelInfo) -> set[str]:
    """The other names that genai-prices itself resolves to this model."""
    return {name for name in names_in(model.match) if provider.find_model(name) is model}


def days_of_change(model: ModelInfo) -> list[date]:
    conditions = (prices.constraint for prices in model.prices) if isinstance(model.prices, list) else ()
    return sorted({condition.start_date for condition in conditions if hasattr(condition, "start_date")})


def build() -> tuple[dict[str, ListedModel], dict[str, str], dict[str, list[tuple[date, ListedModel]]]]:
    """Each model's first prices, its other names, and its later prices with the days on which they begin."""
    models, aliases, changes = {}, {}, {}
    for provider in providers:
        for model in provider.models:
            if entry := entry_of(model, date.min):
                name = f"{provider.id}/{model.id}".lower()
                models[name] = entry
                aliases |= {f"{provider.id}/{alias}": name for alias in aliases_of(provider, model)}
                changes[name] = [
                    (day, later) for day in days_of_change(model) if (later := entry_of(model, day))
                ]
    aliases = {alias: name for alias, name in aliases.items() if alias not in models}
    return models, aliases, {name: later for name, later in changes.items() if later}


def catalogue(program: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each model that this installation of OpenClaw offers."""
    for manifest in sorted(program.resolve().parent.glob("dist/extensions/*/openclaw.plugin.json")):
        offered = msgspec.json.decode(manifest.read_bytes()).get("modelCatalog", {}).get("providers", {})
        for provider, table in offered.items():
            yield from ((f"{provider}/{model['id']}".lower(), model) for model in table.get("models", ()))


def catalogue_entry(model: dict[str, Any]) -> ListedModel | None:
    """A price of 0 there means a subscription, or that nobody knows."""
    if (pricing := gateway_pricing(msgspec.convert(model.get("cost", {}), ModelCost))) is None:
        return None
    bands = (
        Band(above, rates.input, rates.cached_input or rates.input, rates.output, rates.cache_write)
        for above, rates in [(0, pricing.base), *((tier.above, tier.rates) for tier in pricing.tiers)]
    )
    return ListedModel(model.get("contextWindow"), tuple(bands))


def one_per_line(table: dict[str, Any]) -> msgspec.Raw:
    """So that a diff shows which prices moved."""
    rows = (
        b"%s:%s" % (msgspec.json.encode(name), msgspec.json.encode(table[name])) for name in sorted(table)
    )
    return msgspec.Raw(b"{\n" + b",\n".join(rows) + b"\n}")


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    library, today = distribution("genai-prices"), datetime.now(timezone.utc).date()
    models, aliases, changes = build()
    known = PriceList("", "", dict.fromkeys(models, msgspec.Raw()), aliases)
    program = install(NEW)[0]
    lacking = {name: catalogue_entry(model) for name, model in catalogue(program) if not known.find(name)}
    added = {name: entry for name, entry in lacking.items() if entry}
    table = {
        "date": today,
        "credit": f"genai-prices {library.version}, https://github.com/pydantic/genai-prices (MIT licence); "
        f"OpenClaw {NEW}, https://github.com/openclaw/openclaw (MIT licence)",
        "models": one_per_line(models | added),
        "aliases": one_per_line(aliases),
        "changes": one_per_line(changes),
        "from_openclaw": sorted(added),
    }
    TABLE_PATH.write_bytes(msgspec.json.encode(table) + b"\n")
    theirs = next(file for file in library.files or () if file.name == "LICENSE").read_text()
    openclaws = program.resolve().with_name("LICENSE").read_text()
    LICENCE_PATH.write_text(f"genai-prices:\n\n{theirs.strip()}\n\n\nOpenClaw:\n\n{openclaws.strip()}\n")
    print(f"Wrote {len(models):,} models and {len(aliases):,} aliases from genai-prices {library.version}.")
    print(f"OpenClaw's catalogue adds {len(added)}. Without a price:", *sorted(lacking.keys() - added.keys()))


if __name__ == "__main__":
    main()
