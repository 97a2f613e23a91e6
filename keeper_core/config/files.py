"""The user's config.toml, and the overrides.toml that the keeper writes beside it."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import tomli_w

from keeper_core.base.errors import ConfigError
from keeper_core.base.files import make_folder, write_file
from keeper_core.base.text import one_line
from keeper_core.config.addresses import Addresses
from keeper_core.config.gateways import environment_for, file_for, labels_in
from keeper_core.config.keys import is_glob, matches_glob
from keeper_core.config.parser import read_tables, spell
from keeper_core.config.rules import Rules
from keeper_core.config.schema import (
    BudgetOverride,
    BudgetTable,
    ConfigFile,
    OverridesFile,
    SessionOverride,
    Table,
)

MAX_GLOBS, MAX_GLOB_CHARS = 250, 500  # each is tried on every key, and Python 3.10 keeps 256 compiled


def home_of(env: Mapping[str, str]) -> Path:
    return Path(env.get("HOME") or Path.home())


def default_config_path(env: Mapping[str, str] = os.environ) -> Path:
    return Path(env.get("XDG_CONFIG_HOME") or home_of(env) / ".config") / "keeper-tui/config.toml"


@dataclass(frozen=True)
class Config:
    """Both files as they were when read, and the environment that the keeper looks things up in."""

    path: Path
    file: ConfigFile = field(default_factory=ConfigFile)
    overrides: OverridesFile = field(default_factory=OverridesFile)
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    gateway_id: str = ""  # as the Gateway gave it, now or when it last answered here
    label: str = ""  # which of several Gateways this is the config of
    whole: "Config | None" = field(default=None, repr=False)  # the file as it is, where it lists several
    is_picked: bool = False  # the user means this Gateway, and none of the others

    @property
    def every_gateway(self) -> list["Config"]:
        if self.whole is None or self.is_picked:
            return [self]
        return [self.picked(label) for label in labels_in(self.whole.file, self.path)]

    def picked(self, name: str) -> "Config":
        """The config of the Gateway with this name."""
        whole, label = self.whole or self, name.strip().lower()
        labels = labels_in(whole.file, self.path)
        if label not in labels:
            raise ConfigError(f"{self.path} has no Gateway named {name!r}.", f"It has: {', '.join(labels)}.")
        if not whole.file.gateways:
            return self
        file, env = file_for(whole.file, label), environment_for(whole.file, label, whole.env)
        gateway = Config(self.path, file, self.overrides, env, label=label, whole=whole, is_picked=True)
        return replace(gateway, gateway_id=gateway.addresses.gateway_id())

    def with_environment(self, env: Mapping[str, str]) -> "Config":
        return replace(self, env=environment_for(self.file, self.label, env))

    @property
    def arguments(self) -> list[str]:
        """What makes another run of the keeper use this file, and this Gateway if one was picked."""
        named = ["--config", str(self.path)] if self.path.exists() else []
        return named + (["--gateway", self.label] if self.is_picked else [])

    @property
    def table(self) -> str:
        """Where in the file this Gateway is set up."""
        return spell(("gateways", self.label)) if self.label in self.file.gateways else "gateway"

    @property
    def addresses(self) -> Addresses:
        place = f"{self.path} {self.label}" if self.label in self.file.gateways else str(self.path)
        return Addresses.of(self.state_dir, place, self.file.gateway.url, self.env)

    @property
    def gateway_names(self) -> list[str]:
        """What the Gateway may be known by. The last is the best, and names its state."""
        return list(filter(None, [self.addresses.digests[0], self.gateway_id, self.file.gateway.name]))

    @cached_property
    def choices(self) -> dict[str, SessionOverride]:
        """The overrides of this file and Gateway, over those that the first release kept for all."""
        choices = dict(self.overrides.sessions)
        for name in self.gateway_names:
            choices |= self.overrides.gateways.get(self._scope(name), {})
        return choices

    @property
    def chosen_budget(self) -> BudgetOverride | None:
        """The limits from a chat. They lapse if the config gets limits in another unit."""
        chosen, own = self.overrides.budgets.get(self._scope(self.gateway_names[-1])), self.file.budget
        if chosen and own.has_limit and chosen.unit.lower() != own.unit.lower():
            return None
        return chosen

    @cached_property
    def budget(self) -> BudgetTable:
        """The config's budget, with the limits from a chat in place of its own."""
        own, chosen = self.file.budget, self.chosen_budget
        if chosen is None:
            return own
        return msgspec.structs.replace(
            own,
            unit=chosen.unit,
            daily=own.daily if chosen.daily is None else chosen.daily or None,
            monthly=own.monthly if chosen.monthly is None else chosen.monthly or None,
        )

    @cached_property
    def _globs(self) -> list[str]:
        """The globs under [sessions], the shortest first."""
        globs = sorted(filter(is_glob, self.file.sessions), key=len)
        if len(globs) > MAX_GLOBS or (globs and len(globs[-1]) > MAX_GLOB_CHARS):
            raise ConfigError(
                f"{self.path}: [sessions] takes {MAX_GLOBS} globs at most, each of up to {MAX_GLOB_CHARS} characters.",
                "Use fewer and shorter ones.",
            )
        return globs

    @cached_property
    def _glob_pins(self) -> dict[str, tuple[str, ...]]:
        return {name: chosen.pins for name, chosen in self.choices.items() if chosen.pins and is_glob(name)}

    def _scope(self, gateway: str) -> str:
        return one_line(f"{self.path.name} {gateway}").lower()

    @property
    def overrides_path(self) -> Path:
        return self.path.with_name("overrides.toml")

    @property
    def state_dir(self) -> Path:
        if self.file.state_dir:
            return self.locate(self.file.state_dir)
        return Path(self.env.get("XDG_STATE_HOME") or home_of(self.env) / ".local/state") / "keeper-tui"

    @property
    def listed_keys(self) -> set[str]:
        """The managed sessions that are named outright, and so are expected to exist."""
        named = [*self.file.sessions, *self.choices]
        return {key for key in named if not is_glob(key) and self.rules_for(key).managed}

    @property
    def manages_any(self) -> bool:
        """Whether any session is managed. A glob counts even if it matches nothing."""
        return any(self.rules_for(key).managed for key in (*self.file.sessions, *self.choices))

    def locate(self, typed: str) -> Path:
        """A path from the config: `~` is the home folder, and a relative one starts beside the file."""
        first, _, rest = typed.partition("/")
        return home_of(self.env) / rest if first == "~" else self.path.parent / typed

    def rules_for(self, key: str) -> Rules:
        """Layer one session's rules. First win overrides.toml, then its key, longer globs and the general tables."""
        sessions = self.file.sessions
        globs = [name for name in self._globs if name != key and matches_glob(key, name)]
        listed = [sessions[name] for name in [*globs, key] if name in sessions]
        layers: list[Table] = [self.file.thresholds, self.file.rollover, *listed]
        if key in self.choices:
            layers.append(self.choices[key])
        rules = Rules.layered(layers, listed=bool(listed))
        shared = [pin for glob, pins in self._glob_pins.items() if matches_glob(key, glob) for pin in pins]
        return replace(rules, glob_pins=shared) if shared else rules

    def stamp(self) -> tuple[object, ...]:
        """A value that differs after either file has changed on disk."""
        files = (path.stat() for path in (self.path, self.overrides_path) if path.exists())
        return tuple((file.st_ino, file.st_mtime_ns, file.st_size) for file in files)

    def reloaded(self) -> "Config":
        if self.file != ConfigFile() and not self.path.exists():
            raise ConfigError(f"{self.path} is gone.", "Put it back, or start the keeper again without it.")
        config = _read(self.path, (self.whole or self).env)
        config = config.picked(self.label) if self.label else config
        return replace(config, gateway_id=self.gateway_id, is_picked=self.is_picked)

    def require_same_place(self, other: "Config") -> None:
        """Refuse a config that names another Gateway or state folder."""

        def place(config: Config) -> object:
            profiles = {label: table.profile for label, table in config.file.gateways.items()}
            return config.file.gateway, profiles, config.state_dir

        if place(other) != place(self):
            raise ConfigError(
                f"{other.path}: a change to [gateway], [gateways] or state_dir needs a restart of the keeper."
            )

    def supposing(self, key: str, **choices: Any) -> "Config":
        """This config with choices for one session, checked but not saved. They are named as in `Rules`."""
        scope, saved = self._scope(self.gateway_names[-1]), self.overrides
        chosen = msgspec.structs.replace(self.choices.get(key, SessionOverride()), **choices)
        gateways = {**saved.gateways, scope: {**saved.gateways.get(scope, {}), key: chosen}}
        config = replace(self, overrides=msgspec.structs.replace(saved, gateways=gateways))
        disorder = config.rules_for(key).disorder()
        if disorder and any(name.endswith("_tokens") for name in choices):
            raise ConfigError(f"Nothing was saved: {disorder}.", "Keep them in rising order.")
        return config

    def supposing_budget(self, chosen: BudgetOverride) -> "Config":
        """This config with other limits from a chat, not saved."""
        scope = self._scope(self.gateway_names[-1])
        budgets = {name: other for name, other in self.overrides.budgets.items() if name != scope}
        if (chosen.daily, chosen.monthly) != (None, None):
            budgets[scope] = chosen
        return replace(self, overrides=msgspec.structs.replace(self.overrides, budgets=budgets))

    def with_override(self, key: str, **choices: Any) -> "Config":
        """Save choices for one session, named as in `Rules`. None takes a choice back."""
        return self.changed(lambda config: config.supposing(key, **choices))

    def with_theme(self, theme: str) -> "Config":
        return self.changed(
            lambda config: replace(config, overrides=msgspec.structs.replace(config.overrides, theme=theme))
        )

    def changed(self, change: Callable[["Config"], "Config"]) -> "Config":
        """Apply `change` to the overrides as they are on disk and save them, all under their lock."""
        from filelock import FileLock  # slow to import, and most runs save nothing

        path = self.overrides_path
        self.addresses.remember(self.gateway_id)
        try:
            make_folder(path.parent)
            with FileLock(path.with_name(".overrides.lock"), mode=0o600):
                saved = read_tables(path, OverridesFile) if path.exists() else OverridesFile()
                config = change(replace(self, overrides=saved))
                write_file(path, tomli_w.dumps(msgspec.to_builtins(config.overrides)).encode())
        except OSError as error:
            raise ConfigError(
                f"Cannot write {path}: {error.strerror}.", "Make its folder writable."
            ) from None
        return config


