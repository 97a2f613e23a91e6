"""What the user wants in every note of a session. Pins are choices, so they belong to one Gateway and outlast /new."""

from keeper_core.base.errors import ConfigError
from keeper_core.base.text import plural, printable
from keeper_core.config import Config

MAX_PIN = 4_000


def pin_added(config: Config, key: str, text: str) -> dict[str, object]:
    """The choices to save."""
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
    return {"pins": tuple(rules.pins) if pin in rules.all_pins else (*rules.pins, pin)}


def pin_removed(config: Config, key: str, number: int) -> dict[str, object]:
    """The choices to save. Pins are numbered from 1, as in `Rules.all_pins`."""
    rules = config.rules_for(key)
    pins = rules.all_pins
    if not 1 <= number <= len(pins):
        raise ConfigError(
            f"There is no pin {number}: {key} has {plural(len(pins), 'pin')}.",
            "Leave out --remove to list them.",
            code="usage",
        )
    if number > 1 or not rules.pinned.strip():
        return {"pins": tuple(pin for pin in rules.pins if pin != pins[number - 1])}
    if key in config.choices and config.choices[key].pinned:
        return {"pinned": None}
    raise ConfigError(f"Pin 1 is set in {config.path}.", "Remove `pinned` there.", code="usage")
