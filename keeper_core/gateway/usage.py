"""The Gateway's own metering of a session. It spans 2026.9's resets, but no rewind, and names no model."""

from keeper_core.gateway.client import Gateway
from keeper_core.gateway.messages import Usage
from keeper_core.gateway.scope import global_agent
from keeper_core.gateway.wire import Wire


class _Point(Wire, frozen=True):
    timestamp: float
    input: int = 0
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0
    cost: float = 0


class _Series(Wire, frozen=True):
    points: tuple[_Point, ...] = ()


async def read_usage(gateway: Gateway, key: str) -> list[Usage]:
    """Oldest first. Past 200 requests the Gateway adds neighbours up, without saying so."""
    if global_agent(key):  # 2026.7 would answer for another agent's
        return []
    series = await gateway.read(_Series, "sessions.usage.timeseries", key=key)
    return [
        Usage(one.timestamp / 1000, one.input, one.cache_read, one.cache_write, one.output, one.cost)
        for one in series.points
        if one.input or one.cache_read or one.cache_write
    ]
