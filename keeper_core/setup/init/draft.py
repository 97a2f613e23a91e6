"""A config that is not on disk yet."""

import os
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec
import tomli_w

from keeper_core.base.errors import ConfigError
from keeper_core.base.files import make_folder, sync, sync_folder, write_file
from keeper_core.config import Config
from keeper_core.config.schema import ConfigFile

_OPENING = """\
# The config of keeper-tui. Edit it freely: the keeper never rewrites it.
# config.example.toml explains every key, and `keeper-tui doctor` checks them.
"""
_COMMENTS = {
    "gateway": "Its token is never kept in this file.",
    "thresholds": "Without a token threshold, each session gets one that suits its model.",
    "note": "The note that a fresh context starts from.",
    "memory": 'Searched for each note. While it is down no rollover happens; "none" does without.',
    "sessions": "Listed means managed: the keeper rolls these over by itself. A name may be a glob.",
    "gateways": "Further Gateways, each with its own sessions. `--gateway NAME` picks one.",
}
_NO_SESSIONS = '# [sessions."agent:main:main"]\n'

TomlTable = dict[str, Any]


@dataclass
class Draft:
    """The tables of config.toml, and what their reader should be told."""

    gateway: TomlTable = field(default_factory=dict)
    thresholds: TomlTable = field(default_factory=dict)
    note: TomlTable = field(default_factory=dict)
    memory: TomlTable = field(default_factory=dict)
    sessions: dict[str, TomlTable] = field(default_factory=dict)
    gateways: dict[str, TomlTable] = field(default_factory=dict)
    token: str = field(default="", repr=False)  # that the user typed
    left_out: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def _tables(self) -> dict[str, TomlTable]:
        return {name: table for name in _COMMENTS if (table := getattr(self, name))}

    def applied_to(self, config: Config) -> Config:
        env = {**config.env, "OPENCLAW_GATEWAY_TOKEN": self.token} if self.token else config.env
        return replace(config, file=msgspec.convert(self._tables, ConfigFile), env=env)

    def text(self) -> str:
        parts = [
            f"# {_COMMENTS[name]}\n{tomli_w.dumps({name: table})}" for name, table in self._tables.items()
        ]
        if not (self.sessions or self.gateways):
            parts.append(f"# {_COMMENTS['sessions']}\n{_NO_SESSIONS}")
        return "\n".join([_OPENING, *parts])

    def write(self, path: Path) -> None:
        """Write it with mode 0600, whole or not at all. Unlike a rename, a link never replaces a file."""
        make_folder(path.parent)
        if self.token:
            write_file(token_path(path), f"{self.token}\n".encode())
            self.gateway["token_file"] = token_path(path).name
        with tempfile.NamedTemporaryFile(dir=path.parent, prefix=f".{path.name}.") as file:
            file.write(self.text().encode())
            file.flush()
            sync(file.fileno())
            try:
                os.link(file.name, path)
            except FileExistsError:
                raise already_exists(path) from None
        sync_folder(path.parent)


def token_path(config_path: Path) -> Path:
    """Where `init` stores a token that is typed. Each config has its own."""
    return config_path.with_name(f"{config_path.stem}.token")


def already_exists(path: Path) -> ConfigError:
    return ConfigError(
        f"{path} exists, and init never replaces a config. Edit it, name another with --config, or add --print "
        "to see what init would write.",
        code="exists",
    )
