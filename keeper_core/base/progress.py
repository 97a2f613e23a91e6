"""The steps of a rollover, as views show them and the journal keeps them."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from typing import Literal

StepState = Literal["running", "done", "deferred", "failed"]


class Step(Enum):
    LOCK = "lock"
    CHECK = "check"
    ARCHIVE = "archive"
    COMPOSE = "compose"
    RECHECK = "recheck"
    CUT_OVER = "cut over"
    VERIFY = "verify"
    RESTORE = "restore"
    HAND_OVER = "hand over"

    @property
    def number(self) -> int:
        return list(Step).index(self) + 1


@dataclass(frozen=True)
class Progress:
    key: str
    step: Step
    state: StepState
    detail: str = ""


OnProgress = Callable[[Progress], None]
