"""Telling the user about budgets and surges, once each."""

import hashlib
from collections.abc import Collection
from contextlib import suppress

from keeper_core.base.errors import GatewayError
from keeper_core.bill.budget import Alert, alerts
from keeper_core.bill.recent import RecentSpend
from keeper_core.bill.reconciliation import UNATTRIBUTED
from keeper_core.config import Config, normal_key
from keeper_core.config.schema import BudgetTable
from keeper_core.gateway.messages import announce
from keeper_core.keeper import Keeper
from keeper_core.notify.webhook import webhook_url


def has_budget(config: Config) -> bool:
    return config.file.budget != BudgetTable()


def wants_alerts(config: Config) -> bool:
    """Whether spend is worth following without a screen, as that reads every session."""
    return has_budget(config) or bool(webhook_url(config))


async def fresh_alerts(keeper: Keeper, recent: Collection[RecentSpend]) -> list[Alert]:
    """The alerts that no keeper has told yet. They go to the owner's chat here, if the config asks for that."""
    fresh = [
        alert
        for alert in alerts(keeper.config.file.budget, recent, keeper.clock())
        if keeper.journal.first_time(UNATTRIBUTED, f"alert-{_digest(alert.name)}", alert.occasion)
    ]
    for alert in fresh if (key := keeper.config.file.budget.chat) else ():
        with suppress(GatewayError):  # the log and the webhook still tell it
            session = await keeper.gateway.session(normal_key(key or ""))
            if route := keeper.setup.owners.route_for(session):
                once = f"keeper-alert-{_digest(alert.name + alert.occasion)}"
                await announce(keeper.gateway, route, session.agent, f"keeper-tui: {alert.text}", once=once)
    return fresh


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]
