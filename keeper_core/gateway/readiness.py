"""The Gateway's own verdict on its health, which it gives over HTTP and without a secret."""

from dataclasses import dataclass

from keeper_core.base.errors import ConfigError
from keeper_core.base.text import one_line
from keeper_core.gateway.discovery import Endpoint
from keeper_core.gateway.tls import tls_context

_TIMEOUT_SECONDS = 15


@dataclass(frozen=True)
class Readiness:
    is_ready: bool
    failing: tuple[str, ...] = ()  # such as a channel; only local callers are told


async def readiness(endpoint: Endpoint) -> Readiness | None:
    """Ask `/readyz`. None when nothing there answers as a Gateway does."""
    import httpx  # slow to import, and seldom needed

    url = f"http{endpoint.url.removeprefix('ws').rstrip('/')}/readyz"
    try:
        trusted = tls_context(endpoint.ca_file, endpoint.pin)
        async with httpx.AsyncClient(
            verify=trusted, timeout=_TIMEOUT_SECONDS, trust_env=not endpoint.is_loopback
        ) as client:
            answer = (await client.get(url)).json()
    except (httpx.HTTPError, httpx.InvalidURL, ConfigError, OSError, ValueError):
        return None
    match answer:
        case {"ready": bool(is_ready), "failing": list(failing)}:
            return Readiness(is_ready, tuple(one_line(str(part)) for part in failing))
        case {"ready": bool(is_ready)}:
            return Readiness(is_ready)
    return None
