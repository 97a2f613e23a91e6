"""Leaving OpenClaw's pending events to the agent. A reset drops them, and a note sent as a chat takes them."""

import hashlib

from keeper_core.base.errors import BusyError
from keeper_core.base.text import plural
from keeper_core.gateway.companion import ask_companion
from keeper_core.gateway.sessions import Session
from keeper_core.gateway.system_events import events_of_main_sessions
from keeper_core.keeper import Keeper


async def pending_events(keeper: Keeper, session: Session) -> int:
    """Count the events that wait for the session's next turn, as far as the Gateway shows them."""
    companion = await ask_companion(keeper.gateway, session.key)
    if companion and companion.events is not None:
        return companion.events
    if not keeper.setup.is_main(session):
        return 0
    texts = await events_of_main_sessions(keeper.gateway)
    if len(keeper.setup.workspaces) < 2:
        return len(texts)
    # One that has outlasted a turn of this session is another agent's, and may wait for ever.
    digests = [hashlib.sha256(text.encode(errors="replace")).hexdigest() for text in texts]
    first_seen = keeper.journal.see_events(session.key, digests, session.started_at)
    return sum(first_seen[digest] == session.started_at for digest in digests)


async def require_events_taken(keeper: Keeper, session: Session) -> None:
    if count := await pending_events(keeper, session):
        raise BusyError(
            f"OpenClaw holds {plural(count, 'event')} for the agent, such as a reminder, "
            "until the next heartbeat or message"
        )
