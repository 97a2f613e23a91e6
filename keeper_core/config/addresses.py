"""Which Gateway last answered where a config points, so that its state is found while it is down."""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from keeper_core.base.files import write_file

_INSTALLATION = ("HOME", "PROFILE", "STATE_DIR", "CONFIG_PATH", "GATEWAY_PORT")


@dataclass(frozen=True)
class Addresses:
    """Digests of what leads to one Gateway, the most exact first."""

    folder: Path
    digests: tuple[str, ...]

    @classmethod
    def of(
        cls, state_dir: Path, place_in_config: str, url: str | None, env: Mapping[str, str]
    ) -> "Addresses":
        if url:
            addresses = [url, place_in_config]  # which stands in once the url has a new port
        else:
            installation = " ".join(env.get(f"OPENCLAW_{name}", "").strip() for name in _INSTALLATION)
            addresses = [env.get("OPENCLAW_GATEWAY_URL", "").strip() or f"{env.get('HOME')} {installation}"]
        digests = (hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16] for text in addresses)
        return cls(state_dir / "addresses", tuple(digests))

    def gateway_id(self) -> str:
        return next(filter(None, map(self._read, self.digests)), "")

    def remember(self, gateway_id: str) -> None:
        """Record which Gateway answered at this address.

        It only spares a question to the Gateway, so a full disk may cost it.
        """
        with suppress(OSError):
            for digest in self.digests:
                if gateway_id and self._read(digest) != gateway_id:
                    write_file(self.folder / digest, gateway_id.encode())

    def _read(self, digest: str) -> str:
        try:
            return (self.folder / digest).read_text().strip()
        except (OSError, ValueError):
            return ""
