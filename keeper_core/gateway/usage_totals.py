"""The Gateway's own metering. It has totals for every transcript that it holds, also those that no call can read."""

import asyncio
import math
import time
from collections.abc import Iterator
from datetime import datetime, timezone
from typing import Any, NamedTuple

from keeper_core.base.errors import BusyError, RefusedError
from keeper_core.gateway.client import Gateway
from keeper_core.gateway.wire import Wire
from keeper_core.transcript.usage import Usage

QUARTER_HOUR, DAY = 900, 86_400
_PAUSES = (0.2, 0.5, 1, 1, 2, 2, 4, 4, 8, 8)  # while the Gateway adds its transcripts up
_RUNS_A_PAGE, _MOST_RUNS = 200, 20_000


class Period(NamedTuple):
    """Whole days in UTC, by which the Gateway can total."""

    since: float = 0
    until: float = math.inf


class _ModelTotal(Wire, frozen=True):
    provider: str = ""
    model: str = ""
    count: int = 0
    totals: dict[str, Any] = {}  # noqa: RUF012 - msgspec copies it


class _Quarter(Wire, frozen=True):
    date: str
    quarter_index: int
    total_tokens: float = 0


class _Totals(Wire, frozen=True):
    first_activity: float = 0
    last_activity: float = 0
    total_tokens: float = 0
    model_usage: tuple[_ModelTotal, ...] = ()
    utc_quarter_hour_token_usage: tuple[_Quarter, ...] = ()


class Metered(Wire, frozen=True):
    """The totals of one transcript. That of an ended one has a made-up `key`."""

    key: str
    session_id: str = ""
    usage: _Totals | None = None
    included_session_ids: tuple[str, ...] = ()

    @property
    def id(self) -> str:
        """The sessionId that the session's row had. 2026.7 puts a time before that of a fork."""
        return self.session_id.rpartition("_")[2]

    @property
    def agent(self) -> str:
        return self.key.split(":")[1] if self.key.startswith("agent:") else "main"

    @property
    def span(self) -> tuple[float, float]:
        return (self.usage.first_activity / 1000, self.usage.last_activity / 1000) if self.usage else (0, 0)

    def by_model(self) -> Iterator[tuple[str, int, Usage]]:
        """Each model with the number of its calls, and their sum."""
        for used in self.usage.model_usage if self.usage else ():
            cost = {
                name.removesuffix("Cost"): value
                for name, value in used.totals.items()
                if name.endswith("Cost")
            }
            yield f"{used.provider}/{used.model}", used.count, Usage.from_wire(used.totals | {"cost": cost})

    def by_quarter(self) -> dict[int, float]:
        """Its tokens, by the number of each quarter of an hour since 1970."""
        quarters = self.usage.utc_quarter_hour_token_usage if self.usage else ()
        return {_quarters_before(part.date) + part.quarter_index: part.total_tokens for part in quarters}


class _Cache(Wire, frozen=True):
    status: str = "fresh"


class _Metering(Wire, frozen=True):
    sessions: list[Metered]
    cache_status: _Cache = _Cache()


class _Run(Wire, frozen=True):
    session_id: str = ""
    session_key: str = ""
    ts: float = 0


class _Runs(Wire, frozen=True):
    entries: list[_Run]
    has_more: bool = False


async def read_metering(gateway: Gateway, period: Period) -> list[Metered]:
    """Read each transcript's totals for a period, once the Gateway has brought them up to date."""
    for pause in _PAUSES:
        found = await gateway.read(_Metering, "sessions.usage", **_parameters(period))
        if found.cache_status.status == "fresh":
            return [metered for metered in found.sessions if metered.usage and metered.usage.total_tokens]
        await asyncio.sleep(pause)
    raise BusyError("the Gateway is still adding up its usage")


async def read_owners(gateway: Gateway, period: Period) -> dict[str, str]:
    """Read the keys of ended transcripts by their sessionIds, as far as the Gateway lists them."""
    owners: dict[str, str] = {}
    if not gateway.can.keeps_ended:
        families = await gateway.read(_Metering, "sessions.usage", **_parameters(period), groupBy="family")
        owners |= {name: family.key for family in families.sessions for name in family.included_session_ids}
    for offset in range(0, _MOST_RUNS * gateway.can.scheduled_jobs, _RUNS_A_PAGE):
        page = await gateway.read(_Runs, "cron.runs", scope="all", limit=_RUNS_A_PAGE, offset=offset)
        owners |= {
            run.session_id: run.session_key.partition(":run:")[0] for run in page.entries if run.session_key
        }
        if not page.has_more or any(0 < run.ts < period.since * 1000 for run in page.entries):  # newest first
            break
    return owners


async def has_transcript(gateway: Gateway, key: str, session_id: str) -> bool:
    """Whether this session has had that transcript. 2026.9 says so only by refusing to look in another's."""
    try:
        await gateway.read(dict, "chat.history", sessionKey=key, sessionId=session_id, messageId="-", limit=1)
    except RefusedError:
        return False
    return True


def _parameters(period: Period) -> dict[str, Any]:
    """Ask for all transcripts. The Gateway repeats its answer to the same parameters for 30 s, so they vary."""
    limit = 100_000 + time.time_ns() // 1_000_000 % 100_000
    last = min(period.until - 1, time.time() + 366 * DAY)  # its clock may be ahead
    return {"limit": limit, "startDate": _date(period.since), "endDate": _date(last), "agentScope": "all"}


def _date(moment: float) -> str:
    return time.strftime("%Y-%m-%d", time.gmtime(moment))


def _quarters_before(day: str) -> int:
    return int(datetime.fromisoformat(day).replace(tzinfo=timezone.utc).timestamp()) // QUARTER_HOUR
