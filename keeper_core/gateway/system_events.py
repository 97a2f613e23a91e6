"""Events that OpenClaw holds for a session's next turn, such as a reminder that waits for a heartbeat."""

from keeper_core.gateway.client import Gateway
from keeper_core.gateway.wire import Wire


class _Status(Wire, frozen=True):
    queued_system_events: tuple[str, ...] = ()


async def events_of_main_sessions(gateway: Gateway) -> tuple[str, ...]:
    """The texts that wait for any agent's main session. No call says whose each is, or lists another session's."""
    return (await gateway.read(_Status, "status", includeChannelSummary=False)).queued_system_events
