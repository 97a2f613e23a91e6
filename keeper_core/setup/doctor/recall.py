"""The check of the agent's recall tool. A rollover works without it, so nothing here fails."""

from keeper_core.base.errors import ConfigError, GatewayError
from keeper_core.gateway.discovery import discover
from keeper_core.gateway.sessions import Session
from keeper_core.gateway.toolbox import has_tool
from keeper_core.keeper import Keeper
from keeper_core.setup.agent_tool import registration, server_environment
from keeper_core.setup.doctor.finding import Finding
from keeper_core.setup.service.job import environment_file, saved_variables
from keeper_core.transcript.markers import RECALL_SERVER, RECALL_TOOL

_SESSIONS_ASKED = 5


async def check_recall(keeper: Keeper, sessions: list[Session]) -> Finding:
    """`sessions` come with the most recently active first."""
    if RECALL_SERVER not in keeper.setup.mcp_servers:
        if not keeper.gateway.is_on_this_machine:
            return Finding("recall", "ok", "No recall tool is registered, as it needs the archives at hand.")
        detail = "The agent has no recall tool, so it needs a shell to run the command that its note names."
        return Finding("recall", "ok", detail, f"Register the tool: {registration(keeper.config)}")
    if not _can_get_in(keeper):
        config = keeper.config
        fix = f"Set token_file under [{config.table}], or save the variable in {environment_file(config)}."
        return Finding("recall", "warning", "The recall tool will lack the Gateway's secret.", fix)
    has = {session.key: await _has_it(keeper, session.key) for session in sessions[:_SESSIONS_ASKED]}
    if lacking := tuple(key for key, has_it in has.items() if has_it is False):
        detail = f"{RECALL_TOOL} is registered, but its server did not start, or a tool policy hides it."
        fix = f"See `openclaw mcp probe {RECALL_SERVER}`, and tools.allow and tools.deny. If the keeper has moved: "
        return Finding("recall", "warning", detail, fix + registration(keeper.config), lacking)
    if having := tuple(key for key, has_it in has.items() if has_it):
        return Finding("recall", "ok", f"The agent has the tool {RECALL_TOOL}.", keys=having)
    detail = f"{RECALL_TOOL} is registered, but OpenClaw shows a session's tools only after a turn."
    return Finding("recall", "warning", detail, "Send the agent a message, then run this again.")


async def _has_it(keeper: Keeper, key: str) -> bool | None:
    try:
        return await has_tool(keeper.gateway, key, RECALL_TOOL)
    except GatewayError:
        return None


def _can_get_in(keeper: Keeper) -> bool:
    config = keeper.config
    try:
        served = discover(config.with_environment(saved_variables(config) | server_environment(config)))
    except ConfigError:
        return False
    return bool(served.credential or not keeper.gateway.connection.endpoint.credential)
