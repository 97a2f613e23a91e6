"""How an operation ended."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from keeper_core.base.errors import BusyError, KeeperError
from keeper_core.policy.assessment import Assessment
from keeper_core.policy.decision import Action
from keeper_core.state.archive import Archive

if TYPE_CHECKING:  # a pass with nothing to do should not load these
    from keeper_core.note import Note
    from keeper_core.rollover.checks import Check


@dataclass(frozen=True)
class Outcome:
    """How an operation ended. `error` is set when the action is "stopped" or "deferred"."""

    key: str
    action: Action | Literal["undo", "resume"]
    reason: str
    archive: Archive | None = None
    note: "Note | None" = None
    cutover: str | None = None
    warnings: tuple[str, ...] = ()
    checks: "tuple[Check, ...]" = ()
    error: KeeperError | None = None
    can_be_undone: bool = False

    @classmethod
    def of_error(cls, key: str, error: KeeperError) -> "Outcome":
        return cls(key, "deferred" if isinstance(error, BusyError) else "stopped", str(error), error=error)


@dataclass(frozen=True)
class Result:
    """What a pass or an action did with one session.

    `before` is the session as it was before acting; None if it does not exist or could not be read.
    """

    before: Assessment | None
    outcome: Outcome
    listed: bool = False  # whether the config manages a session that has no `before`

    @property
    def name(self) -> str:
        """The session's name. One that could not be read goes by its key."""
        return self.before.title if self.before else self.outcome.key
