"""What a session should get now, and why. Pure: the time is a parameter."""

from dataclasses import dataclass
from typing import Literal

from keeper_core.base.text import duration
from keeper_core.config import Rules
from keeper_core.gateway.activity import Activity
from keeper_core.gateway.sessions import Session
from keeper_core.policy.limits import Limits
from keeper_core.policy.tokens import Count
from keeper_core.state.manifest import Manifest

Action = Literal["none", "checkpoint", "rollover", "deferred", "stopped"]
Level = Literal["ok", "checkpoint", "rollover", "emergency"]

CHECKPOINT_INTERVAL = 15 * 60
_DAY = 86_400


@dataclass(frozen=True)
class Decision:
    action: Action
    level: Level
    state: str  # a word or three for a table, such as "due" or "waiting for idle"
    reason: str
    changes_at: float | None = None  # when time alone will change it


def decide(
    session: Session,
    activity: Activity | None,
    count: Count,
    rules: Rules,
    limits: Limits,
    now: float,
    last_archive: Manifest | None = None,
) -> Decision:
    """`activity` is None until the transcript has been looked at, and nothing is done before that."""
    level, reason, too_old_at = _level(activity, count, rules, limits, now)
    due = level in ("rollover", "emergency")
    work = _work(session, activity)
    state = "running" if work else "due" if due else "idle"

    def leave(why: str = "", state: str = state, until: float | None = too_old_at) -> Decision:
        return Decision("none", level, state, f"{reason}; {why}" if why else reason, until)

    if rules.held:
        return leave("left alone since an undo", "held")
    if not rules.managed:
        return leave("not managed")
    if rules.snoozed_until > now:
        return leave("snoozed", "snoozed", rules.snoozed_until)
    if level == "ok":
        return leave()
    if activity is None or activity.birth is None:
        return leave("its transcript has not been read yet" if activity is None else "it holds no messages")
    if activity.birth.marker and activity.spoke_at is None:
        return leave("it holds nothing but its note", "note only")
    if (activity.birth.tokens or 0) >= limits.rollover:
        return leave("it started above the threshold, so a rollover would not help", "starts too high")

    spoke_at = activity.spoke_at or activity.birth.at
    if not due and last_archive and last_archive.session_id == session.session_id:
        if last_archive.outline.newest_at >= spoke_at:
            return leave("its checkpoint is up to date")
        if now < (next_checkpoint := last_archive.created_at + CHECKPOINT_INTERVAL):
            return leave("its checkpoint is recent", until=next_checkpoint)
    if work:
        return Decision(
            "deferred",
            level,
            f"waiting for {work}" if due else state,
            f"{reason}; waiting for the {work} to end",
        )
    if not due:
        return Decision("checkpoint", level, state, reason, too_old_at)
    if (
        level == "rollover"
        and rules.min_idle_seconds
        and now < (idle_at := spoke_at + rules.min_idle_seconds)
    ):
        waiting = f"waiting until it has been idle for {duration(rules.min_idle_seconds)}"
        return Decision("deferred", level, "waiting for idle", f"{reason}; {waiting}", idle_at)
    return Decision("rollover", level, state, reason)


def _level(
    activity: Activity | None, count: Count, rules: Rules, limits: Limits, now: float
) -> tuple[Level, str, float | None]:
    """The level, the reason for it, and when age will raise it."""
    if count.tokens is None:
        return "ok", "its size is unknown", None
    if count.trust == "suspect":
        return (
            "ok",
            f"{count.tokens:,} tokens would fill the window, and its transcript does not confirm that",
            None,
        )
    if count.tokens >= limits.emergency:
        return "emergency", f"{count} tokens reach the emergency level of {limits.emergency:,}", None
    if count.tokens >= limits.rollover:
        return "rollover", f"{count} tokens reach the rollover threshold of {limits.rollover:,}", None
    too_old_at = None
    if activity and activity.birth and count.tokens > limits.checkpoint / 2:
        too_old_at = activity.birth.at + rules.max_age_days * _DAY
        if now >= too_old_at:
            return "rollover", f"{count} tokens and older than {rules.max_age_days:g} days", None
    if count.tokens >= limits.checkpoint:
        return (
            "checkpoint",
            f"{count} tokens reach the checkpoint threshold of {limits.checkpoint:,}",
            too_old_at,
        )
    return "ok", f"{count} tokens are below the checkpoint threshold of {limits.checkpoint:,}", too_old_at


def _work(session: Session, activity: Activity | None) -> str | None:
    tasks = activity.tasks if activity else ()
    if session.running:
        return "turn"
    if session.subagent_running or any(task.kind == "subagent" for task in tasks):
        return "subagent"
    return "task" if tasks else None
