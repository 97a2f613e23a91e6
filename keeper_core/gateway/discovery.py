"""Which Gateway to dial, and which secret may go to it."""

import ipaddress
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from keeper_core.base.errors import ConfigError
from keeper_core.base.files import read_typed_file
from keeper_core.config import Config
from keeper_core.gateway.installation import Installation, is_installed, other_profiles
from keeper_core.gateway.tls import Pin

Credential = Mapping[str, str]  # {"token": ...}, {"password": ...}, both or neither
_KINDS = ("token", "password")
# A page of the Control UI, whose address may also hold the token.
_PAGE = re.compile(r"(?<!/)/chat(?:[/?#].*)?$|[?#].*")


class PlaintextError(ConfigError):
    """A secret would cross a network unencrypted, and the config does not allow that."""


@dataclass(frozen=True)
class Endpoint:
    url: str
    credential: Credential = field(default_factory=dict, repr=False)
    ca_file: Path | None = None
    named_by: str | None = None  # the config's key that says where the credential is
    pin: Pin | None = None
    table: str = "gateway"  # of the config, for an error's advice

    @property
    def is_loopback(self) -> bool:
        return _is_loopback(self.url)


def gateway_host(config: Config) -> str:
    url = _url(config)
    return "localhost" if _is_loopback(url) else str(urlsplit(url).hostname)


def address_from(typed: str) -> str:
    """Read an address as people know it: that of the Control UI, or a bare host with its port."""
    url = re.sub("^http", "ws", typed.strip(), flags=re.I) if "://" in typed else f"ws://{typed.strip()}"
    url = _checked(_PAGE.sub("", url), "The address").rstrip("/")
    return url if "://" in typed or _is_loopback(url) else url.replace("ws://", "wss://", 1)


def discover(config: Config) -> Endpoint:
    table, url = config.file.gateway, _url(config)
    named_by = next((key for key in ("token_env", "password_env", "token_file") if getattr(table, key)), None)
    credential = _named_in_config(config, named_by) if named_by else _found(config, url)
    if credential and url.startswith("ws://") and not _is_loopback(url) and not table.allow_plaintext:
        raise PlaintextError(
            f"The Gateway's secret would travel unencrypted to {url}.",
            "Use wss:// or an SSH tunnel, or on a network that you trust set allow_plaintext = true under "
            f"[{config.table}] in {config.path}.",
        )
    ca_file = config.locate(table.ca_file) if table.ca_file else None
    return Endpoint(url, credential, ca_file, named_by, _pin(config, url), config.table)


def _pin(config: Config, url: str) -> Pin | None:
    """The config's, or OpenClaw's own where `url` is the Gateway that it belongs to."""
    table, source = config.file.gateway, f"{config.path}: {config.table}.tls_fingerprint"
    if table.tls_fingerprint and not url.startswith("wss:"):
        raise ConfigError(f"{source} needs a wss:// address, and {url} is none.", "Change one of them.")
    if table.tls_fingerprint:
        return Pin.typed(table.tls_fingerprint, source)
    if table.ca_file or not url.startswith("wss:"):
        return None
    try:
        openclaw = Installation.find(config.env)
        if _address(url) != _address(_own_url(openclaw)):
            return None
    except ConfigError:  # the keeper's own config names this Gateway, and needs nothing of OpenClaw's
        return None
    if openclaw.setting("gateway", "mode") != "remote":
        return Pin.of_file(openclaw.certificate)
    typed = openclaw.setting("gateway", "remote", "tlsFingerprint")
    return Pin.typed(str(typed), f"{openclaw.path}: gateway.remote.tlsFingerprint") if typed else None


def _url(config: Config) -> str:
    if typed := config.file.gateway.url:
        return _checked(typed, f"{config.path}: {config.table}.url")
    if typed := config.env.get("OPENCLAW_GATEWAY_URL", "").strip():
        return _checked(typed, "OPENCLAW_GATEWAY_URL")
    listed = config.file.gateways.get(config.label)
    if listed and listed.profile and not is_installed(config.env):
        found = ", ".join(other_profiles(config.env)) or "none"
        problem = f"{config.path}: {config.table}.profile is no OpenClaw profile of this machine."
        raise ConfigError(problem, f"It has: {found}.")
    return _own_url(Installation.find(config.env))


