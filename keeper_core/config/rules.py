"""What the config says about one session, once every layer is applied."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from keeper_core.config.schema import CutoverChoice, Table

DEFAULT_LIMIT = 272_000
DEFAULT_NOTE_TOKENS = 8_000
DEFAULT_CHECKPOINT, DEFAULT_ROLLOVER, DEFAULT_EMERGENCY = 190_000, 235_000, 255_000


@dataclass(frozen=True)
class Rules:
    """A token threshold that is None scales with the model's limit, or with `rollover_tokens`."""

    managed: bool = False
    checkpoint_tokens: int | None = None
    rollover_tokens: int | None = None
    emergency_tokens: int | None = None
    max_age_days: float = 45
    min_idle_seconds: float = 120
    economy: bool = False
    label: str = ""
    project: str = ""
    query: str = ""
    pinned: str = ""
    cutover: CutoverChoice = "auto"
    announce: bool = False
    drop_model_override: bool = False
    accept_incomplete_archive: bool = False
    flush_prompt: str = ""
    brief: bool = False
    snoozed_until: float = 0
    held: bool = False
    pins: Sequence[str] = ()
    is_declined: bool = False  # the user has written managed = false, so nothing suggests otherwise
    declines_economy: bool = False  # the same for economy = false
    glob_pins: Sequence[str] = ()  # pinned for every session that a glob matches

    @property
    def all_pins(self) -> list[str]:
        return [pin for pin in dict.fromkeys((self.pinned, *self.pins, *self.glob_pins)) if pin.strip()]

    @classmethod
    def layered(cls, layers: Iterable[Table], *, listed: bool) -> "Rules":
        """Later layers win, key by key."""
        values: dict[str, Any] = {}
        for layer in layers:
            values |= msgspec.to_builtins(layer)
        values["is_declined"] = values.get("managed") is False
        values["declines_economy"] = values.get("economy") is False
        values.setdefault("managed", listed)
        return cls(**values)

    def disorder(self) -> str | None:
        """Names the thresholds that contradict each other, if any do."""
        rollover = self.rollover_tokens or DEFAULT_ROLLOVER
        named = f"rollover_tokens ({rollover:,}{'' if self.rollover_tokens else ' by default'})"
        if self.checkpoint_tokens and self.checkpoint_tokens > rollover:
            return f"checkpoint_tokens ({self.checkpoint_tokens:,}) is above {named}"
        if self.emergency_tokens and self.emergency_tokens < (self.checkpoint_tokens or 0):
            return f"emergency_tokens ({self.emergency_tokens:,}) is below checkpoint_tokens"
        if self.emergency_tokens and self.emergency_tokens < (self.rollover_tokens or 0):
            return f"emergency_tokens ({self.emergency_tokens:,}) is below {named}"
        return None
