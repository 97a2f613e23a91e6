"""Setting a Gateway's daily or monthly budget without editing the config."""

import re
from typing import Literal

from msgspec.structs import replace

from keeper_core.base.errors import ConfigError
from keeper_core.base.text import parse_number
from keeper_core.config import Config
from keeper_core.config.schema import BudgetOverride
from keeper_core.prices.charges import RECORDED_UNIT
from keeper_core.prices.rates import TOKENS

Period = Literal["daily", "monthly"]

_AMOUNT = re.compile(r"(?P<sign>\$?) ?(?P<number>[\d.,]+ ?[km]?\b) ?(?P<unit>.*)")
_DOTTED_THOUSANDS = re.compile(r"[1-9]\d{0,2}\.\d{3}")  # which may mean thousands, or thousandths
_DOLLARS = ("$", "usd", "dollar", "dollars")
_LARGEST = 1e13


def set_budget(config: Config, period: Period, typed: str) -> Config:
    """Save a limit such as `5`, `$5`, `2M tokens` or `off`, and return the config that has it."""
    amount, unit = _read_amount(config, typed)
    return config.changed(lambda saved: _with_limit(saved, period, amount, unit or saved.budget.unit))


def _with_limit(config: Config, period: Period, amount: float, unit: str) -> Config:
    own = config.file.budget
    chosen = config.chosen_budget or BudgetOverride(own.unit)
    other = chosen.monthly if period == "daily" else chosen.daily
    if unit.lower() != chosen.unit.lower() and (own.has_limit or other):
        raise ConfigError(f"Your other limits are in {chosen.unit}.", "Use that unit.", code="usage")
    is_as_in_config = amount == (getattr(own, period) or 0)
    return config.supposing_budget(
        replace(chosen, unit=unit, **{period: None if is_as_in_config else amount})
    )


def _read_amount(config: Config, typed: str) -> tuple[float, str]:
    """Read an amount, which is 0 for `off`, and its unit if one is named."""
    typed = " ".join(typed.lower().split())
    if typed in ("off", "0"):
        return 0, ""
    units = {"": "", TOKENS: TOKENS, **dict.fromkeys(_DOLLARS, RECORDED_UNIT)}
    units |= {table.unit.lower(): table.unit for table in config.file.prices.values()}
    mistake = ConfigError("That is no budget.", "Write it like 5, $12.50 or 2M tokens; or off.", code="usage")
    found = _AMOUNT.fullmatch(typed)
    if not found or _DOTTED_THOUSANDS.fullmatch(found["number"].strip()):
        raise mistake
    try:
        amount, unit = parse_number(found["number"]), units[found["sign"] + found["unit"]]
    except (ValueError, KeyError):
        raise mistake from None
    if not 0 < amount <= _LARGEST:
        raise mistake
    return amount, unit
