"""What the pipeline reports while it runs, and when it ends."""

from dataclasses import dataclass
from enum import Enum
from typing import Literal

from keeper_core.archive import Archive
from keeper_core.errors import KeeperError
from keeper_core.note import Note
from keeper_core.policy import Action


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
    state: Literal["running", "done", "deferred", "failed"]
    detail: str = ""


@dataclass(frozen=True)
class Check:
    """One of the conditions for a cutover. `finding` says what was found instead, or is empty."""

    name: str
    finding: str = ""

    @property
    def passed(self) -> bool:
        return not self.finding


@dataclass(frozen=True)
class Outcome:
    """`error` is set when the action is "stopped" or "deferred"."""

    key: str
    action: Action | Literal["undo"]
    reason: str
    archive: Archive | None = None
    note: Note | None = None
    cutover: str | None = None
    warnings: tuple[str, ...] = ()
    checks: tuple[Check, ...] = ()
    error: KeeperError | None = None
