"""The Gateway's search in an agent's long-term memory."""

from keeper_core.errors import RefusedError
from keeper_core.gateway.client import Gateway, Memory


async def search_memory(gateway: Gateway, agent: str, query: str, limit: int) -> list[Memory]:
    """A stale index still answers, with results missing, so that counts as a refusal."""
    params = {"agentId": agent, "query": query, "maxResults": limit}
    found = await gateway.connection.read("memory.search", params)
    if found.get("stale"):
        raise RefusedError("memory.search", found.get("warning") or "its index is stale")
    return [Memory(f"{hit['path']}:{hit['startLine']}", hit["snippet"]) for hit in found["results"]]
