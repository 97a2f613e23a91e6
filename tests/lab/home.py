"""A keeper's home folder of its own, pointed at one test Gateway."""

import os

import tomli_w

from keeper_core.config import load_config
from tests.lab.command import pipe_with, run_child, run_here, start_child, terminal_with
from tests.lab.openclaw import merged


class Home:
    def __init__(self, folder, url, token):
        self.folder, self.url = folder, url
        self.config_path = folder / ".config/keeper-tui/config.toml"
        self.env = {"HOME": str(folder), "PATH": os.environ["PATH"], "OPENCLAW_GATEWAY_TOKEN": token}
        self.config_path.parent.mkdir(parents=True, exist_ok=True)
        self.configure()

    def configure(self, **tables):
        """Write config.toml: `tables` over a base with no idle wait, no memory provider and much patience."""
        base = {
            "gateway": {"url": self.url, "timeout_seconds": 300} if self.url else {},
            "thresholds": {"min_idle_seconds": 0},
            "memory": {"provider": "none"},
        }
        self.config_path.write_text(tomli_w.dumps(merged(base, tables)))

    @property
    def config(self):
        return load_config(env=self.env)

    async def run(self, *arguments, typing=None, piped=b""):
        """Run `keeper-tui` to its end: as a script would, or on a terminal at which the user is `typing`."""
        with pipe_with(piped) if typing is None else terminal_with(typing) as stdin:
            return await run_here(arguments, self.env, stdin)

    async def run_as_child(self, *arguments):
        """Run it in a process of its own, for a test of start-up or of several keepers at once."""
        return await run_child(arguments, self.env)

    async def start(self, *arguments):
        """Start it as a child, for a test that signals, kills or follows it."""
        return await start_child(arguments, self.env)
