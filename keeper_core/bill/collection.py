"""Collecting a session's model calls into its meter, from its archives and from the Gateway."""

import asyncio

from msgspec.structs import replace

from keeper_core.gateway.client import Gateway
from keeper_core.gateway.model_calls import read_calls, read_last_calls
from keeper_core.gateway.sessions import Session
from keeper_core.state.meter import About, Look, Meter
from keeper_core.transcript.calls import RULES


async def collect(meter: Meter, gateway: Gateway, session: Session | None) -> None:
    """Count the archives, and the live generation if its row has moved. None is a session that is gone."""
    if meter.uncounted():
        await asyncio.to_thread(meter.count_archives)
    if session is None:
        return
    last, now = meter.look, Look(session.session_id, session.updated_at, session.tokens, rules=RULES)
    if last and replace(last, newest_id="") == now and not session.running:
        return
    calls, forked_at = await read_calls(gateway, session, meter.by_id)
    about = About(_job_name(session), session.parent, meter.about.forked_at or forked_at)
    if about != meter.about:
        meter.add(about)
    if last and last.newest_id and all(call.id != last.newest_id for call in calls):
        # That generation has ended, and may have gone on after the last look.
        ended = Session(meter.key, last.session_id)
        meter.add(*await read_last_calls(gateway, ended, last.newest_id, meter.by_id))
    meter.add(*calls)
    if calls:
        now = replace(now, newest_id=calls[-1].id)
    if now != last:
        meter.add(now)


def _job_name(session: Session) -> str:
    if not session.name.startswith("cron:"):
        return ""
    return session.label.partition(": ")[2] or session.label
