"""Read the requests that a session has made, for calibration."""

from keeper_core.gateway.client import Gateway
from keeper_core.gateway.history import read_tail
from keeper_core.gateway.messages import Usage

# Past 200 requests the Gateway adds neighbours up, without saying so, into 101 to 200 points.
_SURELY_SINGLE_REQUESTS = 100


async def read_usage(gateway: Gateway, key: str) -> list[Usage]:
    """One entry for each request, oldest first. A long session gives those of its newest messages."""
    points = await gateway.usage(key)
    if len(points) <= _SURELY_SINGLE_REQUESTS:
        return points
    return [usage for message in await read_tail(gateway, key) if (usage := message.usage)]
