"""`keeper-tui mcp`: recall as a tool for the agent. The only module that imports the MCP SDK."""

import asyncio
from argparse import ArgumentParser, Namespace

from keeper_core.base.errors import KeeperError
from keeper_core.base.version import __version__
from keeper_core.config import Config
from keeper_core.gateway.markers import RECALL_SERVER
from keeper_core.note.recalled import as_history
from keeper_core.recall.search import DEFAULT_CHARS, Recall
from keeper_tui.commands.recall import AGENT_PATIENCE_SECONDS, gathering

_MOST_CHARS = 20_000
_DESCRIPTION = """\
Search the earlier parts of this conversation, which are no longer in your context. Use it when the user refers \
to something that your handover note lacks. `handle` is in that note; without a note there is nothing to recall. \
Give either `question`, in the words likely used at the time, or `around`, a place from a result such as 3:41, \
to read on from there."""


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "OpenClaw starts it. `keeper-tui doctor` gives the command that registers it."


def run(args: Namespace, config: Config) -> int:
    from mcp.server import MCPServer  # slow to import, so not for --help
    from mcp.server.mcpserver.exceptions import ToolError
    from mcp.types import ToolAnnotations

    server = MCPServer(RECALL_SERVER, version=__version__, log_level="ERROR")
    only_reads = ToolAnnotations(read_only_hint=True, open_world_hint=False)

    @server.tool(description=_DESCRIPTION, annotations=only_reads, structured_output=False)
    async def recall(
        handle: str, question: str = "", around: str = "", max_chars: int = DEFAULT_CHARS
    ) -> str:
        try:
            return await _recall(config, handle, question, around, max(1, min(max_chars, _MOST_CHARS)))
        except (KeeperError, OSError) as error:
            raise ToolError(str(KeeperError.of(error))) from None

    server.run()
    return 0


async def _recall(config: Config, handle: str, question: str, around: str, room: int) -> str:
    if not (question.strip() or around.strip()):
        raise KeeperError("Give a question, or a place as `around`.")
    async with gathering(config, AGENT_PATIENCE_SECONDS) as found:
        past = await found.opened_by(handle)
    if around.strip():
        return as_history(await asyncio.to_thread(Recall([past]).around, past.key, around, room))
    return as_history(await asyncio.to_thread(Recall([past]).ask, question, room))
