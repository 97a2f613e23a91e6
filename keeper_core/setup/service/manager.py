"""What systemd and launchd have in common: one file to write, and a program to tell about it."""

import shlex
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from keeper_core.base.errors import ConfigError, KeeperError
from keeper_core.base.files import make_folder, write_file
from keeper_core.base.text import one_line
from keeper_core.setup.service.job import STOP_SECONDS, ServiceSpec

SIGNATURE = "Written by `keeper-tui service install`, which replaces it when run again."
_DO_WITHOUT = "Without a service manager, keep `keeper-tui --watch` running, or call `--run-once` from cron."

Runner = Callable[[Sequence[str]], str]


class CommandError(KeeperError):
    """The service manager's program ran, and answered with a failure."""

    code = "service"


def run_program(command: Sequence[str]) -> str:
    shown = shlex.join(command)
    try:
        done = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=STOP_SECONDS + 30,
        )
    except OSError as error:
        raise KeeperError(
            f"Cannot run {command[0]}: {error.strerror}. {_DO_WITHOUT}", code="service"
        ) from None
    except subprocess.TimeoutExpired:
        raise KeeperError(f"`{shown}` did not end. Run it by hand to see why.", code="service") from None
    if done.returncode:
        reason = one_line(done.stderr).rstrip(".") or f"exit status {done.returncode}"
        raise CommandError(f"`{shown}` failed: {reason}. {_DO_WITHOUT}")
    return done.stdout


@dataclass(frozen=True)
class ServiceStatus:
    is_running: bool
    description: str


@dataclass(frozen=True)
class Manager(ABC):
    name: str
    env: Mapping[str, str]
    run: Runner = run_program

    @property
    @abstractmethod
    def path(self) -> Path: ...

    @abstractmethod
    def render(self, spec: ServiceSpec) -> str: ...

    @abstractmethod
    def advice(self, spec: ServiceSpec) -> list[str]:
        """Where the log is, and when the service does not run."""

    @abstractmethod
    def _start(self) -> None:
        """Now and at every login, in place of a copy that is running."""

    @abstractmethod
    def _remove(self) -> None:
        """Stop it, then delete its file."""

    @abstractmethod
    def _state(self) -> ServiceStatus: ...

    @abstractmethod
    def _probe(self) -> None:
        """Ask the manager something harmless."""

    def is_available(self) -> bool:
        """Whether this manager runs for the user. In a container, or over some logins, none does."""
        try:
            self._probe()
        except KeeperError:
            return False
        return True

    def install(self, spec: ServiceSpec) -> None:
        """Write the file and start the service. If the manager refuses, the file is put back as it was."""
        before = self._own_file()
        make_folder(spec.log_file.parent)
        write_file(self.path, self.render(spec).encode())
        try:
            self._start()
        except KeeperError:
            if before is None:
                self.path.unlink()
            else:
                write_file(self.path, before)
            raise

    def uninstall(self) -> bool:
        """Stop the service and delete its file. False if there was nothing to remove."""
        if self._own_file() is None:
            return False
        self._remove()
        return True

    def state(self) -> ServiceStatus:
        return self._state() if self.path.exists() else ServiceStatus(False, "not installed")

    def _own_file(self) -> bytes | None:
        content = self.path.read_bytes() if self.path.exists() else None
        if content is not None and SIGNATURE.encode() not in content:
            raise ConfigError(
                f"The keeper did not write {self.path}. Move it away, or choose another --name."
            )
        return content
