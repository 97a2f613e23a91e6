"""The Gateway's own verdict on its health, which it gives over HTTP and without a secret."""

import ssl
from dataclasses import dataclass

from keeper_core.base.text import one_line
from keeper_core.gateway.discovery import Endpoint

_TIMEOUT_SECONDS = 15


@dataclass(frozen=True)
class Readiness:
    is_ready: bool
    failing: tuple[str, ...] = ()  # such as a channel; only local callers are told


async def readiness(endpoint: Endpoint) -> Readiness | None:
    """None when nothing at `/readyz` answers as a Gateway does."""
    import httpx  # slow to import, and seldom needed

    url = f"http{endpoint.url.removeprefix('ws').rstrip('/')}/readyz"
    try:
        trusted = ssl.create_default_context(cafile=endpoint.ca_file)
        async with httpx.AsyncClient(
            verify=trusted, timeout=_TIMEOUT_SECONDS, trust_env=not endpoint.is_loopback
        ) as client:
            answer = (await client.get(url)).json()
    except (httpx.HTTPError, httpx.InvalidURL, ImportError, OSError, ValueError):
        return None
    match answer:
        case {"ready": bool(is_ready), "failing": list(failing)}:
            return Readiness(is_ready, tuple(one_line(str(part)) for part in failing))
        case {"ready": bool(is_ready)}:
            return Readiness(is_ready)
    return None
