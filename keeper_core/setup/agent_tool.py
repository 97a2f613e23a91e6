"""Giving the agent recall as a tool."""

import json
import shlex
import sys

from keeper_core.config import Config
from keeper_core.setup.service.job import places
from keeper_core.transcript.markers import RECALL_SERVER


def server_environment(config: Config) -> dict[str, str]:
    """OpenClaw gives a server its own HOME and PATH, and little else."""
    home = {"HOME": config.env["HOME"]} if config.env.get("HOME") else {}
    return home | {name: value for name, value in places(config).items() if name != "PATH"}


def registration(config: Config) -> str:
    """The OpenClaw command that registers the server. It holds no secret."""
    server = {
        "command": sys.executable,
        "args": ["-m", "keeper_tui", "mcp", *config.arguments],
        "env": server_environment(config),
    }
    listed = config.file.gateways.get(config.label)
    program = ["openclaw", "--profile", listed.profile] if listed and listed.profile else ["openclaw"]
    return shlex.join([*program, "mcp", "set", RECALL_SERVER, json.dumps(server, ensure_ascii=False)])
