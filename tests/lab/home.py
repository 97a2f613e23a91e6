"""A keeper's home folder of its own, pointed at one test Gateway."""

import asyncio
import json
import os
import pty
import sys
from dataclasses import dataclass

import tomli_w

from keeper_core.config import load_config
from tests.lab.openclaw import merged


@dataclass
class Finished:
    status: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)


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

    async def start(self, *arguments, stdin=asyncio.subprocess.DEVNULL):
        pipe = asyncio.subprocess.PIPE
        command = [sys.executable, "-m", "keeper_tui", *arguments]
        return await asyncio.create_subprocess_exec(
            *command, env=self.env, stdin=stdin, stdout=pipe, stderr=pipe
        )

    async def run(self, *arguments, typing=None):
        """Run `keeper-tui` to its end: as a script would, or on a terminal at which the user is `typing`."""
        if typing is None:
            return await self._finished(await self.start(*arguments))
        keyboard, terminal = pty.openpty()
        try:
            os.write(keyboard, typing)
            return await self._finished(await self.start(*arguments, stdin=terminal))
        finally:
            os.close(keyboard)
            os.close(terminal)

    async def _finished(self, process):
        stdout, stderr = await asyncio.wait_for(process.communicate(), 300)
        assert b"Traceback" not in stderr, stderr.decode()
        return Finished(process.returncode, stdout.decode(), stderr.decode())
