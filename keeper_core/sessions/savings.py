"""The savings that are open on a Gateway, given how it and its sessions are set up."""

import math
from collections.abc import Collection, Iterable
from dataclasses import replace

from keeper_core.advice.history import History
from keeper_core.advice.long_cache import long_cache_for
from keeper_core.advice.savings import Compaction, Saving, Spender, find_savings, merged, savings_of, total_of
from keeper_core.bill.ledger import NEWEST_CALLS, Ledger, SessionBill
from keeper_core.bill.recent import WEEK_DAYS, RecentSpend, days_before, midnight, recent_start
from keeper_core.gateway.sessions import Session
from keeper_core.keeper import Keeper
from keeper_core.prices.charges import day_of
from keeper_core.prices.rates import Pricing, dollars_worth

_LEAST_MISSED = 0.1


def savings_in(keeper: Keeper, ledger: Ledger) -> list[Saving]:
    """List every saving among the Gateway's sessions, in the order in which to offer them."""
    return find_savings(
        [_spender(keeper, session, ledger.bills[key].history) for key, session in ledger.sessions.items()]
    )


def recent_spend(keeper: Keeper, bill: SessionBill, today: str, session: Session | None) -> RecentSpend:
    """Sum a bill up. Given the session's row, also find the savings that it misses."""
    recent = RecentSpend.of(bill, today, keeper.sources.budget_unit)
    if not (session and recent.unit):
        return recent
    spender = _spender(keeper, session, bill.history.newest(NEWEST_CALLS), heeds_no=True)
    return replace(recent, savings=tuple(savings_of(spender, midnight(days_before(today, WEEK_DAYS - 1)))))


async def read_recent(keeper: Keeper, with_savings: Collection[str] = ()) -> list[RecentSpend]:
    """Read every session's recent spend, and the savings that those in `with_savings` miss."""
    today = day_of(keeper.clock())
    ledger = await Ledger.read(keeper, recent_start(today))
    wanted = {key: ledger.sessions.get(key) for key in with_savings}
    return [recent_spend(keeper, bill, today, wanted.get(key)) for key, bill in ledger.bills.items()]


def recommended_savings(recent: Iterable[RecentSpend]) -> list[Saving]:
    return merged(saving for spend in recent for saving in spend.savings if saving.is_recommended)


def missed_savings(recent: Iterable[RecentSpend]) -> list[Saving]:
    """The recommended savings that the last week has missed by enough to be worth a line, largest first."""
    worthwhile = (
        saving
        for saving in recommended_savings(recent)
        if saving.recent >= _LEAST_MISSED * dollars_worth(saving.unit)
    )
    return sorted(worthwhile, key=lambda saving: -saving.recent)


def missed_in_a_week(savings: Iterable[Saving]) -> str:
    return f"{total_of(savings, recent=True)} of the last {WEEK_DAYS} days could have been saved."


def _spender(keeper: Keeper, session: Session, history: History, *, heeds_no: bool = False) -> Spender:
    """Describe how a session is set up. If it `heeds_no`, economy is not suggested against the user's word."""
    key = session.key
    rules, setup = keeper.config.rules_for(key), keeper.setup
    is_conversation = not (session.is_background or setup.is_acp(session))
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
            for model in (history.bill.by_model if history.bill else ())
            if (cache := long_cache_for(setup, session, model))
        },
        cheaper_model=_cheaper_model(keeper, session),
        compaction=_compaction(keeper, session) if is_conversation and not rules.held else "no",
        has_economy=rules.managed and rules.economy,
        name=keeper.names.of(key),
    )


def _compaction(keeper: Keeper, session: Session) -> Compaction:
    if session.has_own_thread or keeper.setup.other_compactor:
        return "no"
    if keeper.setup.compacts_with_note:
        return "ready"
    is_open = keeper.gateway.can.runs_companion and keeper.gateway.is_on_this_machine
    return "possible" if is_open and not keeper.setup.has_codex else "no"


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
