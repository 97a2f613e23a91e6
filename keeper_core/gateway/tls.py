"""Which certificate a Gateway may show: one that an authority vouches for, or the one that is pinned."""

import hashlib
import re
import ssl
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from keeper_core.base.errors import AccessError, ConfigError
from keeper_core.base.files import read_typed_file

_PEM = re.compile(r"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")


@dataclass(frozen=True)
class Pin:
    """OpenClaw's generated certificate names no host, so only its SHA-256 can vouch for it."""

    sha256: str
    source: str

    @classmethod
    def typed(cls, text: str, source: str) -> "Pin":
        digits = re.sub(r"^sha-?256 ?(?:fingerprint)? ?[:=]?|[:\s]", "", text.strip().lower())
        if not re.fullmatch("[0-9a-f]{64}", digits):
            raise ConfigError(
                f"{source} must be a certificate's SHA-256: 64 hex digits, with or without colons."
            )
        return cls(digits, source)

    @classmethod
    def of_file(cls, path: Path) -> "Pin | None":
        with suppress(ConfigError, ValueError):
            if found := _PEM.search(read_typed_file(path)):
                return cls(hashlib.sha256(ssl.PEM_cert_to_DER_cert(found[0])).hexdigest(), str(path))
        return None

    def require(self, certificate: bytes, url: str) -> None:
        if (shown := hashlib.sha256(certificate).hexdigest()) != self.sha256:
            raise AccessError(
                f"The certificate of {url} is not the one in {self.source}: its SHA-256 is {shown}.",
                "No secret was sent. If the Gateway has a new certificate, check that on its host, and pin it.",
                code="tls",
            )


def tls_context(ca_file: Path | None, pin: Pin | None) -> ssl.SSLContext:
    """Make the TLS settings for a Gateway.

    With a pin it accepts any certificate, so the caller checks the pin before it sends a secret.
    """
    if pin:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        return context
    with suppress(OSError):
        if ca_file is None or ca_file.is_file():  # OpenSSL waits for ever on a pipe
            return ssl.create_default_context(cafile=ca_file)
    raise ConfigError(f"The config's ca_file, {ca_file}, is no readable PEM certificate.")
