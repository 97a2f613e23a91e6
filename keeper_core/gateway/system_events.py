"""Events that OpenClaw holds for a session's next turn, such as a reminder that waits for a heartbeat."""

from keeper_core.base.errors import RefusedError
from keeper_core.gateway.client import Gateway
from keeper_core.gateway.wire import Wire


class _Status(Wire, frozen=True):
    queued_system_events: tuple[str, ...] = ()


async def events_of_main_sessions(gateway: Gateway) -> tuple[str, ...]:
    """The texts that wait for any agent's main session. No call says whose each is, or lists another session's."""
    try:
        status = await gateway.read(_Status, "status", includeChannelSummary=False)
    except RefusedError as error:
        if (
            "AGENT_SELECTION_REQUIRED" in error.reason
        ):  # 2026.9 has no status once several agents share `global`
            return ()
        raise
    return status.queued_system_events
