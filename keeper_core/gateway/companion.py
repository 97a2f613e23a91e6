"""What the keeper asks of its companion, the optional plugin in the Gateway."""

from contextlib import suppress

from keeper_core.base.errors import RefusedError
from keeper_core.gateway.client import Gateway
from keeper_core.gateway.scope import GLOBAL, global_agent
from keeper_core.gateway.wire import Wire, decode

_CHECK_SECONDS = 45


class EndReason(Wire, frozen=True):
    """Why a session's generation last ended: `new`, `reset`, `idle` or `daily`."""

    reason: str
    at: float


class Companion(Wire, frozen=True):
    digest: str  # of the files that were loaded
    ending: EndReason | None = None
    events: int | None = None  # that wait for the session's next turn; an older companion does not say


class _Checked(Wire, frozen=True):
    fault: str


class _Held(Wire, frozen=True):
    waiting: tuple[str, ...] = ()


async def ask_companion(gateway: Gateway, key: str = "") -> Companion | None:
    """Return what the companion knows of a session, or None where it is not loaded."""
    with suppress(RefusedError):
        if gateway.can.runs_companion:
            return await gateway.read(
                Companion, "keeper.status", session=stored_key(key), agent=global_agent(key)
            )
    return None


async def try_companion(gateway: Gateway) -> str:
    """Have the companion start its keeper, as /keeper does. Returns what went wrong, if anything did."""
    reply = await gateway.connection.request("keeper.check", {}, extra_seconds=_CHECK_SECONDS)
    return decode(_Checked, reply, "keeper.check").fault


async def hold_messages(
    gateway: Gateway, key: str, marker: str, *, drop: bool = False
) -> tuple[str, ...] | None:
    """Begin or renew a session's hold, or end it with an empty `marker`. `drop` turns the waiting away.

    Returns the texts that are waiting, or None where there is no companion.
    """
    with suppress(RefusedError):
        if gateway.can.runs_companion:
            params = {"session": stored_key(key), "marker": marker, "drop": drop}
            reply = await gateway.connection.read("keeper.hold", params)
            return decode(_Held, reply, "keeper.hold").waiting
    return None


def stored_key(key: str) -> str:
    return GLOBAL if global_agent(key) else key
