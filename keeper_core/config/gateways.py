"""A config that lists several Gateways, as each of them sees it: one [gateway], its sessions, its variables."""

import re
from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from keeper_core.base.errors import ConfigError
from keeper_core.config.schema import ConfigFile, GatewayTable

DEFAULT_LABEL = "default"
MAX_GATEWAYS = 20
NAME = re.compile(r"[A-Za-z0-9][\w.-]{0,63}", re.A)


def labels_in(file: ConfigFile, path: Path) -> list[str]:
    """The names of the config's Gateways. [gateway] and [sessions] stand for one more, which comes first."""
    labels = [*([(file.gateway.name or DEFAULT_LABEL).lower()] if _has_own(file) else []), *file.gateways]
    if len(labels) > MAX_GATEWAYS:
        raise ConfigError(
            f"{path} lists over {MAX_GATEWAYS} Gateways.", "Give the others a config of their own."
        )
    if labels.count(labels[0]) > 1:
        fix = f"Rename [gateways.{labels[0]}], or move [gateway] and [sessions] under it."
        raise ConfigError(f"{path} has two Gateways named {labels[0]}.", fix)
    for label, table in file.gateways.items():
        if not (NAME.fullmatch(label) and NAME.fullmatch(table.profile or label)):
            fix = "Use letters, digits, dots and dashes, such as work."
            raise ConfigError(f"{path}: a name or profile under [gateways] is not plain.", fix)
        if not (table.url or table.profile or label == DEFAULT_LABEL):
            fix = f"Give it one. Only [gateways.{DEFAULT_LABEL}] stands for this machine's usual Gateway."
            raise ConfigError(f"{path}: [gateways.{label}] has neither a url nor a profile.", fix)
    return labels


def _has_own(file: ConfigFile) -> bool:
    return bool(not file.gateways or file.sessions or file.gateway != GatewayTable())


def file_for(file: ConfigFile, label: str) -> ConfigFile:
    """The config as one of its Gateways sees it."""
    if (listed := file.gateways.get(label)) is None:
        return file
    table = GatewayTable(**{name: getattr(listed, name) for name in GatewayTable.__struct_fields__})
    provider = listed.memory or file.memory.provider
    is_further = label != DEFAULT_LABEL and (len(file.gateways) > 1 or _has_own(file))
    if is_further and provider == "nmem" and not listed.memory:  # personal memory was chosen for the first
        provider = "auto"
    return replace(
        file, gateway=table, sessions=listed.sessions, memory=replace(file.memory, provider=provider)
    )


def environment_for(file: ConfigFile, label: str, env: Mapping[str, str]) -> Mapping[str, str]:
    """The variables for one Gateway. OpenClaw's own mean one of them, so their token must not go to another."""
    listed = file.gateways.get(label)
    if listed is None or not (listed.url or listed.profile):
        return env
    kept = ("OPENCLAW_HOME", listed.token_env, listed.password_env)
    own = {name: value for name, value in env.items() if name in kept or not name.startswith("OPENCLAW_")}
    return own | ({"OPENCLAW_PROFILE": listed.profile} if listed.profile else {})
