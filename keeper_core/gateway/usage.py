"""The requests that a session has made to its model."""

from keeper_core.gateway.client import Gateway
from keeper_core.gateway.history import read_tail
from keeper_core.gateway.messages import Usage
from keeper_core.gateway.wire import Wire

# Past 200 requests the Gateway adds neighbours up, without saying so, into 101 to 200 points.
_SURELY_SINGLE_REQUESTS = 100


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
    """One for each request, oldest first. A long session gives those of its newest messages."""
    series = await gateway.read(_Series, "sessions.usage.timeseries", key=key)
    points = [
        Usage(one.timestamp / 1000, one.input, one.cache_read, one.cache_write, one.output, one.cost)
        for one in series.points
        if one.input or one.cache_read or one.cache_write
    ]
    if len(points) <= _SURELY_SINGLE_REQUESTS:
        return points
    return [usage for message in await read_tail(gateway, key) if (usage := message.usage)]
