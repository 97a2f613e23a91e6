"""The key by which a Gateway knows this keeper. Each new key pairs a new device, so it is kept."""

import base64
import hashlib
import os
import socket
from dataclasses import dataclass
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from keeper_core.base.errors import ConfigError
from keeper_core.base.files import write_file


@dataclass(frozen=True)
class Device:
    key: Ed25519PrivateKey
    name: str = f"keeper-tui on {socket.gethostname()}"  # in `openclaw devices list`

    @classmethod
    def kept_in(cls, path: Path) -> "Device":
        try:
            if not path.exists():
                write_file(path, Ed25519PrivateKey.generate().private_bytes_raw().hex().encode())
            return cls(Ed25519PrivateKey.from_private_bytes(bytes.fromhex(path.read_text())))
        except ValueError:
            raise ConfigError(f"The device key {path} is damaged.", "Delete it to pair afresh.") from None
        except OSError as error:
            raise ConfigError(
                f"Cannot keep the device key {path}: {error.strerror}.", "Set state_dir to a writable folder."
            ) from None

    @property
    def id(self) -> str:
        return hashlib.sha256(self.key.public_key().public_bytes_raw()).hexdigest()

    @property
    def public_key(self) -> str:
        return _base64url(self.key.public_key().public_bytes_raw())

    def sign(self, text: str) -> str:
        return _base64url(self.key.sign(text.encode()))


def key_path(state_dir: Path, *, read_only: bool) -> Path:
    """The file of the device key.

    2026.7 holds a device to the scopes that it was paired with, so a reader never pairs the main key.
    """
    main = state_dir / "device.key"
    is_new = not os.path.exists(main)
    return state_dir / "device-read-only.key" if read_only and is_new else main


def paired_devices(state_dir: Path) -> list[Device]:
    """The devices as which this keeper has connected."""
    return [Device.kept_in(path) for path in sorted(state_dir.glob("device*.key"))]


def _base64url(raw: bytes) -> str:
    return base64.urlsafe_b64encode(raw).rstrip(b"=").decode()
