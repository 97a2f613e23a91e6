"""Telling a chat: the owner's of an alert, and the one that sent /keeper of how that went."""

import time
from contextlib import suppress
from dataclasses import dataclass

from keeper_core.base.errors import BusyError, KeeperError, NoSessionError
from keeper_core.base.text import for_phone
from keeper_core.config import normal_key
from keeper_core.gateway.messages import announce, inject
from keeper_core.gateway.sessions import Session
from keeper_core.gateway.wire import Route
from keeper_core.keeper import Keeper
from keeper_core.sessions.names import ambiguity, likely_name, named
from keeper_core.state.store import load_readable, save_record
from keeper_core.transcript.markers import new_marker

_OUTBOX = "chat-outbox"
_STALE_SECONDS = 86_400


@dataclass(frozen=True)
class _Waiting:
    text: str
    at: float


def is_wanted(keeper: Keeper) -> bool:
    """Whether alerts go to a chat. Whoever has installed the companion has asked for the keeper there."""
    return bool(keeper.config.budget.chat) or keeper.setup.has_companion


def queue(keeper: Keeper, text: str) -> None:
    """Keep an alert for the owner's chat until it has been delivered there."""
    save_record(keeper.store.root / _OUTBOX / f"{time.time_ns()}.json", _Waiting(text, time.time()))


async def deliver(keeper: Keeper) -> str | None:
    """Send all that waits. Never raises: it returns what went wrong, if anything did."""
    outbox = keeper.store.root / _OUTBOX
    try:
        if not (is_wanted(keeper) and any(outbox.glob("*.json"))):
            return None
        with suppress(BusyError), keeper.store.lock(_OUTBOX):  # then whoever holds it sends these too
            waiting = dict(load_readable(sorted(outbox.glob("*.json")), _Waiting))
            for path in [path for path, alert in waiting.items() if time.time() - alert.at >= _STALE_SECONDS]:
                path.unlink()
                del waiting[path]
            session, route = await (owners_chat if keeper.config.budget.chat else _usual_chat)(keeper)
            for path, alert in waiting.items():
                await tell(keeper, session.key, route, alert.text, f"keeper-alert-{path.stem}")
                path.unlink()
    except (KeeperError, OSError) as error:
        return f"An alert did not reach the chat, and will be sent again. {KeeperError.of(error)}"
    return None


async def _usual_chat(keeper: Keeper) -> tuple[Session, Route]:
    """The owner's chat, on the channel that was used last. Where there is none, the web chat that was."""
    owners, listed = keeper.setup.owners, await keeper.gateway.sessions()
    sessions = sorted((each for each in listed if not each.is_background), key=lambda each: -each.updated_at)
    for session in sessions if owners.people else ():
        if route := owners.route_for(session):
            return session, route
    for session in sessions:
        # A line must not land in somebody else's conversation, or in the middle of a turn.
        if session.channel in ("", "webchat") and not (session.is_group or session.running):
            return session, Route()
    raise BusyError("no web chat is free")


async def owners_chat(keeper: Keeper) -> tuple[Session, Route]:
    """The session that `[budget] chat` names, and the way to the owner. Raises KeeperError if there is none."""
    typed, sessions = normal_key(keeper.config.budget.chat or ""), await keeper.sessions()
    found = named(typed, sessions, keeper.config, keeper.names)
    if not found:
        raise NoSessionError(typed, meant=likely_name(typed, sessions, keeper.names))
    if len(found) > 1:
        raise ambiguity(typed, found)
    session = next(session for session in sessions if session.key == found[0].key)
    route = keeper.setup.owners.route_for(session)
    if route is None:
        raise KeeperError(
            f"No chat of the owner is known for {found[0].name}.",
            "Set commands.ownerAllowFrom in openclaw.json.",
            code="config",
        )
    return session, route


async def tell(keeper: Keeper, key: str, route: Route, text: str, once: str = "") -> None:
    """Tell a chat outside any turn. The web chat has no route, and shows the session's history."""
    text = f"keeper-tui: {for_phone(text)}"
    if route.to and route.channel != "webchat":
        await announce(keeper.gateway, route, Session(key).agent, text, once=once or new_marker())
    else:
        await inject(keeper.gateway, key, text)
