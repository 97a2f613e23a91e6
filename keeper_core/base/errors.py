"""Every failure that a user can meet. It names the cause and the fix, and holds no secret."""

import logging
import traceback
from pathlib import Path


class KeeperError(Exception):
    """A step failed. `code` is stable for scripts; `exit_status` is what the command line returns."""

    code = "failed"
    exit_status = 1

    def __init__(self, message: str, fix: str = "", *, code: str | None = None) -> None:
        super().__init__(f"{message} {fix}" if fix else message)
        self.cause, self.fix, self.code = message, fix, code or self.code

    @staticmethod
    def from_disk(error: OSError) -> "KeeperError":
        place = error.filename or "the state folder"
        return KeeperError(
            f"Cannot use {place}: {error.strerror}.", "Check free space and permissions.", code="disk"
        )

    @staticmethod
    def of(error: Exception) -> "KeeperError":
        """Word any error for the user. Of an unexpected one, only its place is told: its text may be private."""
        if isinstance(error, KeeperError):
            return error
        if isinstance(error, OSError):
            return KeeperError.from_disk(error)
        logging.getLogger(__name__).info("unexpected error", exc_info=error)
        frames = traceback.extract_tb(error.__traceback__)
        place = f" at {Path(frames[-1].filename).name}:{frames[-1].lineno}" if frames else ""
        cause = f"An unexpected {type(error).__name__} came up{place}."
        return KeeperError(cause, "Please report it; --verbose shows the way there.", code="internal")


class ConfigError(KeeperError):
    """The command line, the config or OpenClaw's config cannot be used as it is."""

    code = "config"
    exit_status = 2


class GatewayError(KeeperError):
    """The Gateway is unreachable or refuses."""

    code = "gateway"
    exit_status = 3


class UnreachableError(GatewayError):
    """No answer came. If a request was under way, it may or may not have been carried out."""

    code = "unreachable"


class AccessError(GatewayError):
    """The token, the pairing or a scope is at fault, so trying again is pointless until the user acts."""

    code = "access"


class RefusedError(GatewayError):
    """The Gateway answered a request with an error."""

    code = "refused"

    def __init__(self, method: str, reason: str, *, retry_after: float | None = None) -> None:
        super().__init__(f"The Gateway refused {method}: {reason}")
        self.reason = reason
        self.retry_after = retry_after


class NoSessionError(KeeperError):
    """The Gateway has no session of that name."""

    code = "no_session"

    def __init__(self, name: str, *, meant: str = "") -> None:
        fix = f"Did you mean {meant}?" if meant else "List the sessions with: keeper-tui status"
        super().__init__(f"The Gateway has no session {name!r}.", fix)


class ReplyError(GatewayError):
    """The Gateway's answer lacks a field that the keeper relies on, or has one of another type."""

    code = "reply"

    def __init__(self, method: str, fault: str) -> None:
        fix = "Check with `keeper-tui doctor` that the keeper supports this OpenClaw, and upgrade it if not."
        super().__init__(f"The Gateway's {method} is not as expected: {fault}.", fix)


class BusyError(KeeperError):
    """Not now: the session is working, or another keeper has it. Nothing was changed."""

    code = "deferred"
    exit_status = 4
