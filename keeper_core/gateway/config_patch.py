"""Reading openclaw.json as its user wrote it, and patching it through the Gateway."""

import asyncio
import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from keeper_core.base.errors import RefusedError
from keeper_core.gateway.client import Gateway
from keeper_core.gateway.wire import Json, Wire

ConfigPath = tuple[str, ...]
REDACTED = "__OPENCLAW_REDACTED__"  # stands for a value that the Gateway takes for a secret
_RATE_SECONDS = 60  # in which 2026.7 takes three patches


class Written(Wire, frozen=True):
    """The config with its includes, and without OpenClaw's defaults."""

    resolved: Json
    hash: str = ""


class _Lookup(Wire, frozen=True):
    reload_kind: str = ""


async def read_written(gateway: Gateway) -> Written:
    return await gateway.read(Written, "config.get")


async def needs_restart(gateway: Gateway, path: ConfigPath) -> bool:
    """Whether the Gateway restarts to apply a change at this path. It may know only a table above it."""
    for length in range(len(path), 0, -1):
        with suppress(RefusedError):
            found = await gateway.read(_Lookup, "config.schema.lookup", path=".".join(path[:length]))
            return found.reload_kind == "restart"
    return False


async def patch(gateway: Gateway, old: Written, new: Json) -> None:
    """Send only what differs. The Gateway refuses if its config is no longer `old`."""
    changes = _difference(old.resolved, new)
    lists = [".".join(path) for path in _lists_replaced(old.resolved, changes, ())]
    params = {"raw": json.dumps(changes), "baseHash": old.hash} | ({"replacePaths": lists} if lists else {})
    try:
        await gateway.connection.request("config.patch", params)
    except RefusedError as refusal:
        if "rate limit" not in refusal.reason:
            raise
        await asyncio.sleep(min(refusal.retry_after or _RATE_SECONDS, _RATE_SECONDS) + 1)
        await gateway.connection.request("config.patch", params)


def _difference(old: Json, new: Json) -> Json:
    """A JSON merge patch, in which null removes a key."""
    changes = dict.fromkeys(old.keys() - new.keys())
    for name, value in new.items():
        before = old.get(name)
        if value != before:
            are_tables = isinstance(value, dict) and isinstance(before, dict)
            changes[name] = _difference(old[name], value) if are_tables else value
    return changes


def _lists_replaced(old: Any, changes: Any, path: ConfigPath) -> Iterator[ConfigPath]:
    """The Gateway lets a list lose entries only where the patch names it."""
    if isinstance(old, list):
        yield path
    elif isinstance(old, dict):
        for name, change in (changes if isinstance(changes, dict) else dict.fromkeys(old)).items():
            yield from _lists_replaced(old.get(name), change, (*path, name))
