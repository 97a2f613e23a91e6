"""The Gateway's search in an agent's long-term memory."""

import re
from dataclasses import dataclass

from keeper_core.base.errors import RefusedError
from keeper_core.gateway.client import Gateway
from keeper_core.gateway.wire import Wire

# OpenClaw itself copies chats into memory: by its nightly dreaming, and by a hook that saves one at /new.
_COPIES = re.compile(r"(?:^|/)(?:\.dreams/|dreaming/|dreams\.md$|\d{4}-\d\d-\d\d-\d{4}(?:-\d+)?\.md$)", re.I)
# The signs of such a copy in a file that the agent could have written, such as MEMORY.md.
_COPIED_TEXT = re.compile(
    r"openclaw:dreaming:|(?i:source)[=:] ?memory/(?:\.dreams|dreaming)/|^# Session: \d{4}-|^assistant: ",
    re.M,
)
_DATED_WITH_A_TITLE = re.compile(r"\d{4}-\d\d-\d\d-[^/]+\.md$")  # the hook's other name, which agents use too
_MOST_RESULTS = 50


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
    found = await gateway.read(_Found, "memory.search", agentId=agent, query=query, maxResults=_MOST_RESULTS)
    if found.stale:
        raise RefusedError("memory.search", found.warning or "its index is stale")
    kept = (hit for hit in found.results if not _is_copy_of_a_chat(hit))
    return [Memory(f"{hit.path}:{hit.start_line}", hit.snippet) for hit in kept][:limit]


def _is_copy_of_a_chat(hit: _Hit) -> bool:
    """A copy may hold another session's words, or what the user has since cleared or had forgotten."""
    if hit.source == "sessions" or _COPIES.search(hit.path) or _COPIED_TEXT.search(hit.snippet):
        return True
    return bool(_DATED_WITH_A_TITLE.search(hit.path)) and "\nuser: " in f"\n{hit.snippet}"
