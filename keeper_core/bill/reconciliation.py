"""Bringing the meters into agreement with the Gateway's own totals."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from operator import attrgetter

from keeper_core.base.errors import NoSessionError
from keeper_core.bill.remainder import remainder
from keeper_core.gateway.client import Gateway
from keeper_core.gateway.sessions import Session
from keeper_core.gateway.usage_totals import Metered, has_transcript, read_metering, read_owners
from keeper_core.state.meter import Meter, Remainder
from keeper_core.transcript.calls import Purpose

UNATTRIBUTED = ""  # the key of the meter for what belongs to no known session
_MOST_ASKED = 25  # sessions, about one transcript


async def reconcile(
    gateway: Gateway,
    sessions: Mapping[str, Session],
    owners: dict[str, str],
    meter_of: Callable[[str], Meter],
) -> set[str]:
    """Add what the transcripts lack to the meters, and return the keys of those that changed.

    `owners` has the key of each known transcript by its sessionId, and gains those that are found out.
    """
    metering = sorted(await read_metering(gateway), key=attrgetter("span"))
    owners |= {metered.id: metered.key for metered in metering if metered.key in sessions}
    if any(metered.id not in owners for metered in metering):
        owners |= await read_owners(gateway) | owners
    by_start = {metered.span[0]: owners[metered.id] for metered in metering if metered.id in owners}
    by_key: dict[str, list[Metered]] = {}
    for metered in metering:
        if metered.id not in owners:
            # A transcript that begins at the same instant as another is a copy of it.
            likely = by_start.get(metered.span[0], UNATTRIBUTED)
            owners[metered.id] = await _asked(gateway, metered, sessions) or likely
        by_key.setdefault(owners[metered.id], []).append(metered)
    moving = {
        metered.id for metered in metering if await _has_moved_on(gateway, metered, sessions.get(metered.key))
    }
    return {key for key, own in by_key.items() if _add_remainders(meter_of(key), own, moving)}


async def _has_moved_on(gateway: Gateway, metered: Metered, session: Session | None) -> bool:
    """Whether these totals may be ahead of what was read of a live transcript, which would then count twice."""
    if session is None or session.session_id != metered.id:
        return False
    if session.running or metered.span[1] <= session.updated_at:
        return session.running
    with suppress(NoSessionError):
        now = (await gateway.status(session.key)).session
        return now.running or now.updated_at != session.updated_at
    return False


def _add_remainders(meter: Meter, metering: list[Metered], moving: set[str]) -> bool:
    """Add each transcript's remainder, and return whether anything changed. Transcripts may overlap."""
    if meter.faults:  # what could not be read just now would count twice
        return False
    known, has_changed = meter.read_calls, False
    for metered in metering:
        if metered.id in moving:
            continue
        # What nobody owns may be of several sessions at once, which share no calls.
        others = known if meter.key != UNATTRIBUTED else []
        calls = tuple(remainder(metered, others, _purpose(meter.key)))
        if calls != meter.remainders.get(metered.id, ()) or metered.id not in meter.session_ids:
            meter.add(Remainder(metered.id, calls))
            has_changed = True
        if calls and any(
            other.span[0] <= metered.span[1] < other.span[1] for other in metering[-_MOST_ASKED:]
        ):
            known = sorted([*known, *calls], key=attrgetter("at"))
    return has_changed


def _purpose(key: str) -> Purpose:
    if key.endswith(":heartbeat"):
        return "heartbeat"
    return "scheduled" if ":cron:" in key else "conversation"


async def _asked(gateway: Gateway, metered: Metered, sessions: Mapping[str, Session]) -> str | None:
    for key in _likely_owners(metered, sessions) if gateway.can.keeps_ended else ():
        if await has_transcript(gateway, key, metered.id):
            return key
    return None


def _likely_owners(metered: Metered, sessions: Mapping[str, Session]) -> list[str]:
    """The agent's sessions that went on after this transcript: isolated heartbeats first, then the soonest."""
    _, last = metered.span
    later = [
        session
        for session in sessions.values()
        if session.agent == metered.agent and session.updated_at >= last
    ]
    later.sort(
        key=lambda session: (
            not session.key.endswith(":heartbeat"),
            session.is_background,
            session.updated_at,
        )
    )
    return [session.key for session in later[:_MOST_ASKED]]