def _own_url(openclaw: Installation) -> str:
    if openclaw.setting("gateway", "mode") == "remote":
        return _checked(
            str(openclaw.setting("gateway", "remote", "url")), f"{openclaw.path}: gateway.remote.url"
        )
    scheme = "wss" if openclaw.setting("gateway", "tls", "enabled") else "ws"
    return f"{scheme}://127.0.0.1:{openclaw.port}"


def _checked(typed: str, place: str) -> str:
    try:
        parts = urlsplit(typed)
        valid = parts.scheme in ("ws", "wss") and parts.hostname and parts.port != 0 and " " not in typed
    except ValueError:
        valid = False
    if not valid:
        raise ConfigError(f"{place} must look like ws://127.0.0.1:18789 or wss://gateway.example.")
    if "@" in parts.netloc or parts.query or parts.fragment:
        raise ConfigError(
            f"{place} may hold a secret (a login, `?` or `#`).",
            "Remove that part, and set OPENCLAW_GATEWAY_TOKEN.",
        )
    return parts.geturl()


def _named_in_config(config: Config, key: str) -> Credential:
    typed: str = getattr(config.file.gateway, key)
    if key == "token_file":
        return {"token": _token_in(config.locate(typed), config)}
    if secret := config.env.get(typed, "").strip():
        return {key.removesuffix("_env"): secret}
    # People paste the secret itself here, so only what looks like a variable's name is repeated.
    name = typed if typed.isidentifier() and typed.isupper() else "the variable that it names"
    raise ConfigError(f"{config.path}: {config.table}.{key} names an empty variable.", f"Set {name}.")


def _token_in(path: Path, config: Config) -> str:
    # A path that leads nowhere may be the secret itself, so it is not repeated either.
    if not os.path.exists(path):
        raise ConfigError(
            f"{config.path}: {config.table}.token_file names no file that the keeper can see.",
            "Set it to the path of a file that holds the Gateway's token.",
        )
    lines = read_typed_file(path).strip().splitlines()
    if len(lines) != 1 or not lines[0].isprintable():
        raise ConfigError(f"{path} must hold the Gateway's token, on one line, and nothing else.")
    return lines[0]


def _from_variables(env: Mapping[str, str]) -> Credential:
    found = {kind: env.get(f"OPENCLAW_GATEWAY_{kind.upper()}", "").strip() for kind in _KINDS}
    return {kind: secret for kind, secret in found.items() if secret}


def _found(config: Config, url: str) -> Credential:
    """The environment's secret, or OpenClaw's own where `url` is the Gateway that it belongs to."""
    exported = _from_variables(config.env)
    if exported and (config.file.gateway.url or config.env.get("OPENCLAW_GATEWAY_URL")):
        return exported
    openclaw = Installation.find(config.env)
    if _address(url) != _address(_own_url(openclaw)):
        return {}
    # gateway.auth guards this machine's Gateway, so it never goes to a remote one.
    section = "remote" if openclaw.setting("gateway", "mode") == "remote" else "auth"
    mode = openclaw.setting("gateway", "auth", "mode") if section == "auth" else None
    mode = "password" if mode == "trusted-proxy" else mode  # which a local client may still use
    variables = _from_variables(openclaw.env)
    kinds = [kind for kind in _KINDS if mode in (None, kind)]
    found = {kind: openclaw.secret(section, kind) or variables.get(kind) for kind in kinds}
    return {kind: secret for kind, secret in found.items() if secret}


def _address(url: str) -> tuple[object, ...]:
    parts = urlsplit(url)
    host = "localhost" if parts.hostname in ("127.0.0.1", "::1") else parts.hostname
    return parts.scheme, host, parts.port, parts.path.rstrip("/")


def _is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
