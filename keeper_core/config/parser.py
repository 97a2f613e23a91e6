"""Turn a TOML file into tables, or into an error that names the file, the key and the fix."""

import difflib
import json
import re
import sys
import unicodedata
from pathlib import Path
from typing import Any, TypeVar, get_type_hints

import msgspec
from msgspec import inspect

from keeper_core.base.errors import ConfigError
from keeper_core.base.files import read_typed_file
from keeper_core.base.text import one_line, parse_number
from keeper_core.config.keys import normal_key
from keeper_core.config.schema import ConfigFile, SessionTable, Table, ThresholdsTable

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

T = TypeVar("T", bound=Table)
Place = tuple[str, ...]

_SECRET_KEY = re.compile(r"(^|[_-])(token|password|secret|api[_-]?key)$")
_DOTTED_THOUSANDS = re.compile(r"\d+\.\d{3}")  # 235.000 is 235 to some, and 235,000 to others
# TOML has no `235k` or `235,000`, and would read `235.000` as 235, so these are put in quotes.
# Strings and comments are matched first, so that a number inside them is left alone. So is a string that
# is never closed, or each later quote would be tried in turn.
_STRING_OR_BARE_NUMBER = re.compile(
    r'''"""(?:[^"\\]+|\\.|"(?!""))*"{0,5}|"(?:[^"\\\n]+|\\.)*"?|\#[^\n]*'''
    r"|'''.*?(?:'{3,5}|\Z)|'[^'\n]*'?"
    r"|(?<==)[ \t]*(\d[\d.]*[ ]?[kKmM]\b|\d+(?:(?:,\d+)+|\.\d{3})(?=[ \t]*(?:\#|\n|\Z)))",
    re.DOTALL,
)
_DEEP_KEY = re.compile(r"(?:\.[^.,=\n]*){16}")  # the parser's memory grows with the square of a key's parts
_SWITCH = {"true": True, "on": True, "yes": True, "false": False, "off": False, "no": False}
_MAX_TABLES = 100_000  # each takes the parser about a kilobyte


def _mistake(place: Place, problem: str, fix: str = "") -> ConfigError:
    return ConfigError(f"{spell(place)} {problem}", fix)


def spell(place: Place) -> str:
    """A key's place as TOML writes it, such as `sessions."agent:main:x".query`."""
    quoted = (part if part.isidentifier() else json.dumps(part, ensure_ascii=False) for part in place)
    return one_line(".".join(quoted)[:300])


def read_tables(path: Path, kind: type[T]) -> T:
    text = _STRING_OR_BARE_NUMBER.sub(_quote_bare_number, read_typed_file(path))
    structure = _STRING_OR_BARE_NUMBER.sub("", text)
    if sum(map(structure.count, ".[{")) > _MAX_TABLES:
        raise ConfigError(f"{path} has over {_MAX_TABLES:,} tables.", "Check that it is the right file.")
    try:
        if _DEEP_KEY.search(structure):
            raise RecursionError
        return msgspec.convert(_tidy(tomllib.loads(text), inspect.type_info(kind), ()), kind)
    except ConfigError as mistake:
        raise ConfigError(f"{path}: {mistake.cause}", mistake.fix) from None
    except ValueError as error:
        raise ConfigError(f"{path} is not valid TOML: {error}.", _advice(text, str(error))) from None
    except RecursionError:
        raise ConfigError(f"{path} nests too deeply.", "No key needs more than 5 levels.") from None


def read_setting(name: str, typed: str | None) -> dict[str, Any]:
    """One key of a session's table, from a command line. None stands for no value."""
    table = inspect.type_info(SessionTable)
    assert isinstance(table, inspect.StructType)
    kinds = {field.name: field.type for field in table.fields}
    if (name := name.strip().lower().replace("-", "_")) not in kinds:
        close = difflib.get_close_matches(name, kinds, n=1)
        fix = f"Did you mean {close[0]}?" if close else f"Use: {', '.join(kinds)}."
        raise _mistake((name,), "is not a setting of a session.", fix)
    if typed is None:
        return {name: None}
    is_switch = get_type_hints(SessionTable)[name] == bool | None
    return {
        name: _tidy(_SWITCH.get(typed.strip().lower(), typed) if is_switch else typed, kinds[name], (name,))
    }


def _advice(text: str, complaint: str) -> str:
    """The fix for the mistakes that look right, going by what the parser stopped at."""
    if place := re.search(r"line (\d+), column (\d+)", complaint):
        line = text.split("\n")[int(place[1]) - 1]
        rest = line[int(place[2]) - 1 :]
        if line.lstrip().startswith(("```", "~~~")):
            return f"It was pasted with its Markdown fence. Remove the lines that start with {line.lstrip()[:3]}."
        if not rest[:1].isascii():
            return f"Retype the {unicodedata.name(rest[0], 'character').lower()} there in plain ASCII."
        if rest.startswith(":") and line.lstrip().startswith("["):
            return 'Put the key in quotes, like [sessions."agent:main:main"].'
        if rest[:1].isalpha() and complaint.startswith("Invalid value"):
            return "Put text in quotes, and write true and false in lower case."
    return "Compare it with config.example.toml."


