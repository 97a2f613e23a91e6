"""Asking the Gateway for a compaction, and giving the companion the text for it."""

from collections.abc import Collection
from contextlib import suppress

from keeper_core.base.errors import BusyError, RefusedError
from keeper_core.gateway.client import Gateway
from keeper_core.gateway.companion import stored_key
from keeper_core.gateway.scope import addressed
from keeper_core.gateway.wire import Wire, decode

_LONGEST_SECONDS = 180
_SIGNS_OF_WORK = ("active run", "queued work", "changed before")


class Notes(Wire, frozen=True):
    """The whole notes that the companion can give a model.

    `dropped` has the times, in milliseconds, of the last messages that a prepared text has replaced.
    """

    markers: tuple[str, ...] = ()
    dropped: tuple[float, ...] = ()


class _Result(Wire, frozen=True):
    summary: str = ""


class Compacted(Wire, frozen=True):
    compacted: bool = False
    reason: str = ""
    result: _Result = _Result()


async def read_notes(gateway: Gateway, key: str = "") -> Notes | None:
    """None where no companion is loaded that can compact."""
    with suppress(RefusedError):
        if gateway.can.runs_companion:
            return await gateway.read(Notes, "keeper.notes", session=stored_key(key))
    return None


async def prepare_text(
    gateway: Gateway, key: str, marker: str = "", text: str = "", stamps: Collection[float] = ()
) -> None:
    """Have `text` stored by the session's next compaction, which the times of its messages identify.

    Without a text, withdraw it.
    """
    await gateway.read(
        dict, "keeper.prepare", session=stored_key(key), marker=marker, text=text, stamps=[*stamps]
    )


async def compact(gateway: Gateway, key: str) -> Compacted:
    """Compact a session. The Gateway refuses while it works, and a message that comes meanwhile waits."""
    try:
        reply = await gateway.connection.request(
            "sessions.compact", addressed({"key": key}), extra_seconds=_LONGEST_SECONDS
        )
    except RefusedError as refusal:
        if any(sign in refusal.reason for sign in _SIGNS_OF_WORK):
            raise BusyError(f"the session became busy at the last moment ({refusal.reason})") from None
        raise
    return decode(Compacted, reply, "sessions.compact")
