"""Carry the config.json of the openclaw-session-keeper script over, and account for every key in it."""

import json
import operator
import re
from collections.abc import Mapping
from math import ceil
from pathlib import Path
from typing import Any

import msgspec

from keeper_core.base.errors import ConfigError
from keeper_core.base.files import read_typed_file
from keeper_core.base.text import parse_number, printable
from keeper_core.config import normal_key
from keeper_core.config.parser import Place, spell
from keeper_core.config.rules import DEFAULT_CHECKPOINT, DEFAULT_EMERGENCY, DEFAULT_ROLLOVER
from keeper_core.config.schema import NoteTable, SessionTable
from keeper_core.setup.init.draft import Draft, TomlTable

_THRESHOLDS = {
    "checkpointtokens": "checkpoint_tokens",
    "rollovertokens": "rollover_tokens",
    "emergencytokens": "emergency_tokens",
    "maxphysicalagedays": "max_age_days",
    "minidleseconds": "min_idle_seconds",
}
_NOTE_SIZES = {"recentmessagecount": "recent_messages", "continuitycontextchars": "budget_chars"}
_MOST_TOKENS = 100_000_000
_NO_COUNTERPART = "keeper-tui has no such setting"


def import_script_config(path: Path) -> Draft:
    """What has no counterpart or an unusable value is listed in `left_out`, by name and never by value."""
    importer = _Importer(path.absolute().parent)
    importer.read(_read_object(path))
    _put_in_order(importer.draft)
    return importer.draft


def _read_object(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(read_typed_file(path), parse_float=str)  # as typed, to see a 235.000
    except json.JSONDecodeError as error:
        raise ConfigError(
            f"{path} is not valid JSON (line {error.lineno}: {error.msg}). Repair it."
        ) from None
    except (ValueError, RecursionError):
        raise ConfigError(f"{path} nests too deeply, or holds too long a number. Repair it.") from None
    if not isinstance(content, dict) or not {"sessions", "thresholds"} & set(map(_plain, content)):
        raise ConfigError(
            f'{path} has neither "sessions" nor "thresholds". Name the config.json of openclaw-session-keeper.'
        )
    return content


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]", "", name.lower())


class _Importer:
    def __init__(self, folder: Path) -> None:
        self.folder, self.draft = folder, Draft()

    def read(self, content: Mapping[str, Any]) -> None:
        enabled = True
        for name, value, place in self._entries(content, ()):
            match name, value:
                case "thresholds", dict():
                    self._thresholds(value, place, self.draft.thresholds, self.draft.note)
                case "sessions", dict():
                    for key, session in value.items():
                        self._session(key, session, (*place, key))
                case "workflowtaskdir", _:
                    if text := self._text(value, place):
                        self.draft.note["workflow_dir"] = self._path(text)
                case "nmembin", _:
                    if text := self._text(value, place):
                        self.draft.memory["nmem_path"] = self._path(text) if "/" in text else text
                case "enabled", _:
                    enabled = self._switch(value, place)
                case "thresholds" | "sessions", _:
                    self._leave(place, "it is not an object")
                case _:
                    self._leave(place, _NO_COUNTERPART)
        if not enabled:
            for session in self.draft.sessions.values():
                session["managed"] = False

    def _session(self, typed: str, content: Any, at: Place) -> None:
        key = normal_key(typed)
        if not key or key != printable(key) or not isinstance(content, dict):
            self._leave(at, "it is not a session key with an object")
        elif key in self.draft.sessions:
            self._leave(at, "it repeats an earlier key in another spelling")
        else:
            self.draft.sessions[key] = self._session_table(content, at)

    def _session_table(self, content: Mapping[str, Any], at: Place) -> TomlTable:
        table: TomlTable = {}
        for name, value, place in self._entries(content, at):
            match name, value:
                case "label" | "project" | "query", _:
                    if text := self._text(value, place):
                        table[name] = text
                case "thresholds", dict():
                    self._thresholds(value, place, table, note=None)
                case "thresholds", _:
                    self._leave(place, "it is not an object")
                case "enabled", _:
                    if not self._switch(value, place):
                        table["managed"] = False
                case _:
                    self._leave(place, _NO_COUNTERPART)
        return table

    def _thresholds(
        self, content: Mapping[str, Any], at: Place, table: TomlTable, note: TomlTable | None
    ) -> None:
        for name, value, place in self._entries(content, at):
            if name in _THRESHOLDS:
                table |= self._number(_THRESHOLDS[name], value, SessionTable, place)
            elif name not in _NOTE_SIZES:
                self._leave(place, _NO_COUNTERPART)
            elif note is None:
                self._leave(place, f"{_NOTE_SIZES[name]} under [note] is one setting for all sessions")
            else:
                note |= self._number(_NOTE_SIZES[name], value, NoteTable, place)

    def _number(self, name: str, value: Any, schema: type[msgspec.Struct], place: Place) -> TomlTable:
        try:
            number = parse_number(str(value))
            if name.endswith(("tokens", "chars")) and re.fullmatch(r"\s*\d+\.\d{3}\s*", str(value)):
                raise ValueError("the dot may group thousands")
            entry = {name: int(number) if number.is_integer() else number}
            msgspec.convert(entry, schema)
        except (ValueError, msgspec.ValidationError):
            self._leave(place, f"it is not a number that {name} takes, so that keeps its default")
            return {}
        return entry

    def _text(self, value: Any, place: Place) -> str:
        if isinstance(value, str) and value.replace("\r\n", "\n") == printable(value):
            return value.strip()
        self._leave(place, "it is not plain text")
        return ""

    def _switch(self, value: Any, place: Place) -> bool:
        """Read `enabled`. In doubt it is off, as a session must not become managed by accident."""
        if value is not True:
            self.draft.warnings.append(f"{spell(place)} is not true, so it was imported as managed = false.")
        return value is True

    def _path(self, typed: str) -> str:
        return typed if typed.startswith("~") else str(self.folder / typed)

    def _leave(self, place: Place, reason: str) -> None:
        self.draft.left_out.append(f"{spell(place)}: {reason}")

    @staticmethod
    def _entries(content: Mapping[str, Any], at: Place) -> list[tuple[str, Any, Place]]:
        """A null is the same as an absent key."""
        return [(_plain(name), value, (*at, name)) for name, value in content.items() if value is not None]


def _put_in_order(draft: Draft) -> None:
    """The keeper wants checkpoint <= rollover <= emergency. Where they are not, they scale with the rollover."""
    for name, table in [("thresholds", draft.thresholds), *draft.sessions.items()]:
        in_force = draft.thresholds | table
        rollover = in_force.get("rollover_tokens", DEFAULT_ROLLOVER)
        for level, default, wrong_side in [
            ("checkpoint_tokens", DEFAULT_CHECKPOINT, operator.gt),
            ("emergency_tokens", DEFAULT_EMERGENCY, operator.lt),
        ]:
            if level in in_force and wrong_side(in_force[level], rollover):
                table[level] = min(ceil(rollover * default / DEFAULT_ROLLOVER), _MOST_TOKENS)
                draft.warnings.append(
                    f"In {name}, {level} ({in_force[level]:,}) was on the wrong side of rollover_tokens "
                    f"({rollover:,}), so it is now {table[level]:,}."
                )
