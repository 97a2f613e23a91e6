"""What the keeper asks of its companion, the optional plugin in the Gateway."""

from contextlib import suppress

from keeper_core.base.errors import RefusedError
from keeper_core.gateway.client import Gateway
from keeper_core.gateway.scope import GLOBAL, global_agent
from keeper_core.gateway.wire import Wire, decode


class EndReason(Wire, frozen=True):
    """Why a session's generation last ended: `new`, `reset`, `idle` or `daily`."""

    reason: str
    at: float


class Companion(Wire, frozen=True):
    digest: str  # of the files that were loaded
    ending: EndReason | None = None


class _Held(Wire, frozen=True):
    waiting: tuple[str, ...] = ()


async def ask_companion(gateway: Gateway, key: str = "") -> Companion | None:
    """Return what the companion knows of a session, or None where it is not loaded."""
    with suppress(RefusedError):
        if gateway.can.runs_companion:
            return await gateway.read(Companion, "keeper.status", session=_stored(key))
    return None


async def hold_messages(
    gateway: Gateway, key: str, marker: str, *, drop: bool = False
) -> tuple[str, ...] | None:
    """Begin or renew a session's hold, or end it with an empty `marker`. `drop` turns the waiting away.

    Returns the texts that are waiting, or None where there is no companion.
    """
    with suppress(RefusedError):
        if gateway.can.runs_companion:
            params = {"session": _stored(key), "marker": marker, "drop": drop}
            reply = await gateway.connection.read("keeper.hold", params)
            return decode(_Held, reply, "keeper.hold").waiting
    return None


def _stored(key: str) -> str:
    return GLOBAL if global_agent(key) else key
