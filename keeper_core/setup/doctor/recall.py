"""The checks of the companion and of the agent's recall tool. A rollover works without both, so nothing fails."""

from collections.abc import AsyncIterator

from keeper_core.base.errors import ConfigError, GatewayError
from keeper_core.gateway.compaction import read_notes
from keeper_core.gateway.discovery import discover
from keeper_core.gateway.sessions import Session
from keeper_core.gateway.tools import has_tool
from keeper_core.keeper import Keeper
from keeper_core.setup import companion, fixes
from keeper_core.setup.doctor.finding import Finding
from keeper_core.setup.service.job import environment_file, saved_variables
from keeper_core.transcript.markers import COMPANION_TOOL, RECALL_SERVER, RECALL_TOOL

_SESSIONS_ASKED = 5
_FIX = "keeper-tui doctor --fix"
_WAYS = (
    f"It calls it directly, by tool_call under Tool Search, or as MCP.{RECALL_SERVER}.recall in Code Mode."
)


async def check_recall(keeper: Keeper, sessions: list[Session]) -> AsyncIterator[Finding]:
    """Check the companion and the recall tool. `sessions` come with the most recently active first."""
    state = await companion.state_of(keeper)
    if state is not companion.Condition.ABSENT:
        if state is companion.Condition.CURRENT:
            yield Finding("companion", "ok", state.value)
        else:
            fix = "Run: keeper-tui companion install"
            mend = None if companion.obstacle(keeper) else companion.installation(keeper)
            yield Finding("companion", "warning", state.value, fix, mend=mend)
    managed = [session for session in sessions if keeper.config.rules_for(session.key).managed]
    if keeper.setup.compacts_with_note:
        yield await _check_compaction(keeper)
    elif state.is_loaded and companion.would_compact(keeper, managed):
        detail = "When OpenClaw compacts a managed session, a paid summary replaces the note and the pins."
        yield Finding(
            "compaction", "ok", detail, f"To use the note: {_FIX}", mend=companion.compaction(keeper)
        )
    has_server = RECALL_SERVER in keeper.setup.mcp_servers
    if state.is_loaded or has_server:
        yield await _check_tool(keeper, sessions, COMPANION_TOOL if state.is_loaded else RECALL_TOOL)
    elif keeper.gateway.is_on_this_machine:
        detail = "The agent has no recall tool, so it needs a shell to run the command that its note names."
        yield Finding("recall", "ok", detail, f"To register it: {_FIX}", mend=fixes.recall_tool(keeper))
    else:
        yield Finding("recall", "ok", "No recall tool is registered, as it needs the archives at hand.")
    if has_server and keeper.setup.keeps_idle_servers:
        detail = "Each session that takes a turn starts a recall server of about 100 MB, and none is stopped."
        fix = f"Set mcp.sessionIdleTtlMs in openclaw.json: {_FIX}"
        yield Finding("recall", "warning", detail, fix, mend=fixes.idle_servers())


async def _check_compaction(keeper: Keeper) -> Finding:
    if await read_notes(keeper.gateway):
        return Finding("compaction", "ok", "Managed sessions are compacted with the note.")
    detail = "OpenClaw asks the companion for a compaction's text, gets none, and writes a paid summary."
    return Finding("compaction", "warning", detail, "Run: keeper-tui companion install")


async def _check_tool(keeper: Keeper, sessions: list[Session], tool: str) -> Finding:
    if not _can_get_in(keeper):
        config = keeper.config
        fix = f"Set token_file under [{config.table}], or save the variable in {environment_file(config)}."
        return Finding("recall", "warning", "The recall tool will lack the Gateway's secret.", fix)
    has = {session.key: await _has_it(keeper, session.key, tool) for session in sessions[:_SESSIONS_ASKED]}
    if lacking := tuple(key for key, has_it in has.items() if has_it is False):
        detail = f"{tool} is registered, but a tool policy hides it, or its program did not start."
        fix = "Look at tools.allow and tools.deny in openclaw.json."
        if tool == COMPANION_TOOL:
            return Finding("recall", "warning", detail, fix, lacking)
        fix += f" See `openclaw mcp probe {RECALL_SERVER}`. If the keeper has moved: {_FIX}"
        return Finding("recall", "warning", detail, fix, lacking, mend=fixes.recall_tool(keeper))
    if having := tuple(key for key, has_it in has.items() if has_it):
        ways = _WAYS if tool == RECALL_TOOL and keeper.gateway.can.rewind else ""
        return Finding("recall", "ok", f"The agent has the tool {tool}. {ways}".strip(), keys=having)
    detail = f"{tool} is registered, but OpenClaw shows a session's tools only after a turn."
    return Finding("recall", "warning", detail, "Send the agent a message, then run this again.")


async def _has_it(keeper: Keeper, key: str, tool: str) -> bool | None:
    try:
        return await has_tool(keeper.gateway, key, tool)
    except GatewayError:
        return None


def _can_get_in(keeper: Keeper) -> bool:
    config = keeper.config
    try:
        served = discover(config.with_environment(saved_variables(config) | fixes.server_environment(config)))
    except ConfigError:
        return False
    return bool(served.credential or not keeper.gateway.connection.endpoint.credential)
