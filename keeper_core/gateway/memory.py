"""The Gateway's search in an agent's long-term memory."""

from dataclasses import dataclass

from keeper_core.base.errors import RefusedError
from keeper_core.gateway.client import Gateway
from keeper_core.gateway.wire import Wire


@dataclass(frozen=True)
class Memory:
    """One hit of a search in long-term memory."""

    title: str
    content: str


class _Hit(Wire, frozen=True):
    path: str
    start_line: int
    snippet: str
    source: str = ""


class _Found(Wire, frozen=True):
    results: list[_Hit]
    stale: bool = False
    warning: str | None = None


async def search_memory(gateway: Gateway, agent: str, query: str, limit: int) -> list[Memory]:
    """A stale index still answers, with results missing, so that counts as a refusal."""
    found = await gateway.read(_Found, "memory.search", agentId=agent, query=query, maxResults=limit)
    if found.stale:
        raise RefusedError("memory.search", found.warning or "its index is stale")
    # An operator's search can reach other conversations' transcripts, which this one must not be shown.
    hits = (hit for hit in found.results if hit.source != "sessions")
    return [Memory(f"{hit.path}:{hit.start_line}", hit.snippet) for hit in hits]
