"""Which sessions have just grown past a threshold."""

from collections.abc import Mapping
from typing import get_args

from keeper_core.keeper import Assessment
from keeper_core.policy.decision import Level
from keeper_tui.widgets.spans import sentence

_LEVELS = get_args(Level)
_MOST_AT_ONCE = 3


class Crossings:
    def __init__(self) -> None:
        self._levels: dict[str, int] = {}

    def among(self, changed: set[str], sessions: Mapping[str, Assessment]) -> list[tuple[str, str]]:
        """A title and a text for each toast. What a session was when first seen is no news."""
        crossed = []
        for key in changed:
            before = self._levels.pop(key, None)
            if one := sessions.get(key):
                level = self._levels[key] = _LEVELS.index(one.decision.level)
                if before is not None and level > before:
                    crossed.append(one)
        crossed.sort(key=lambda one: one.key)
        if len(crossed) > _MOST_AT_ONCE:
            names = ", ".join(one.title for one in crossed[:_MOST_AT_ONCE])
            return [(f"{len(crossed):,} sessions crossed a threshold", f"{names} and others.")]
        return [(one.title, sentence(one.decision.reason)) for one in crossed]
