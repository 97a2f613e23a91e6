"""Signs of life: which keepers run now, and at what. They inform people, and no guarantee rests on one.

A keeper holds a lock on its sign, which the system frees however that keeper ends.
"""

import fcntl
import hashlib
import os
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from keeper_core.base.files import make_folder, write_file
from keeper_core.base.progress import Progress
from keeper_core.base.text import rough_duration
from keeper_core.config import Config
from keeper_core.state.store import Store

RENEW_SECONDS = 5
RUN_ONCE = "--run-once"
_HUNG_AFTER = 60
_PASS_COUNTS_FOR = 3_600
_FOLDER, _BLOCK = "running", 1024


class KeeperStatus(msgspec.Struct, frozen=True):
    mode: str  # the flag that the keeper was started with; empty for one that is at a step
    gateway: str
    config: str
    pid: int
    at: float
    is_connected: bool = True
    progress: Progress | None = None

    @classmethod
    def of(
        cls,
        config: Config,
        store: Store,
        mode: str,
        now: float,
        *,
        is_connected: bool = True,
        progress: Progress | None = None,
    ) -> "KeeperStatus":
        digest = _digest(os.path.realpath(config.path))
        return cls(mode, store.root.name, digest, os.getpid(), now, is_connected, progress)


class Beacon:
    """One sign, shown until `close`. A disk that cannot take it costs the sign, and no more."""

    def __init__(self, config: Config) -> None:
        self._folder, self._size = config.state_dir / _FOLDER, _BLOCK
        self._held: tuple[int, Path] | None = None

    def show(self, sign: KeeperStatus) -> None:
        with suppress(OSError, ValueError):
            text = msgspec.json.encode(sign)
            self._size = max(self._size, len(text))
            if self._held and not self._held[1].exists():
                self.close()
            self._held = self._held or self._open()
            os.pwrite(self._held[0], text.ljust(self._size), 0)

    def close(self) -> None:
        if self._held:
            (descriptor, path), self._held = self._held, None
            with suppress(OSError):
                path.unlink()
            os.close(descriptor)

    def _open(self) -> tuple[int, Path]:
        make_folder(self._folder)
        for path in self._folder.glob("*.sign"):
            if _held_content(path) is None:
                path.unlink(missing_ok=True)
        descriptor, name = tempfile.mkstemp(dir=self._folder)
        fcntl.flock(descriptor, fcntl.LOCK_EX)  # before it gets the name that others look for
        return descriptor, Path(name).rename(f"{name}.sign")


@dataclass(frozen=True)
class Presence:
    """The keepers that run now. Only a watcher with this config counts, as another manages other sessions."""

    watchers: tuple[KeeperStatus, ...] = ()
    last_pass: KeeperStatus | None = None
    steps: dict[str, Progress] = field(default_factory=dict)

    @classmethod
    def read(cls, config: Config, store: Store, now: float) -> "Presence":
        own = KeeperStatus.of(config, store, RUN_ONCE, now)
        signs = [sign for sign in _live_signs(config.state_dir / _FOLDER) if sign.gateway == own.gateway]
        watchers = (status for status in signs if status.mode and status.config == own.config)
        last_pass = None
        with suppress(OSError, ValueError):
            last_pass = msgspec.json.decode(_pass_file(config, own).read_bytes(), type=KeeperStatus)
        steps = {status.progress.key: status.progress for status in signs if status.progress}
        return cls(tuple(sorted(watchers, key=lambda entry: entry.pid)), last_pass, steps)

    def working(self, now: float) -> KeeperStatus | None:
        return next(
            (status for status in self.watchers if status.is_connected and now - status.at < _HUNG_AFTER),
            None,
        )

    def protects(self, now: float) -> bool:
        return bool(self.working(now) or (self.last_pass and now - self.last_pass.at < _PASS_COUNTS_FOR))

    def describe(self, now: float) -> str:
        if sign := self.working(now):
            return f"keeper-tui {sign.mode} is running (process {sign.pid})."
        for sign in self.watchers:
            is_hung = now - sign.at >= _HUNG_AFTER
            fault = (
                f"has been silent for {rough_duration(now - sign.at)}"
                if is_hung
                else "cannot reach the Gateway"
            )
            return f"keeper-tui {sign.mode} (process {sign.pid}) {fault}."
        if self.last_pass:
            age = rough_duration(now - self.last_pass.at)
            return f"keeper-tui {RUN_ONCE} ran {age} ago, and no --watch is running."
        return "No keeper is running."


def record_pass(config: Config, store: Store, now: float) -> None:
    sign = KeeperStatus.of(config, store, RUN_ONCE, now)
    with suppress(OSError):
        write_file(_pass_file(config, sign), msgspec.json.encode(sign))


def _pass_file(config: Config, sign: KeeperStatus) -> Path:
    return config.state_dir / _FOLDER / f"pass-{_digest(sign.gateway + sign.config)}.json"


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()[:16]


def _live_signs(folder: Path) -> Iterator[KeeperStatus]:
    with suppress(OSError):
        for path in folder.glob("*.sign"):
            with suppress(OSError, ValueError):
                yield msgspec.json.decode(_held_content(path) or b"", type=KeeperStatus)


def _held_content(path: Path) -> bytes | None:
    """Read a sign. None once its keeper is gone."""
    with suppress(FileNotFoundError), path.open("rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return file.read()
    return None
