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


Operation = Literal["rollover", "compaction", "checkpoint", "undo", "resume"]
STEPS: dict[Operation, tuple[Step, ...]] = {
    "rollover": tuple(Step),
    "compaction": tuple(Step)[:7],
    "checkpoint": tuple(Step)[:4],
    "undo": (Step.LOCK, Step.CHECK, Step.ARCHIVE, Step.RECHECK, Step.CUT_OVER, Step.VERIFY),
    "resume": (Step.LOCK, Step.CHECK, Step.COMPOSE, Step.VERIFY, Step.HAND_OVER),
}
_CUTS: dict[Operation, str] = {"undo": "switch back", "compaction": "compact"}


def name_of(step: Step, operation: Operation) -> str:
    return _CUTS.get(operation, step.value) if step is Step.CUT_OVER else step.value


@dataclass(frozen=True)
class Progress:
    key: str
    step: Step
    state: StepState
    detail: str = ""
    operation: Operation = "rollover"

    @property
    def place(self) -> str:
        """The step with its number, such as `3/9 archive`. Each operation counts its own steps."""
        steps = STEPS[self.operation]
        return f"{steps.index(self.step) + 1}/{len(steps)} {name_of(self.step, self.operation)}"


OnProgress = Callable[[Progress], None]
