"""How large a session's context is, and how far that figure can be trusted."""

from dataclasses import dataclass
from typing import Literal

from keeper_core.gateway.activity import Activity
from keeper_core.gateway.sessions import Session
from keeper_core.transcript.token_estimate import CHARS_PER_TOKEN

Trust = Literal["fresh", "confirmed", "stale", "estimate", "suspect", "unknown"]


@dataclass(frozen=True)
class Count:
    tokens: int | None
    trust: Trust

    @property
    def is_in_doubt(self) -> bool:
        return self.trust in ("suspect", "unknown")

    def __str__(self) -> str:
        if self.tokens is None:
            return "unknown"
        return f"{self.tokens:,}" + ("" if self.trust in ("fresh", "confirmed") else f" ({self.trust})")


def count_tokens(session: Session, activity: Activity | None) -> Count:
    """The Gateway's count, else the newest reply's, else one from the transcript's size. Never 0."""
    activity = activity or Activity()
    count = _reported(session, activity)
    if count.tokens is None and activity.context_chars:
        return Count(max(1, activity.context_chars // CHARS_PER_TOKEN), "estimate")
    if count.tokens and session.window and count.tokens >= session.window:
        # Either the window or the count is wrong. No text takes four times its estimate.
        return Count(
            count.tokens, "confirmed" if (activity.context_chars or 0) >= count.tokens else "suspect"
        )
    return count


def _reported(session: Session, activity: Activity) -> Count:
    if session.running and activity.running and activity.reply_tokens:  # the row stands still during a turn
        return Count(activity.reply_tokens, "fresh")
    if session.tokens and session.tokens_fresh:
        if activity.birth and activity.reply_tokens is None:  # no reply backs it, so OpenClaw has guessed
            return Count(session.tokens, "estimate")
        # A heartbeat can run on a lighter context than the user's next turn will.
        lowered = activity.heartbeat_since and (activity.reply_tokens or 0) > session.tokens
        return Count(activity.reply_tokens, "stale") if lowered else Count(session.tokens, "fresh")
    stand_in = activity.reply_tokens or session.tokens
    return Count(stand_in, "stale") if stand_in else Count(None, "unknown")
