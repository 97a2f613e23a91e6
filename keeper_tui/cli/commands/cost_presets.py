"""The scenario for a model or a session, with what the Gateway knows about it."""

import asyncio
import difflib
from contextlib import suppress
from dataclasses import replace

from keeper_core.advice.scenario import Scenario
from keeper_core.base.errors import ConfigError, KeeperError
from keeper_core.base.tasks import timeout
from keeper_core.bill.ledger import SessionBill, advice_start
from keeper_core.config import Config
from keeper_core.gateway.client import Gateway
from keeper_core.gateway.setup import ModelCost
from keeper_core.keeper import Keeper
from keeper_core.policy.limits import limits_for
from keeper_core.prices.book import PriceBook, listed_window
from keeper_core.prices.rates import Pricing

_PATIENCE_SECONDS = 5


async def model_preset(config: Config, model: str, if_unknown: Pricing | None) -> Scenario:
    """The reference workload at this model's prices. It does without the Gateway if none answers."""
    from_gateway = {} if model in config.file.prices else await _gateway_prices(config)
    notes = (
        ("No Gateway answered, so any prices in its config are not used.",) if from_gateway is None else ()
    )
    pricing = _pricing(PriceBook(config.file.prices, from_gateway or {}), model, if_unknown, *notes)
    return Scenario(listed=pricing, model=model, window=listed_window(model), notes=notes)


async def session_preset(config: Config, key: str, model: str | None, if_unknown: Pricing | None) -> Scenario:
    """The session's own workload, threshold and window. `model` tries another model's prices on it."""
    async with Keeper(config, read_only=True) as keeper:
        found = await keeper.examine(key)
        session = found.session
        history = (await SessionBill.read(keeper, key, session, advice_start())).history
    window = listed_window(model) if model else session.window
    if window and not model and any(call.prompt > window for call in history.calls):
        window = None  # the row is wrong, as the model has taken more
    own = None if model else history.pricing_of(session.model)
    pricing = own or _pricing(keeper.prices, model or session.model, if_unknown)
    compaction = keeper.setup.first_compaction(session, window)
    limits = limits_for(found.rules, pricing, window, compaction=compaction) if model else found.limits
    scenario = Scenario.of_session(history, model or session.model, pricing, limits.rollover)
    scenario = replace(scenario, window=window, is_other_model=own is None)
    return (
        scenario.changed(compaction_tokens=keeper.setup.compacts_at(session, window)) if model else scenario
    )


async def _gateway_prices(config: Config) -> dict[str, ModelCost] | None:
    with suppress(KeeperError, OSError, asyncio.TimeoutError):
        gateway = Gateway.from_config(config, read_only=True)
        try:
            async with timeout(_PATIENCE_SECONDS):
                return dict((await gateway.setup()).prices)
        finally:
            await gateway.connection.close()
    return None


def _pricing(book: PriceBook, model: str, if_unknown: Pricing | None, *notes: str) -> Pricing:
    if pricing := book.lookup(model) or if_unknown:
        return pricing
    named = [known for known in book.search(model) if known.endswith(f"/{model}")]
    close = named or difflib.get_close_matches(model, book.models(), n=1, cutoff=0.85)
    sentences = [
        f"No price is known for {model!r}.",
        *notes,
        *(f"Did you mean {name}?" for name in close[:1]),
        'Give --input-rate and --output-rate, or add a [prices."provider/model"] table to the config.',
    ]
    raise ConfigError(" ".join(sentences), code="no_price")
