"""How a session's last run ended, where its transcript does not tell."""

from keeper_core.gateway.client import Gateway
from keeper_core.gateway.speech import Ending

_ENDINGS = {"killed": Ending.ABORTED, "failed": Ending.FAILED, "timeout": Ending.FAILED}


async def failed_ending(gateway: Gateway, key: str) -> Ending | None:
    """2026.9 stores no message for a turn that is aborted before its first word. Only the row says so."""
    row = (await gateway.connection.read("sessions.describe", {"key": key}))["session"] or {}
    return _ENDINGS.get(row.get("status", ""), Ending.ABORTED if row.get("abortedLastRun") else None)
