"""A launchd agent."""

import os
import plistlib
import re
import shlex
import time
from pathlib import Path

from keeper_core.config.files import home_of
from keeper_core.setup.service.job import RESTART_SECONDS, STOP_SECONDS, ServiceSpec
from keeper_core.setup.service.manager import SIGNATURE, CommandError, Manager, ServiceStatus

# launchd has no EnvironmentFile. The paths are arguments of this script, so they need no quoting.
_WITH_ENVIRONMENT_FILE = 'set -a; if [ -e "$0" ]; then . "$0"; fi; exec "$@"'


class Launchd(Manager):
    @property
    def path(self) -> Path:
        return home_of(self.env) / f"Library/LaunchAgents/{self.name}.plist"

    @property
    def _domain(self) -> str:
        return f"gui/{os.getuid()}"

    def render(self, spec: ServiceSpec) -> str:
        agent = {
            "Label": self.name,
            "Comment": SIGNATURE,
            "ProgramArguments": [
                "/bin/sh",
                "-c",
                _WITH_ENVIRONMENT_FILE,
                str(spec.environment_file),
                *spec.command,
            ],
            "WorkingDirectory": "/",
            "EnvironmentVariables": spec.environment,
            "RunAtLoad": True,
            "KeepAlive": {"SuccessfulExit": False},
            "ThrottleInterval": RESTART_SECONDS,
            "ExitTimeOut": STOP_SECONDS,
            "Umask": 0o077,
            "StandardOutPath": str(spec.log_file),
            "StandardErrorPath": str(spec.log_file),
        }
        return plistlib.dumps(agent, sort_keys=False).decode()

    def advice(self, spec: ServiceSpec) -> list[str]:
        return [f"Its log: tail -f {shlex.quote(str(spec.log_file))}", "It runs while you are logged in."]

    def _probe(self) -> None:
        self.run(["launchctl", "print", self._domain])

    def _start(self) -> None:
        self._unload()
        self.run(["launchctl", "bootstrap", self._domain, str(self.path)])

    def _remove(self) -> None:
        self._unload()
        self.path.unlink()

    def _state(self) -> ServiceStatus:
        shown = self._shown()
        if shown is None:
            return ServiceStatus(False, "not running (not loaded)")
        if process := re.search(r"^\s*pid = (\d+)$", shown, re.M):
            return ServiceStatus(True, f"running as process {process[1]}")
        last_exit = re.search(r"last exit code = (\d+)", shown)
        return ServiceStatus(
            False, f"not running (last exit status {last_exit[1] if last_exit else 'unknown'})"
        )

    def _shown(self) -> str | None:
        """What launchd prints of the agent. None unless it is loaded."""
        try:
            return self.run(["launchctl", "print", f"{self._domain}/{self.name}"])
        except CommandError:
            return None

    def _unload(self) -> None:
        if not self._shown():
            return
        self.run(["launchctl", "bootout", f"{self._domain}/{self.name}"])
        for _ in range(STOP_SECONDS):  # bootout can return before the keeper has ended
            if not self._shown():
                return
            time.sleep(1)