def _quote_bare_number(match: re.Match[str]) -> str:
    return f' "{match[1]}"' if match[1] else match[0]


def _tidy(value: Any, expected: inspect.Type, place: Place) -> Any:
    """Check one value, forgiving letter case, stray spaces and the ways people write numbers."""
    match expected, value:
        case inspect.UnionType(types=(optional, _)), _:
            return _tidy(value, optional, place)
        case inspect.StructType(), dict():
            return _tidy_table(value, expected, place)
        case inspect.DictType(value_type=each), dict():
            return {name: _tidy(item, each, (*place, name)) for name, item in _folded(value, place).items()}
        case inspect.VarTupleType(item_type=each), list():
            return [_tidy(item, each, place) for item in value]
        case inspect.IntType() | inspect.FloatType(), str() | int() | float() if not isinstance(value, bool):
            return _tidy_number(str(value), expected, place)
        case inspect.LiteralType(values=choices), str() if value.strip().lower() in choices:
            return value.strip().lower()
        case inspect.StrType(), str() if "\0" not in value:
            return value.strip()
        case inspect.BoolType(), bool():
            return value
    raise _mistake(place, f"must be {_describe(expected)}.")


def _folded(table: dict[str, Any], place: Place) -> dict[str, Any]:
    folded: dict[str, Any] = {}
    for typed, value in table.items():
        if (name := normal_key(typed)) in folded:
            raise _mistake((*place, name), "is there twice, in different spellings.", "Keep one.")
        folded[name] = value
    return folded


def _tidy_table(table: dict[str, Any], expected: inspect.StructType, place: Place) -> dict[str, Any]:
    fields = {field.name: field for field in expected.fields}
    table = _folded(table, place)
    for name in table.keys() - fields.keys():
        raise _mistake((*place, name), *_explain_unknown(name, list(fields)))
    for name, field in fields.items():
        if field.required and name not in table:
            raise _mistake((*place, name), "is missing.", "Add it.")
    return {name: _tidy(value, fields[name].type, (*place, name)) for name, value in table.items()}


def _explain_unknown(name: str, known: list[str]) -> tuple[str, str]:
    is_a_count = difflib.get_close_matches(name, ThresholdsTable.__struct_fields__, cutoff=0.8)
    if _SECRET_KEY.search(name) and not is_a_count:
        return (
            "is a secret, and this file must hold none.",
            "Remove it, and set OPENCLAW_GATEWAY_TOKEN, or token_env, token_file or password_env under [gateway].",
        )
    for table in msgspec.structs.fields(ConfigFile):
        if name in getattr(table.type, "__struct_fields__", ()):
            return "is not a known key here.", f"Move it under [{table.name}]."
    if name in ConfigFile.__struct_fields__:
        return "is not a known key here.", "Move it to the top of the file."
    close = difflib.get_close_matches(name, known, n=1)
    return "is not a known key.", f"Did you mean {close[0]}?" if close else f"Use: {', '.join(known)}."


def _tidy_number(typed: str, expected: inspect.IntType | inspect.FloatType, place: Place) -> float:
    whole = isinstance(expected, inspect.IntType)
    unit = place[-1].rpartition("_")[2]
    is_time = unit in ("seconds", "days")
    written = f"in {unit}, with no unit after it" if is_time else "like 235000, 235,000 or 235k"
    mistake = _mistake(place, f"must be {_describe(expected)}, written {written}.")
    if is_time and typed.strip()[-1:].isalpha():  # `5m` means minutes to its writer, not millions
        raise mistake
    try:
        number = parse_number(typed)
    except ValueError:
        raise mistake from None
    too_low = (expected.ge is not None and number < expected.ge) or (
        expected.gt is not None and number <= expected.gt
    )
    is_fraction = not number.is_integer() or _DOTTED_THOUSANDS.fullmatch(typed.strip())
    if too_low or (expected.le is not None and number > expected.le) or (whole and is_fraction):
        raise mistake
    return int(number) if whole else number


def _describe(expected: inspect.Type) -> str:
    match expected:
        case inspect.IntType(ge=low, le=high):
            return f"a whole number from {low:,} to {high:,}"
        case inspect.FloatType(le=None):
            return "a number"
        case inspect.FloatType(gt=None, ge=lowest, le=highest):
            return f"a number from {lowest:,.0f} to {highest:,.0f}"
        case inspect.FloatType(le=highest):
            return f"a number above 0, up to {highest:,.0f}"
        case inspect.LiteralType(values=choices):
            return "one of " + ", ".join(f'"{choice}"' for choice in choices)
        case inspect.BoolType():
            return "true or false, without quotes"
        case inspect.StrType():
            return "text in quotes"
        case inspect.VarTupleType():
            return "a list of tables"
    return "a table, with its keys on the lines under its [name]"
