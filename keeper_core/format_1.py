"""Moving what the first release filed under a host's name to the Gateway whose it is."""

import asyncio
import logging
import os
from collections.abc import Iterable
from contextlib import suppress

from keeper_core.base.errors import KeeperError, UnreachableError
from keeper_core.base.files import make_folder, sync_folder
from keeper_core.gateway.activity import read_activity
from keeper_core.gateway.client import Gateway
from keeper_core.gateway.ended import has_had
from keeper_core.gateway.sessions import Session
from keeper_core.state.archive import Archive, own_archives
from keeper_core.state.journal import Journal
from keeper_core.state.store import Store

_PLEDGE = ".claimed-"
_LOCK_WAIT_SECONDS = 30
_log = logging.getLogger(__name__)


async def claim_proven(store: Store, gateway: Gateway) -> None:
    """What the Gateway does not vouch for stays where it is, and is asked about again at the next start."""
    shared = store.shared
    if shared is None or not os.path.isdir(shared.root):
        return
    unclaimed = own_archives(shared)
    for key in sorted({archive.manifest.key for archive in [*unclaimed, *own_archives(store)]}):
        try:
            proven = await _proven(
                store, gateway, key, [archive for archive in unclaimed if archive.manifest.key == key]
            )
            if os.path.isdir(shared.folder(key)):
                await asyncio.to_thread(claim, store, key, proven)
        except UnreachableError:
            raise
        except (KeeperError, OSError) as error:
            _log.warning("%s: its old archives were not claimed (%s)", key, KeeperError.of(error).code)


def claim(store: Store, key: str, archives: Iterable[Archive]) -> None:
    """Move shared archives into this Gateway's folder.

    Each leaves a link, as notes name its path. The link is made first, so a later call finishes the move.
    """
    assert store.shared is not None
    old, new = store.shared.folder(key), store.folder(key)
    way = os.path.relpath(new, old)
    with store.shared.lock(key, wait=_LOCK_WAIT_SECONDS):
        for archive in archives:
            with suppress(FileExistsError):
                (old / f"{_PLEDGE}{archive.folder.name}").symlink_to(f"{way}/{archive.folder.name}")
        for link in old.glob(f"{_PLEDGE}*"):
            name = link.name.removeprefix(_PLEDGE)
            if str(link.readlink().parent) == way:
                make_folder(new)
                if not (new / name).exists():
                    (old / name).rename(new / name)
                    sync_folder(new)
                link.rename(old / name)
        Journal(store).take_over(key)


async def _proven(store: Store, gateway: Gateway, key: str, unclaimed: list[Archive]) -> list[Archive]:
    """Session ids and markers are random, so an archive that shares one with this Gateway is its own."""
    if not unclaimed:
        return []
    known = {sign for archive in own_archives(store, key) for sign in _signs(archive)}
    try:
        session = await gateway.session(key)
        birth = (await read_activity(gateway, session)).birth
        known |= {session.session_id, birth.marker if birth else ""}
    except KeeperError as error:
        if error.code != "no_session":
            raise
    for archive in reversed(unclaimed):
        made = archive.manifest
        ended, anchor = Session(key, made.session_id), made.outline.last_request_id or made.outline.newest_id
        if known & _signs(archive) or await has_had(gateway, ended, anchor):
            known |= _signs(archive)
    return [archive for archive in unclaimed if known & _signs(archive)]


def _signs(archive: Archive) -> set[str]:
    made = archive.manifest
    return {made.session_id, made.marker, made.outline.began_with} - {""}
