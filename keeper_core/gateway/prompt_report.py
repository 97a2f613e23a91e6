"""OpenClaw's report of what it puts before a session's conversation, in characters, as of its last turn."""

import time
from contextlib import suppress

from keeper_core.base.errors import RefusedError
from keeper_core.gateway.client import Gateway
from keeper_core.gateway.wire import Wire


class _SystemPrompt(Wire, frozen=True):
    chars: int = 0


class _File(Wire, frozen=True):
    name: str = ""
    injected_chars: int | None = None


class _Skill(Wire, frozen=True):
    name: str = ""
    block_chars: int = 0


class _Skills(Wire, frozen=True):
    prompt_chars: int = 0
    entries: tuple[_Skill, ...] = ()


class _Tool(Wire, frozen=True):
    name: str = ""
    summary_chars: int = 0
    schema_chars: int = 0


class _Tools(Wire, frozen=True):
    entries: tuple[_Tool, ...] = ()


class PromptReport(Wire, frozen=True):
    """The system prompt's size includes the files and the skills, but not the tools."""

    system_prompt: _SystemPrompt = _SystemPrompt()
    injected_workspace_files: tuple[_File, ...] = ()
    skills: _Skills = _Skills()
    tools: _Tools = _Tools()


class _Entry(Wire, frozen=True):
    context_weight: PromptReport | None = None


class _Usage(Wire, frozen=True):
    sessions: tuple[_Entry, ...] = ()


async def read_prompt_report(gateway: Gateway, key: str) -> PromptReport | None:
    """None where the Gateway has none, as before a session's first turn."""
    # The Gateway repeats its answer to the same parameters for 30 s, so the limit varies.
    wanted = {"key": key, "includeContextWeight": True, "limit": 1 + time.time_ns() // 1_000_000 % 100_000}
    with suppress(RefusedError):
        found = await gateway.read(_Usage, "sessions.usage", **wanted)
        return found.sessions[0].context_weight if found.sessions else None
    return None
