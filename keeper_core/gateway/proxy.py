"""The proxy that the environment names for a Gateway on another machine."""

import asyncio
import socket
from typing import Any
from urllib.request import getproxies, proxy_bypass

from websockets.proxy import Proxy, get_proxy, parse_proxy
from websockets.uri import parse_uri

from keeper_core.gateway.discovery import Endpoint


def proxy_for(endpoint: Endpoint) -> str | None:
    """websockets would overlook ALL_PROXY, which is where a SOCKS proxy is usually named."""
    if endpoint.is_loopback:
        return None
    target = parse_uri(endpoint.url)
    return (
        None if proxy_bypass(f"{target.host}:{target.port}") else get_proxy(target) or getproxies().get("all")
    )


async def way_through(proxy: str | None, url: str, timeout: float) -> dict[str, Any]:
    """The arguments that make websockets use it."""
    if proxy and proxy.startswith("socks"):
        return {"sock": await asyncio.to_thread(_socks_socket, parse_proxy(proxy), url, timeout)}
    return {"proxy": proxy}


def _socks_socket(proxy: Proxy, url: str, timeout: float) -> socket.socket:
    import socks  # and not python-socks, which websockets would import at every start

    target, kind = parse_uri(url), socks.SOCKS5 if proxy.scheme.startswith("socks5") else socks.SOCKS4
    resolves_names = proxy.scheme in ("socks5h", "socks4a")
    way = kind, proxy.host, proxy.port, resolves_names, proxy.username, proxy.password
    return socket.socket(
        fileno=socks.create_connection((target.host, target.port), timeout, None, *way).detach()
    )
