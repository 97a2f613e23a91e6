"""A real Gateway that is set up in every less usual way at once, as each start takes many seconds."""

import json
import shutil
from pathlib import Path

from tests.lab import claude
from tests.lab.install import NEW, line_of
from tests.lab.openclaw import RealGateway

HISTORY_LIMIT = 20


def install_plugin(folder):
    folder.mkdir(parents=True)
    shutil.copy(Path(__file__).with_name("context_plugin.mjs"), folder / "index.mjs")
    manifest = {"id": "hoarder", "kind": "context-engine", "configSchema": {"type": "object"}}
    package = {"name": "hoarder", "type": "module", "version": "1.0.0"}
    (folder / "openclaw.plugin.json").write_text(json.dumps(manifest))
    (folder / "package.json").write_text(json.dumps({**package, "openclaw": {"extensions": ["./index.mjs"]}}))
    return str(folder)


class SetUpsGateway(RealGateway):
    """It has global scope, a context plugin, a history limit, and an agent for each per-agent setting."""

    def __init__(self, version, home, model):
        is_new, off = line_of(version) == NEW, {"enabled": False}
        agents = {
            "main": {"default": True},
            "ops": {},
            "quiet": {"memory": {"search": off}} if is_new else {"memorySearch": off},
            "boxed": {"sandbox": {"mode": "all"}},
            "claude": {"model": "claude-cli/claude-sonnet-4-6"},
        }
        listed = [{"id": name, **table} for name, table in agents.items()]
        config = {
            "session": {"scope": "global"},
            "agents": {"entries": agents} if is_new else {"list": listed},
            "channels": {"telegram": {"enabled": False, "historyLimit": HISTORY_LIMIT}},
            "plugins": {
                "enabled": True,
                "allow": ["memory-core", "anthropic", "hoarder"],
                "load": {"paths": [install_plugin(home / "hoarder")]},
                "slots": {"contextEngine": "hoarder"},
            },
        }
        super().__init__(version, home, model, config)
        self.env["PATH"] = f"{claude.install(home / 'bin', model.url)}:{self.env['PATH']}"
