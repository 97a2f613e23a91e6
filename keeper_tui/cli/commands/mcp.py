"""`keeper-tui mcp`: recall as a tool for the agent. The only module that imports the MCP SDK."""

import asyncio
from argparse import ArgumentParser, Namespace

import msgspec

from keeper_core.base.errors import KeeperError
from keeper_core.base.version import __version__
from keeper_core.config import Config
from keeper_core.recall.search import DEFAULT_CHARS
from keeper_core.transcript.markers import RECALL_SERVER
from keeper_tui.cli.commands.recall import answer_agent
from keeper_tui.cli.garbage import collect_promptly

_MOST_CHARS = 20_000
_DESCRIPTION = """\
Search the earlier parts of this conversation, which are no longer in your context. Use it when the user refers \
to something that your handover note lacks. `handle` is in that note; without a note there is nothing to recall. \
Give either `question`, in the words likely used at the time, or `around`, a place from a result such as 3:41, \
to read on from there."""


class _Question(msgspec.Struct):
    handle: str
    question: str = ""
    around: str = ""
    max_chars: int = DEFAULT_CHARS


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "OpenClaw starts it. `keeper-tui init` and `keeper-tui doctor --fix` register it."


def run(args: Namespace, config: Config) -> int:
    collect_promptly()
    asyncio.run(_serve(config))
    return 0


async def _serve(config: Config) -> None:
    """Serve the one tool. The SDK's high-level server would add prompts and resources, four tools more in OpenClaw."""
    from mcp import types  # slow to import, so not for --help
    from mcp.server.lowlevel import Server
    from mcp.server.stdio import stdio_server

    only_reads = types.ToolAnnotations(read_only_hint=True, open_world_hint=False)
    schema = msgspec.json.schema_components([_Question])[1]["_Question"]
    tool = types.Tool(name="recall", description=_DESCRIPTION, input_schema=schema, annotations=only_reads)

    async def list_tools(*_: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[tool])

    async def call_tool(_: object, call: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            text, is_error = (
                await _recall(config, msgspec.convert(call.arguments or {}, _Question, strict=False)),
                False,
            )
        except msgspec.ValidationError as error:
            text, is_error = str(error), True
        except (KeeperError, OSError) as error:
            text, is_error = str(KeeperError.of(error)), True
        return types.CallToolResult(content=[types.TextContent(type="text", text=text)], is_error=is_error)

    server = Server(RECALL_SERVER, version=__version__, on_list_tools=list_tools, on_call_tool=call_tool)
    async with stdio_server() as (reading, writing):
        await server.run(reading, writing, server.create_initialization_options())


async def _recall(config: Config, asked: _Question) -> str:
    room = max(1, min(asked.max_chars, _MOST_CHARS))
    return await answer_agent(
        config, lambda found: found.opened_by(asked.handle), asked.question, asked.around, room
    )
