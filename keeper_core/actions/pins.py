"""What the user wants in every note of a session. Pins are choices, so they belong to one Gateway and outlast /new."""

import shlex

from keeper_core.base.errors import ConfigError
from keeper_core.base.text import plural, printable
from keeper_core.config import Config
from keeper_core.config.keys import is_glob

MAX_PIN = 4_000
WHEN_PINS_ARRIVE = "The agent gets it with the next rollover or compaction. Until then, tell the agent too."


def pin(config: Config, key: str, text: str) -> Config:
    """Save a pin for this session, or for all that a glob matches, and return the config that has it."""
    return config.changed(lambda saved: supposing_pin(saved, key, text))


def unpin(config: Config, key: str, number: int) -> Config:
    """Remove a pin, and return the config without it. Pins are numbered from 1, as in `Rules.all_pins`."""
    return config.changed(lambda saved: _without_pin(saved, key, number))


def supposing_pin(config: Config, key: str, text: str) -> Config:
    """The config with one more pin, checked but not saved."""
    rules, pin = config.rules_for(key), printable(text).strip()
    if not pin:
        raise ConfigError(
            "There is no text to pin.", "Type the words that every note is to quote.", code="usage"
        )
    if len(pin) > MAX_PIN:
        raise ConfigError(
            f"A pin holds up to {MAX_PIN:,} characters, and this has {len(pin):,}.",
            "Shorten it, or put it in a file and pin the file's name.",
            code="usage",
        )
    return config if pin in rules.all_pins else config.supposing(key, pins=(*rules.pins, pin))


def _without_pin(config: Config, key: str, number: int) -> Config:
    rules = config.rules_for(key)
    pins = rules.all_pins
    if not 1 <= number <= len(pins):
        raise ConfigError(
            f"There is no pin {number}: this session has {plural(len(pins), 'pin')}.",
            "Leave out --remove to list them.",
            code="usage",
        )
    pin = pins[number - 1]
    if pin in rules.pins:
        return config.supposing(key, pins=tuple(other for other in rules.pins if other != pin))
    if pin != rules.pinned:
        glob = next(
            name for name, chosen in config.choices.items() if is_glob(name) and pin in (chosen.pins or ())
        )
        raise ConfigError(
            f"Pin {number} is for all of {glob}.",
            f"To remove it, use: keeper-tui pin {shlex.quote(glob)}",
            code="usage",
        )
    if key in config.choices and config.choices[key].pinned:
        return config.supposing(key, pinned=None)
    raise ConfigError(f"Pin 1 is set in {config.path}.", "Remove `pinned` there.", code="usage")
