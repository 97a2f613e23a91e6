"""Who hears of what, once each.

The webhook hears of rollovers, trouble and alerts, and the owner's chat of alerts. Each has an outbox, in which
news stays for up to a day until it is delivered. The caller's log hears of an alert when it is new.
"""

import hashlib
from collections.abc import Collection, Iterable, Iterator

from keeper_core.base.errors import KeeperError
from keeper_core.bill.budget import Alert
from keeper_core.bill.reconciliation import UNATTRIBUTED
from keeper_core.config.schema import BudgetTable
from keeper_core.keeper import Keeper
from keeper_core.notify import chat, webhook
from keeper_core.policy.reasons import State
from keeper_core.rollover.outcome import Result

_LOCK, _LOCK_SECONDS = "news", 5


def wants_alerts(keeper: Keeper) -> bool:
    """Whether spend is worth following without a screen, as that reads every session."""
    return keeper.config.budget != BudgetTable() or webhook.is_wanted(keeper.config) or chat.is_wanted(keeper)


async def tell_results(keeper: Keeper, results: Iterable[Result]) -> list[str]:
    """Tell what is news in these results, and all that still waits. Returns what failed, and never raises."""
    try:
        queue_results(keeper, results)
    except (KeeperError, OSError) as error:
        return [f"The webhook was not called. {error}"]
    return await deliver(keeper)


def queue_results(keeper: Keeper, results: Iterable[Result]) -> None:
    """Put what is news in these results in the webhook's outbox."""
    events = [(result, *event) for result in results for event in _events(result)]
    if not (events and webhook.is_wanted(keeper.config)):
        return
    with keeper.store.lock(_LOCK, wait=_LOCK_SECONDS):
        for result, event, occasion in events:
            news = (result.outcome.key, f"told-{event}", occasion)
            if not keeper.journal.has_happened(*news):
                webhook.queue(keeper, webhook.about_session(keeper, result, event))
                keeper.journal.first_time(*news)


def queue_alerts(keeper: Keeper, raised: Collection[Alert]) -> list[Alert]:
    """Put the alerts that no keeper has raised yet in the outboxes, and return them."""
    if not raised:
        return []
    fresh = []
    with keeper.store.lock(_LOCK, wait=_LOCK_SECONDS):
        for alert in raised:
            name = hashlib.sha256(alert.name.encode(errors="replace")).hexdigest()[:12]
            news = (UNATTRIBUTED, f"alert-{name}", alert.occasion)
            if keeper.journal.has_happened(*news):
                continue
            if webhook.is_wanted(keeper.config):
                webhook.queue(keeper, webhook.about_alert(keeper, alert))
            if chat.is_wanted(keeper):
                chat.queue(keeper, alert.for_owner)
            keeper.journal.first_time(*news)
            fresh.append(alert)
    return fresh


async def deliver(keeper: Keeper) -> list[str]:
    """Empty the outboxes, and return what failed. One recipient's failure does not keep news from another."""
    failures = [await chat.deliver(keeper), await webhook.deliver(keeper)]
    return [failure for failure in failures if failure]


def _events(result: Result) -> Iterator[tuple[str, str]]:
    """Each event with its occasion, for which it is told once: a rollover's archive, or else the generation."""
    outcome, before = result.outcome, result.before
    if outcome.action == "rollover":
        yield "rollover", outcome.archive.folder.name if outcome.archive else ""
        return
    generation = f"{before.session.session_id} {before.born_at}" if before else ""
    if outcome.action == "stopped" and outcome.error and outcome.error.code != "no_session":
        yield "stopped", f"{generation} {outcome.error.code}"
    if not (before and before.rules.managed):
        return
    if before.decision.level == "emergency":
        yield "emergency", generation
    if before.decision.state in (State.FAILING, State.STUCK):
        yield "failing", f"{generation} {before.activity and before.activity.reply_seq}"
