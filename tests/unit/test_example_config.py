"""config.example.toml is the reference of the config, so it must not drift from the schema."""

import re
from dataclasses import asdict
from pathlib import Path

import pytest
import tomli
from msgspec import inspect

from keeper_core.config import Rules, load_config
from keeper_core.config.rules import DEFAULT_CHECKPOINT, DEFAULT_EMERGENCY, DEFAULT_ROLLOVER
from keeper_core.config.schema import ConfigFile, MemoryTable

EXAMPLE = Path(__file__).parents[2] / "config.example.toml"
SWITCHED_ON = re.sub(r"^#(?=[a-z\[])", "", EXAMPLE.read_text(), flags=re.M)


def undocumented(kind, shown, place):
    match kind:
        case inspect.StructType(fields=fields):
            for field in fields:
                if field.name in shown:
                    yield from undocumented(field.type, shown[field.name], f"{place}.{field.name}")
                else:
                    yield f"{place}.{field.name}"
        case inspect.DictType(value_type=each):
            yield from undocumented(each, next(iter(shown.values())), place)
        case inspect.VarTupleType(item_type=each):
            yield from undocumented(each, shown[0], place)


@pytest.fixture
def switched_on(tmp_path):
    (tmp_path / "config.toml").write_text(SWITCHED_ON)
    return load_config(tmp_path / "config.toml")


def test_it_shows_every_key():
    shown = tomli.loads(SWITCHED_ON)
    shown["gateways"]["lab"] |= {**shown["gateway"], "sessions": shown["sessions"]}  # as its text says
    assert list(undocumented(inspect.type_info(ConfigFile), shown, "")) == []


def test_as_it_stands_it_changes_nothing():
    assert load_config(EXAMPLE).file == ConfigFile()


def test_the_defaults_that_it_shows_are_the_real_ones(switched_on):
    file = switched_on.file
    tokens = {
        "checkpoint_tokens": DEFAULT_CHECKPOINT,
        "rollover_tokens": DEFAULT_ROLLOVER,
        "emergency_tokens": DEFAULT_EMERGENCY,
    }
    assert (
        asdict(switched_on.rules_for("unlisted")) | {"flush_prompt": ""}
        == asdict(Rules(declines_economy=True)) | tokens
    )
    assert file.memory == MemoryTable()
    assert file.gateway.timeout_seconds == ConfigFile().gateway.timeout_seconds
