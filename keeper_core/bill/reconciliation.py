"""Bringing the meters into agreement with the Gateway's own totals."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from operator import attrgetter

from keeper_core.base.errors import NoSessionError
from keeper_core.bill.remainder import remainders
from keeper_core.gateway.client import Gateway
from keeper_core.gateway.sessions import Session
from keeper_core.gateway.usage_totals import DAY, Metered, Period, has_transcript, read_metering, read_owners
from keeper_core.state.ledger_file import LedgerFile
from keeper_core.state.ledger_rows import Remainder, owner_of
from keeper_core.state.meter import Meter
from keeper_core.transcript.calls import Purpose

UNATTRIBUTED = ""  # the key of the meter for what belongs to no known session
_LONGEST_CALL = 3_600
_MOST_ASKED = 25  # sessions, about one transcript


def digest_of(sessions: Iterable[Session]) -> str:
    """A fingerprint of the Gateway's rows. While it stays the same, so do the Gateway's totals."""
    rows = sorted((row.key, row.session_id, row.updated_at, row.running) for row in sessions)
    return hashlib.sha256(repr(rows).encode()).hexdigest()


def periods(settled_until: float, now: float) -> list[Period]:
    """Split what is not settled into the days that can be now, if any, and the rest: yesterday and today."""
    yesterday = (now // DAY - 1) * DAY
    if settled_until < yesterday:
        return [Period(settled_until, yesterday), Period(yesterday)]
    return [Period(yesterday)]


async def reconcile(
    gateway: Gateway,
    sessions: Mapping[str, Session],
    period: Period,
    file: LedgerFile,
    meter_of: Callable[[str], Meter | None],
) -> None:
    """Add what the transcripts lack in one period to the meters. A session without a meter is passed over."""
    metering = sorted(await read_metering(gateway, period), key=attrgetter("span"))
    owners = await _owners(gateway, sessions, period, file, metering)
    by_key: dict[str, list[Metered]] = defaultdict(list)
    for metered in metering:
        if period.until < math.inf or not await _has_moved_on(gateway, metered, sessions.get(metered.key)):
            by_key[owners[metered.id]].append(metered)
    for key, own in by_key.items():
        if meter := meter_of(key):
            _add_remainders(meter, own, period)


async def _owners(
    gateway: Gateway,
    sessions: Mapping[str, Session],
    period: Period,
    file: LedgerFile,
    metering: list[Metered],
) -> dict[str, str]:
    """Find the key of each transcript, by its sessionId."""
    owners = {metered.id: key for metered in metering if (key := owner_of(file, metered.id)) is not None}
    owners |= {metered.id: metered.key for metered in metering if metered.key in sessions}
    if any(metered.id not in owners for metered in metering):
        owners = await read_owners(gateway, period) | owners
    by_start = {metered.span[0]: owners[metered.id] for metered in metering if metered.id in owners}
    for metered in metering:
        if metered.id not in owners:
            # A transcript that begins at the same instant as another is a copy of it.
            likely = by_start.get(metered.span[0], UNATTRIBUTED)
            owners[metered.id] = await _asked(gateway, metered, sessions) or likely
    return owners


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


def _add_remainders(meter: Meter, metering: list[Metered], period: Period) -> None:
    # A transcript that the Gateway leaves out, as it may one that has just ended, keeps its remainder.
    read = meter.known_calls(
        period.since, period.until + _LONGEST_CALL, but_for={each.id for each in metering}
    )
    seen = {each.session_id for each in (meter.look, *meter.archives.values()) if each}
    for session_id, calls in remainders(metering, read, seen, _purpose(meter.key)).items():
        meter.add_remainder(Remainder(session_id, calls, *period))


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
