"""Choices for one session, such as managing or snoozing it, and what they would do."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from keeper_core.base.errors import ConfigError, GatewayError, NoSessionError
from keeper_core.base.text import parse_duration
from keeper_core.config import Config
from keeper_core.config.keys import is_glob, is_whole_key
from keeper_core.keeper import Keeper, answering
from keeper_core.policy.assessment import Assessment, assess
from keeper_core.policy.warnings import tiny_threshold

_PATIENCE_SECONDS = 5
_LONGEST_SNOOZE_DAYS = 365
NOW_DUE = "That makes the session due: a running keeper rolls it over now, or as soon as it is idle."


@dataclass(frozen=True)
class Effect:
    starts_rollover: bool = False  # at once, or as soon as the session is idle
    warnings: tuple[str, ...] = ()


def snooze_seconds(typed: str) -> float:
    """Read how long a snooze is to last. 0 ends one."""
    seconds = 0 if typed.strip().lower() in ("off", "0") else parse_duration(typed)
    if seconds is None or seconds > _LONGEST_SNOOZE_DAYS * 86_400:
        fix = f"Write it like 30m, 4h, 1d or 2w, up to {_LONGEST_SNOOZE_DAYS}d; or off."
        raise ConfigError("That is no duration for a snooze.", fix, code="usage")
    return seconds


def effect_on(keeper: Keeper, before: Assessment, **choices: Any) -> Effect:
    """Foresee choices for a session that has been assessed. Raises ConfigError if they would be refused."""
    rules = keeper.config.supposing(before.key, **choices).rules_for(before.key)
    return _effect(before, assess(replace(before.facts, rules=rules), keeper.clock()))


async def foresee(config: Config, key: str, **choices: Any) -> Effect:
    """Foresee choices for any session, as far as its Gateway answers. Raises ConfigError as `effect_on` does."""
    if not key or is_glob(key):
        raise ConfigError("Name one session.", "A glob belongs under [sessions] in the config.", code="usage")
    config.supposing(key, **choices)
    tiny = tuple(filter(None, [tiny_threshold(choices.get("rollover_tokens"))]))
    try:
        async with answering(config, seconds=_PATIENCE_SECONDS) as keeper:
            await keeper.connect()
            with suppress(NoSessionError):  # the keeper remembers it, and it may come back
                before = await keeper.examine(key)
                keeper.reconfigure(keeper.config.supposing(key, **choices))
                effect = _effect(before, await keeper.examine(key, before.facts.reading))
                return replace(effect, warnings=tuple(dict.fromkeys([*tiny, *effect.warnings])))
    except GatewayError as error:
        if not (is_whole_key(key) or key in (*config.choices, *config.file.sessions)):
            raise
        return Effect(warnings=(f"The session was not looked up. {error.cause}", *tiny))
    return Effect(warnings=tiny)


def _effect(before: Assessment, after: Assessment) -> Effect:
    return Effect(after.is_about_to_roll_over and not before.is_about_to_roll_over, after.warnings)