def load_config(path: Path | None = None, env: Mapping[str, str] = os.environ) -> Config:
    """Read `path`, or the default file. Only the default may be absent: then nothing is managed.

    Of several Gateways it gives the first, and `every_gateway` or `picked` the others.
    """
    if path is not None and not os.path.exists(path):
        raise ConfigError(f"There is no config at {path}.", "Check the path, or create one: keeper-tui init")
    config = _read((path or default_config_path(env)).absolute(), env)
    first = config.picked(labels_in(config.file, config.path)[0])
    return replace(first, gateway_id=first.addresses.gateway_id(), is_picked=False)


def _read(path: Path, env: Mapping[str, str]) -> Config:
    config = Config(path, read_tables(path, ConfigFile) if path.exists() else ConfigFile(), env=env)
    if (config.file.state_dir or "").startswith("$"):
        raise ConfigError(
            f"{path}: state_dir cannot use a variable.", "Write the path out, or start it with ~/."
        )
    _require_known_unit(config, config.file.budget.unit, f"{path}: budget.unit")
    places: dict[tuple[str, ...], Rules] = {
        ("thresholds",): Rules.layered([config.file.thresholds], listed=False)
    }
    for label in labels_in(config.file, path):
        gateway = replace(config, file=file_for(config.file, label))
        under = ("gateways", label, "sessions") if label in config.file.gateways else ("sessions",)
        places |= {(*under, name): gateway.rules_for(name) for name in gateway.file.sessions}
    for place, rules in places.items():
        if disorder := rules.disorder():
            raise ConfigError(f"{path}: in [{spell(place)}], {disorder}.", "Keep them in rising order.")
    if config.overrides_path.exists():
        config = replace(config, overrides=read_tables(config.overrides_path, OverridesFile))
    for scope, chosen in config.overrides.budgets.items():
        if scope.startswith(f"{path.name.lower()} "):  # another config may have other prices
            _require_known_unit(config, chosen.unit, f"{config.overrides_path}: a unit under [budgets]")
    return config


def _require_known_unit(config: Config, unit: str, place: str) -> None:
    units = dict.fromkeys(["USD", "tokens", *(table.unit for table in config.file.prices.values())])
    if unit.lower() not in map(str.lower, units):
        raise ConfigError(
            f"{place} is no unit of a [prices] table.", f"Write one of: {one_line(', '.join(units))}."
        )
