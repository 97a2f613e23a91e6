"""What a service runs, and with which environment. Unit files are not private, so no secret goes in."""

import re
import shlex
import sys
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from keeper_core.base.errors import ConfigError
from keeper_core.base.files import read_typed_file
from keeper_core.config import Config
from keeper_core.config.files import home_of
from keeper_core.config.schema import ConfigFile
from keeper_core.gateway.discovery import discover, gateway_host
from keeper_core.notify.webhook import URL_VARIABLE, webhook_url

RESTART_SECONDS = 30
STOP_SECONDS = (
    60  # the most that launchd grants; a keeper that is told to stop needs GRACE_SECONDS for its note
)

# These say where things are. With others than the shell's, the service would keep another Gateway or state.
_PLACES = (
    "PATH",
    "XDG_CONFIG_HOME",
    "XDG_STATE_HOME",
    "OPENCLAW_HOME",
    "OPENCLAW_PROFILE",
    "OPENCLAW_STATE_DIR",
    "OPENCLAW_CONFIG_PATH",
    "OPENCLAW_GATEWAY_PORT",
    "SSL_CERT_FILE",
)
_GATEWAY_URL = "OPENCLAW_GATEWAY_URL"
_GATEWAY_SECRETS = ("OPENCLAW_GATEWAY_TOKEN", "OPENCLAW_GATEWAY_PASSWORD")
_NMEM_SETTINGS = ("NMEM_API_URL", "NMEM_API_KEY")
_ASSIGNMENT = re.compile(r"""^(\w+)=(["']?)(.+)\2$""", re.M)  # what systemd and sh read alike


def environment_file(config: Config) -> Path:
    """The user's own, for secret variables. The keeper never writes it."""
    return config.path.with_name("service.env")


def saved_variables(config: Config) -> dict[str, str]:
    path = environment_file(config)
    assignments = _ASSIGNMENT.findall(read_typed_file(path) if path.exists() else "")
    return {name: value for name, _, value in assignments}


def places(config: Config) -> dict[str, str]:
    """The variables that lead another process to the same Gateway and state."""
    config = config.whole or config
    environment = {name: config.env[name] for name in _PLACES if config.env.get(name)}
    if config.env.get(_GATEWAY_URL) and not config.file.gateway.url:
        gateway_host(replace(config, file=ConfigFile()))  # refuses a URL that may hold a secret
        environment[_GATEWAY_URL] = config.env[_GATEWAY_URL]
    return environment


@dataclass(frozen=True)
class ServiceSpec:
    command: tuple[str, ...]
    environment: dict[str, str]
    environment_file: Path
    log_file: Path

    @classmethod
    def watching(cls, config: Config) -> "ServiceSpec":
        command = (sys.executable, "-m", "keeper_tui", "--watch", *config.arguments)
        environment = places(config)
        spec = cls(command, environment, environment_file(config), config.state_dir / "service.log")
        for text in (*command, *environment.values(), str(spec.environment_file), str(spec.log_file)):
            if not text.isprintable():
                raise ConfigError(f"A service cannot use {text!r}. Rename it without the unprintable sign.")
        return spec


def require_secrets_in_reach(spec: ServiceSpec, config: Config) -> None:
    """Raises if the keeper works in this shell only thanks to a variable that the service will not have."""
    for gateway in config.every_gateway:
        _require_in_reach(spec, gateway)


def _require_in_reach(spec: ServiceSpec, config: Config) -> None:
    path, saved = spec.environment_file, saved_variables(config)
    served = config.with_environment({"HOME": str(home_of(config.env)), **spec.environment, **saved})
    gateway = config.file.gateway
    named = [gateway.token_env, gateway.password_env, config.file.webhook.url_env or URL_VARIABLE]
    if config.file.memory.provider in ("auto", "nmem"):
        named += _NMEM_SETTINGS

    def require(names: Iterable[str | None]) -> None:
        for name in names:
            if name and config.env.get(name) and name not in saved:
                raise _only_in_this_shell(name, path)

    require(named)
    try:
        webhook_url(served)
        credential = discover(served).credential
    except ConfigError as error:
        raise ConfigError(f"{error} A service takes its variables from {path}, as NAME='value'.") from None
    if not credential:
        require(_GATEWAY_SECRETS)


def _only_in_this_shell(name: str, path: Path) -> ConfigError:
    folder, file = shlex.quote(str(path.parent)), shlex.quote(str(path))
    return ConfigError(
        f"{name} is set only in this shell, and a service file must hold no secret. Save it where the service "
        f"reads it, then try again:\n  (umask 077; mkdir -p {folder}; "
        f'''printf "{name}='%s'\\n" "${name}" >> {file})'''
    )
