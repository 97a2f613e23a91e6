"""The result of one check."""

from dataclasses import dataclass, field, replace
from typing import Literal

from keeper_core.base.errors import KeeperError
from keeper_core.setup.changes import Change, TakingBack
from keeper_core.setup.fixes import LocalFix
from keeper_core.state.names import Names

Status = Literal["ok", "warning", "failed", "skipped"]


@dataclass(frozen=True)
class Finding:
    """A failure stops rollovers or exposes a secret; a warning does neither. Both come with a fix."""

    check: str
    status: Status
    detail: str
    fix: str = ""
    keys: tuple[str, ...] = ()  # the sessions that it is about
    exit_status: int = KeeperError.exit_status  # of a failure
    names: tuple[str, ...] = ()  # of those sessions
    gateway: str = ""  # where the config lists several
    mend: Change | TakingBack | LocalFix | None = field(
        default=None, compare=False
    )  # what `doctor --fix` offers

    def named(self, names: Names) -> "Finding":
        return replace(self, names=tuple(map(names.of, self.keys)))

    @classmethod
    def from_error(cls, check: str, error: KeeperError, fix: str, keys: tuple[str, ...] = ()) -> "Finding":
        """Turn an error into a failure. `fix` stands in where the error has no advice of its own."""
        return cls(check, "failed", error.cause, error.fix or fix, keys, error.exit_status)
