"""The state folder: one folder per Gateway, and in it one per session key."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from keeper_core.base.errors import BusyError, KeeperError
from keeper_core.base.files import make_folder, write_file
from keeper_core.config import Config
from keeper_core.gateway.discovery import gateway_host

FORMAT = 4
_FIRST_WITH_CHECKSUM = 4
LOCK = "lock"
T = TypeVar("T")


@dataclass(frozen=True)
class Store:
    """All that the keeper has saved about one Gateway. Nothing is created until something is written."""

    root: Path
    shared: "Store | None" = None  # where the first release filed every unnamed Gateway of this host

    @classmethod
    def from_config(cls, config: Config) -> "Store":
        gateways = config.state_dir / "gateways"
        shared = None if config.file.gateway.name else _Shared(gateways / _folder_name(gateway_host(config)))
        return cls(gateways / _folder_name(config.gateway_names[-1]), shared)

    @property
    def with_shared(self) -> list["Store"]:
        """This store and the shared one, for reading only: what is shared may be another Gateway's."""
        return [self, self.shared] if self.shared else [self]

    def folder(self, key: str) -> Path:
        return self.root / _folder_name(key)

    def files(self, pattern: str, key: str | None = None) -> list[Path]:
        """What matches in one session's folder, or in all of them."""
        return sorted(self.root.glob(f"*/{pattern}") if key is None else self.folder(key).glob(pattern))

    @contextmanager
    def lock(self, key: str, *, wait: float = 0) -> Iterator[None]:
        """Held by one keeper at a time. The system frees it when its holder dies, however that happens."""
        from filelock import FileLock, Timeout  # slow to import, and most runs lock nothing

        make_folder(self.folder(key))
        try:
            held = FileLock(self.folder(key) / LOCK, mode=0o600).acquire(timeout=wait)
        except Timeout:
            raise BusyError("another keeper is working on this session") from None
        with held:
            yield


class _Shared(Store):
    def files(self, pattern: str, key: str | None = None) -> list[Path]:
        """List the files, without the links that claimed archives leave behind."""
        found = super().files(pattern, key)
        return [path for path in found if not (path.is_symlink() or path.parent.is_symlink())]


def _folder_name(name: str) -> str:
    """Readable, safe in a path and in a shell, and different for different names."""
    readable = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:60] or "key"
    return f"{readable}-{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:8]}"


def save_record(path: Path, record: object) -> None:
    """Write a record as JSON, with its format and a checksum."""
    fields = {"format": FORMAT, **msgspec.to_builtins(record)}
    text = json.dumps({**fields, "checksum": _checksum(fields)}, indent=2, ensure_ascii=False)
    write_file(path, f"{text}\n".encode(errors="backslashreplace"))


def load_record(path: Path, kind: type[T], *, unstated_format: int | None = None) -> T:
    """Read a record back. Raises KeeperError if it is damaged, or of a later format."""
    try:
        fields = json.loads(path.read_bytes())
        written_in = fields.get("format", unstated_format)
        if written_in > FORMAT:
            raise newer_format(path)
        checksum = fields.pop("checksum", None)
        if (checksum or written_in >= _FIRST_WITH_CHECKSUM) and checksum != _checksum(fields):
            raise ValueError("it is not as it was written")
        return msgspec.convert(fields, kind)
    except FileNotFoundError:
        raise
    except OSError as error:
        raise KeeperError.from_disk(error) from None
    except (ValueError, AttributeError, TypeError, RecursionError):
        raise KeeperError(
            f"{path} is damaged.", "Restore it from a backup, or move it away.", code="damaged"
        ) from None


def newer_format(path: Path) -> KeeperError:
    return KeeperError(f"{path} was written by a newer keeper-tui.", "Upgrade this one.", code="format")


def _checksum(fields: dict[str, Any]) -> str:
    """Of the values, so that other line endings or indents are no damage."""
    return hashlib.sha256(json.dumps(fields).encode()).hexdigest()


def load_readable(paths: list[Path], kind: type[T]) -> Iterator[tuple[Path, T]]:
    """Load the records that can be read. `archive verify` reports those that are left out."""
    for path in paths:
        try:
            yield path, load_record(path, kind)
        except (KeeperError, FileNotFoundError):
            continue
