"""Private files that are either wholly there or not at all, even after a power cut."""

import fcntl
import io
import os
import select
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from keeper_core.base.errors import ConfigError

MAX_TYPED_FILE_BYTES = 4 * 2**20
PIPE_SECONDS = 5


def make_folder(folder: Path) -> None:
    """Like `mkdir -p`, but every folder that it creates is 0700."""
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(mode=0o700, exist_ok=True)
        sync_folder(folder.parent)


def sync(descriptor: int) -> None:
    """Write a file through to the disk.

    On macOS, fsync leaves the data in the drive's cache. Network drives there offer nothing stronger.
    """
    if full_sync := getattr(fcntl, "F_FULLFSYNC", None):
        with suppress(OSError):
            fcntl.fcntl(descriptor, full_sync)
            return
    os.fsync(descriptor)


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        sync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Write a 0600 file under a temporary name; it takes the place of `path` only once it is synced."""
    make_folder(path.parent)
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
            file.flush()
            sync(descriptor)
        Path(temporary).replace(path)
    finally:
        Path(temporary).unlink(missing_ok=True)
    sync_folder(path.parent)


def write_file(path: Path, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


def read_typed_file(path: Path) -> str:
    """The text of a file that a person edits: UTF-8, with or without a BOM, of a sane size."""
    try:
        return io.TextIOWrapper(_read_bounded(path), encoding="utf-8-sig").read()
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text.", "Save it again as UTF-8.") from None
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.", "Check the path and its mode.") from None
    except ValueError:
        raise ConfigError(f"No file can be named {str(path)!r}.", "Correct the path.") from None


def _read_bounded(path: Path) -> io.BytesIO:
    """Read a file up to a size and a deadline.

    It may be a pipe, as from `<(command)`, and so may never begin or never end.
    """
    content, waiting, deadline = io.BytesIO(), select.poll(), time.monotonic() + PIPE_SECONDS
    with io.FileIO(path, opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
        waiting.register(file, select.POLLIN)
        while waiting.poll(1000 * max(0, deadline - time.monotonic())):
            if not content.write(os.read(file.fileno(), 2**16)):
                return io.BytesIO(content.getvalue())
            if content.tell() > MAX_TYPED_FILE_BYTES:
                raise ConfigError(f"{path} is larger than 4 MiB.", "Check that it is the right file.")
    raise ConfigError(f"{path} is a pipe that did not end within {PIPE_SECONDS} s.", "Name a regular file.")
