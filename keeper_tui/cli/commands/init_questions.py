"""What `keeper-tui init` asks in a terminal."""

import re

from keeper_core.base.errors import ConfigError
from keeper_core.base.text import one_line, printable
from keeper_core.config import normal_key
from keeper_core.config.keys import is_glob
from keeper_core.setup.survey import Survey
from keeper_tui.cli.output import tell, wrapped
from keeper_tui.cli.questions import agrees, read_answer

_ROWS_OFFERED = 20


def known_keys(names: list[str], found: Survey) -> list[str]:
    keys = list(map(found.key_of, names))
    for key in keys:
        doubt = found.doubt_about(key)
        if doubt and not is_glob(key):
            raise ConfigError(doubt, code="usage")
    return keys


def ask_for_sessions(found: Survey) -> list[str]:
    recommended, economy = found.recommended, found.economy
    rows = [row for row in found.sessions if not row.session.is_background]
    rows = sorted(rows, key=lambda row: row.key not in recommended)[: max(_ROWS_OFFERED, len(recommended))]
    tell(f"\n{'':4}{'Tokens':>9}  {'Advice':<24}Session")
    for number, row in enumerate(rows, start=1):
        if saving := economy.get(row.key):
            advice = f"economy, saves {saving.money(saving.recent or saving.amount)}"
        elif row.key in recommended:
            advice = "manage"
        else:
            advice = "is managed" if row.rules.managed else ""
        size = "unknown" if row.count.tokens is None else f"{row.count.tokens:,}"
        lead = f"{number:>3} {size:>9}  {advice:<24}"
        tell(lead + f"\n{' ' * len(lead)}".join(wrapped(row.title, len(lead))))
    if unlisted := len(found.sessions) - len(rows):
        tell(f"    and {unlisted:,} more, smaller or run in the background")
    if economy:
        tell("\nEconomy compacts or rolls a session over sooner, so its agent works from a note more often.")
    usual = f"the {len(recommended):,} advised; - for none" if recommended else "none"
    tell(
        f"\nWhich should the keeper roll over by itself?\nType numbers (1 3-5), names or globs. Enter for {usual}."
    )
    while True:
        if not (answer := read_answer()):
            raise ConfigError("No answer was given, so nothing was written.", code="usage")
        if (word := answer.strip().lower()) in ("", "y", "yes", "-", "n", "no", "none"):
            return recommended if word in ("", "y", "yes") else []
        try:
            return known_keys(read_choice(_with_keys(answer, found), [row.key for row in rows]), found)
        except ConfigError as error:
            tell(str(error))


def _with_keys(answer: str, found: Survey) -> str:
    """Put keys in place of the names that have spaces. Such a name stands between commas."""
    keys = {row.title.casefold(): row.key for row in found.sessions if " " in row.title}
    return ",".join(keys.get(one_line(part).casefold(), part) for part in answer.split(","))


def wants_profile(profile: str) -> bool:
    return agrees(f"This machine also has the OpenClaw profile {profile}. Add its Gateway?")


def read_choice(answer: str, offered: list[str]) -> list[str]:
    """The keys and globs in an answer such as `1, 3-5 agent:ops:*`."""
    names = []
    for word in re.findall(r"[^\s,]+", printable(answer)):
        if numbers := re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", word):
            first, last = int(numbers[1]), int(numbers[2] or numbers[1])
            if not 1 <= first <= last <= len(offered):
                raise ConfigError(f"{word} is not in the list. Use numbers from 1 to {len(offered)}.")
            names += offered[first - 1 : last]
        else:
            names.append(normal_key(word))
    return list(dict.fromkeys(names))


def wants_nmem() -> bool:
    return agrees(
        "\nNowledge Mem is installed. Quote its memories in the notes that this Gateway's models get?"
    )
