"""Bringing the journal up to date with what has happened to a session while no keeper acted on it."""

import logging
from collections.abc import Callable

from keeper_core.actions.rollovers import finish_undo
from keeper_core.base.errors import KeeperError
from keeper_core.keeper import Keeper
from keeper_core.policy.assessment import Assessment
from keeper_core.rollover.compaction_history import look_for_compactions
from keeper_core.rollover.external_resets import archive_ended, follow
from keeper_core.watch.monitor import Monitor

_log = logging.getLogger(__name__)


async def catch_up(keeper: Keeper, assessment: Assessment) -> bool:
    """Record what others have done to a session. False on a fault, which the next step to meet it names."""
    if keeper.read_only or not (assessment.rules.managed and assessment.activity):
        return True
    keeper.config.addresses.remember(keeper.config.gateway_id)
    try:
        if assessment.rules.held and keeper.journal.pending_undo(assessment.key):
            await finish_undo(keeper, assessment.key)
        if not follow(keeper, assessment.session, assessment.activity):
            with keeper.store.lock(assessment.key):
                await archive_ended(keeper, await keeper.gateway.session(assessment.key))
        if keeper.setup.compacts_with_note:
            await look_for_compactions(keeper, assessment.key, assessment.activity)
    except Exception as error:
        _log.warning("%s: the journal is behind (%s)", assessment.key, KeeperError.of(error).code)
        return False
    return True


class ExternalChanges:
    """Catches up with each managed session when it begins a generation or is compacted. Run it beside `Monitor.run`."""

    def __init__(self, monitor: Monitor, on_news: Callable[[str], object] = lambda key: None) -> None:
        self._monitor, self._changes, self._on_news = monitor, monitor.changes(), on_news
        self._seen: dict[str, object] = {}

    async def run(self) -> None:
        changed = set(self._monitor.sessions)
        while True:
            for key in changed:
                before, assessment = self._seen.pop(key, None), self._monitor.sessions.get(key)
                if assessment and assessment.rules.managed and assessment.activity:
                    generation = assessment.session.session_id, assessment.activity.birth
                    now = (
                        generation,
                        assessment.activity.compacted_seq,
                        assessment.unfinished,
                        assessment.rules.held,
                    )
                    if now == before:
                        self._seen[key] = now
                    elif await catch_up(self._monitor.keeper, assessment):
                        self._seen[key] = now
                        self._monitor.reassess(key)
                        self._on_news(key)
            changed = await self._changes.next()
