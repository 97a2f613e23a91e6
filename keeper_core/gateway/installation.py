"""OpenClaw's installation on this machine, read as its own command line reads it."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path
from typing import Any

import pyjson5

from keeper_core.base.errors import ConfigError
from keeper_core.base.files import read_typed_file
from keeper_core.config.files import home_of
from keeper_core.config.gateways import NAME

DEFAULT_PORT = 18789
_MAX_DEPTH, _MAX_INCLUDE_DEPTH, _MAX_INCLUDES, _MAX_INCLUDED_MIB, _MAX_VARIABLES = 64, 10, 200, 8, 16
_PORT = re.compile(r"(\d{1,5})(?:\.0)?")
_VARIABLE = re.compile(r"\$(?P<escaped>\$)?\{(?P<name>[A-Z_][A-Z0-9_]*)\}")
_BARE_VARIABLE = re.compile(r"^\$([A-Z_][A-Z0-9_]*)$")  # only a secret may be written so
_DOTENV_LINE = re.compile(
    r"""^[ \t]*(?:export[ \t]+)?(\w+)[ \t]*=[ \t]*(?:(["'])(.*?)\2[ \t]*(?: #.*)?$|(.*))""", re.M
)


@dataclass(frozen=True)
class Installation:
    path: Path
    config: dict[str, Any] = field(repr=False)
    env: Mapping[str, str] = field(repr=False)
    state: Path

    @classmethod
    def find(cls, env: Mapping[str, str]) -> "Installation":
        state, path = _places(env)
        dotenv = read_typed_file(state / ".env") if (state / ".env").exists() else ""
        variables = {
            name: quoted or bare.partition(" #")[0].rstrip()
            for name, _, quoted, bare in _DOTENV_LINE.findall(dotenv)
        }
        config = _decoded(path, read_typed_file(path)) if path.exists() else {}
        if not isinstance(config, dict):
            raise _unreadable(path, "is not a JSON5 object")
        return cls(path, config, {**variables, **env}, state)

    def setting(self, *names: str) -> Any:
        """The value at a path of keys, or None. Only the `$include`s on that path are read."""
        value = self._written(*names)
        if not isinstance(value, str):
            return value
        if (text := self._expanded(value)) is None:
            raise ConfigError(
                f"{self.path}: {'.'.join(names)} uses a variable that the keeper cannot read.",
                f"Set {self._unset_in(value) or 'gateway.url in the config, or fewer variables'} for the keeper.",
            )
        return text

    @property
    def certificate(self) -> Path:
        typed = str(self.setting("gateway", "tls", "certPath") or self.state / "gateway/tls/gateway-cert.pem")
        return home_of(self.env) / typed.removeprefix("~/")

    @property
    def port(self) -> int:
        typed = self.env.get("OPENCLAW_GATEWAY_PORT", "").strip().rpartition(":")[2]
        for port in (typed, self.setting("gateway", "port")):
            # To JavaScript, 4100.0 is a whole number.
            whole = _PORT.fullmatch(str(port))
            if whole and 0 < int(whole[1]) < 65536:
                return int(whole[1])
        if profile := _profile(self.env):
            fnv1a = reduce(
                lambda total, byte: (total ^ byte) * 16777619 % 2**32, profile.encode(), 2166136261
            )
            return 20_000 + fnv1a % 40_000
        return DEFAULT_PORT

    def secret(self, section: str, kind: str) -> str | None:
        """Read `gateway.<section>.<kind>`, and resolve a reference to the environment."""
        value = self._written("gateway", section, kind)
        stand_in = f"OPENCLAW_GATEWAY_{kind.upper()}"
        if isinstance(value, dict) and value.get("source") == "env":
            value = f"${value.get('id')}"
        if not value:
            return None
        written = _BARE_VARIABLE.sub(r"${\1}", value) if isinstance(value, str) else ""
        if secret := self._expanded(written) or self.env.get(stand_in):
            return secret.strip()
        raise ConfigError(
            f"{self.path}: gateway.{section}.{kind} refers to a secret that the keeper cannot read.",
            f"Set {self._unset_in(written) or stand_in} in the keeper's environment.",
        )

    def _written(self, *names: str) -> Any:
        return _look_up(self.config, names, self.path, [])

    def _variable(self, name: str) -> str:
        return str(
            self.env.get(name) or self._written("env", "vars", name) or self._written("env", name) or ""
        )

    def _unset_in(self, text: str) -> str:
        named = [name for escaped, name in _VARIABLE.findall(text)[:_MAX_VARIABLES] if not escaped]
        return next((name for name in named if not self._variable(name)), "")

    def _expanded(self, text: str) -> str | None:
        if len(_VARIABLE.findall(text)) > _MAX_VARIABLES or self._unset_in(text):
            return None
        return _VARIABLE.sub(lambda use: use[0][1:] if use["escaped"] else self._variable(use["name"]), text)


def is_installed(env: Mapping[str, str]) -> bool:
    return os.path.exists(_places(env)[1])


def other_profiles(env: Mapping[str, str]) -> list[str]:
    """The profiles that are set up on this machine, apart from the one that `env` means."""
    found = (path for path in _home(env).glob(".openclaw-*/openclaw.json") if path != _places(env)[1])
    return sorted(filter(NAME.fullmatch, (path.parent.name.removeprefix(".openclaw-") for path in found)))


def _places(env: Mapping[str, str]) -> tuple[Path, Path]:
    """Its state folder, and its config."""
    home, profile = _home(env), _profile(env)
    usual = home / (f".openclaw-{profile}" if profile else ".openclaw")
    state = _located(env, "OPENCLAW_STATE_DIR", home) or usual
    return state, _located(env, "OPENCLAW_CONFIG_PATH", home) or state / "openclaw.json"


def _home(env: Mapping[str, str]) -> Path:
    return _located(env, "OPENCLAW_HOME", home_of(env)) or home_of(env)


def _located(env: Mapping[str, str], variable: str, home: Path) -> Path | None:
    typed = env.get(variable, "").strip()
    return Path(re.sub("^~(?=/|$)", lambda _: str(home), typed)) if typed else None


def _profile(env: Mapping[str, str]) -> str:
    profile = env.get("OPENCLAW_PROFILE", "").strip()
    return "" if profile.lower() == "default" else profile


def _decoded(path: Path, text: str) -> Any:
    try:
        return pyjson5.decode(text, maxdepth=_MAX_DEPTH)
    except pyjson5.Json5Exception:  # its message quotes the file, which holds secrets
        raise _unreadable(path, f"is not a JSON5 object of at most {_MAX_DEPTH} levels") from None


def _look_up(value: Any, names: Sequence[str], file: Path, sizes_read: list[int], depth: int = 0) -> Any:
    """An `$include` is relative to its own file. Later files win, and keys beside it win over them all."""
    if not isinstance(value, dict):
        return None if names else value
    if "$include" not in value:
        return _look_up(value.get(names[0]), names[1:], file, sizes_read, depth) if names else value
    if depth == _MAX_INCLUDE_DEPTH:
        raise _unreadable(file, f"has an $include that loops, or is over {_MAX_INCLUDE_DEPTH} files deep")
    beside, found = dict(value), None
    listed = beside.pop("$include")
    for name in listed if isinstance(listed, list) else [listed]:
        path = file.parent / str(name)
        text = read_typed_file(path)
        sizes_read.append(len(text))
        if len(sizes_read) > _MAX_INCLUDES or sum(sizes_read) > _MAX_INCLUDED_MIB * 2**20:
            raise _unreadable(
                file, f"takes the $includes past {_MAX_INCLUDES} files or {_MAX_INCLUDED_MIB} MiB"
            )
        found = _merge(found, _look_up(_decoded(path, text), names, path, sizes_read, depth + 1))
    return _merge(found, _look_up(beside or None, names, file, sizes_read, depth))


def _merge(base: Any, over: Any) -> Any:
    if isinstance(base, dict) and isinstance(over, dict):
        return base | {name: _merge(base.get(name), value) for name, value in over.items()}
    return base if over is None else over


def _unreadable(path: Path, problem: str) -> ConfigError:
    return ConfigError(
        f"{path} {problem}.",
        "Check it with `openclaw config validate`, or set gateway.url and gateway.token_env in the keeper's config.",
    )
