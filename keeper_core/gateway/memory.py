"""The Gateway's search in an agent's long-term memory."""

from dataclasses import dataclass

from keeper_core.base.errors import RefusedError
from keeper_core.gateway.client import Gateway


@dataclass(frozen=True)
class Memory:
    """One hit of a search in long-term memory."""

    title: str
    content: str


async def search_memory(gateway: Gateway, agent: str, query: str, limit: int) -> list[Memory]:
    """A stale index still answers, with results missing, so that counts as a refusal."""
    params = {"agentId": agent, "query": query, "maxResults": limit}
    found = await gateway.connection.read("memory.search", params)
    if found.get("stale"):
        raise RefusedError("memory.search", found.get("warning") or "its index is stale")
    # An operator's search can reach other conversations' transcripts, which this one must not be shown.
    hits = (hit for hit in found["results"] if hit.get("source") != "sessions")
    return [Memory(f"{hit['path']}:{hit['startLine']}", hit["snippet"]) for hit in hits]
