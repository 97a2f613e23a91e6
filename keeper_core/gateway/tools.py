"""The tools that a session's agent is offered."""

from keeper_core.gateway.client import Gateway
from keeper_core.gateway.wire import Wire

_UNDISCOVERED = ("mcp-not-yet-connected", "mcp-not-yet-listed", "mcp-stale-catalog")


class _Named(Wire, frozen=True):
    id: str


class _Group(Wire, frozen=True):
    tools: list[_Named]


class _Toolbox(Wire, frozen=True):
    groups: list[_Group]
    notices: tuple[_Named, ...] = ()


async def has_tool(gateway: Gateway, key: str, name: str) -> bool | None:
    """Whether a session's agent has this tool. None until a turn has started its MCP servers."""
    toolbox = await gateway.read(_Toolbox, "tools.effective", sessionKey=key)
    if any(tool.id == name for group in toolbox.groups for tool in group.tools):
        return True
    return None if any(notice.id in _UNDISCOVERED for notice in toolbox.notices) else False
