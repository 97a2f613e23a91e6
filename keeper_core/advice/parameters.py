"""Every number that a user can set. The command's flags and the Cost tab's sliders both come from here."""

from dataclasses import dataclass
from typing import Literal

from keeper_core.base.text import parse_number

Quantity = Literal["turns", "tokens", "percent", "rate", "multiplier"]
_HIGHEST: dict[Quantity, int] = {
    "turns": 100_000,
    "tokens": 100_000_000,
    "percent": 100,
    "rate": 1_000_000_000,
    "multiplier": 1_000,
}
_SIGNS: dict[Quantity, str] = {"percent": "%", "multiplier": "x"}


@dataclass(frozen=True)
class Parameter:
    """One input of the estimate. `zero` is the word for 0, where that turns something off."""

    name: str
    label: str
    kind: Quantity
    meaning: str
    lowest: int = 0
    zero: str = ""

    @property
    def flag(self) -> str:
        return "--" + self.name.replace("_", "-")

    def parse(self, typed: str) -> float:
        """Reads all that `show` writes. The ValueError says what is allowed."""
        text = typed.strip().lower()
        number = 0 if self.zero and text == self.zero else parse_number(text.strip(_SIGNS.get(self.kind, "")))
        whole, highest = self.kind in ("turns", "tokens"), _HIGHEST[self.kind]
        if not self.lowest <= number <= highest or (whole and number != int(number)):
            allowed = f"a {'whole ' if whole else ''}number from {self.lowest:,} to {highest:,}"
            raise ValueError(f"{typed.strip()[:40]!r} is not {allowed}.")
        return int(number) if whole else abs(number)  # no "-0"

    def show(self, value: float) -> str:
        if self.zero and not value:
            return self.zero
        return f"{value:,.6f}".rstrip("0").rstrip(".") + _SIGNS.get(self.kind, "")


WORKLOAD = (
    Parameter("turns", "Turns", "turns", "model calls, one for each tool call too", 1),
    Parameter("initial_prompt_tokens", "First prompt", "tokens", "size of the first prompt", 1),
    Parameter("growth_per_turn", "Growth a turn", "tokens", "tokens that each turn adds to the prompt"),
    Parameter("output_per_turn", "Output a turn", "tokens", "tokens in each reply"),
    Parameter(
        "rollover_total_tokens", "Roll over at", "tokens", "prompt plus output that sets off a rollover", 1
    ),
    Parameter(
        "post_rollover_prompt_tokens", "Restart at", "tokens", "size of the prompt after a rollover", 1
    ),
    Parameter("cache_hit_percent", "Cache hits", "percent", "share of the last prompt that is still cached"),
    Parameter(
        "handover_output_tokens",
        "Handover reply",
        "tokens",
        "count the handover's own model call, with a reply this long",
        zero="off",
    ),
    Parameter(
        "compaction_tokens",
        "Compaction at",
        "tokens",
        "size at which OpenClaw compacts: the window less its reserve",
        zero="off",
    ),
)
PRICES = (
    Parameter("input_rate", "Input", "rate", "price of a million uncached input tokens"),
    Parameter("cached_input_rate", "Cached input", "rate", "price of a million tokens read from the cache"),
    Parameter("output_rate", "Output", "rate", "price of a million output tokens"),
    Parameter(
        "cache_write_rate",
        "Cache write",
        "rate",
        "price of a million tokens put in the cache, where that is above input",
        zero="off",
    ),
    Parameter(
        "long_context_threshold", "Tier above", "tokens", "a larger prompt is repriced whole", zero="none"
    ),
    Parameter(
        "long_input_multiplier", "Tier input", "multiplier", "factor on all input prices above the tier"
    ),
    Parameter(
        "long_output_multiplier", "Tier output", "multiplier", "factor on the output price above the tier"
    ),
)
PARAMETERS = {parameter.name: parameter for parameter in (*WORKLOAD, *PRICES)}
# A replay takes these from the model calls themselves.
SMOOTH_ONLY = {each.name for each in WORKLOAD} - {
    "rollover_total_tokens",
    "post_rollover_prompt_tokens",
    "compaction_tokens",
}
