"""The savings that are open on a Gateway, given how it and its sessions are set up."""

import math
from collections.abc import Mapping

from keeper_core.advice.history import History
from keeper_core.advice.long_cache import long_cache_for
from keeper_core.advice.savings import Saving, Spender, find_savings
from keeper_core.bill.ledger import Books
from keeper_core.gateway.sessions import Session
from keeper_core.keeper import Keeper
from keeper_core.prices.rates import Pricing


def savings_in(books: Books, known: Mapping[str, History]) -> list[Saving]:
    """List every saving among the Gateway's sessions, largest first. `known` histories are not priced again."""
    return find_savings(
        [spender_of(books, key, known.get(key) or books.history(key)) for key in books.sessions]
    )


def spender_of(books: Books, key: str, history: History, *, heeds_no: bool = False) -> Spender:
    """Describe how a session is set up. If it `heeds_no`, economy is not suggested against the user's word."""
    keeper, session = books.keeper, books.sessions.get(key, Session(key))
    rules, setup = keeper.config.rules_for(key), keeper.setup
    is_conversation = key in books.sessions and not (session.is_background or setup.is_acp(session))
    is_unwanted = rules.held or (heeds_no and (rules.is_declined or rules.declines_economy))
    return Spender(
        key,
        history,
        keeper.assess(session).limits.rollover if rules.managed else math.inf,
        rules.min_idle_seconds,
        may_economise=is_conversation and not (rules.managed and rules.economy) and not is_unwanted,
        may_isolate=is_conversation and not setup.isolates_heartbeats(session.agent),
        may_beat_less=not setup.is_heartbeat_interval_chosen(session.agent),
        long_caches={
            model: cache
            for model in (history.spend.main.by_model if history.spend.main else ())
            if (cache := long_cache_for(setup, session, model))
        },
        cheaper_model=_cheaper_model(keeper, session),
    )


def _cheaper_model(keeper: Keeper, session: Session) -> tuple[str, Pricing] | None:
    """The cheapest priced model that the Gateway's config names, if it costs under half of the session's."""
    own = keeper.prices.lookup(session.model)
    if not own or keeper.setup.heartbeat_setting(session.agent, "model"):
        return None
    priced = [
        (model, pricing) for model in keeper.setup.named_models if (pricing := keeper.prices.lookup(model))
    ]
    cheaper = [
        pair for pair in priced if pair[1].unit == own.unit and pair[1].base.input < own.base.input / 2
    ]
    return min(cheaper, key=lambda pair: pair[1].base.input, default=None)
