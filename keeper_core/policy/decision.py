"""What a session should get now, and why. Pure: the time is a parameter."""

from dataclasses import dataclass
from typing import Literal

from keeper_core.config import Rules
from keeper_core.gateway.activity import Activity
from keeper_core.gateway.sessions import Session
from keeper_core.policy.limits import Limits
from keeper_core.policy.tokens import Count
from keeper_core.policy.wording import Obstacle, Size, State, explain
from keeper_core.state.manifest import Manifest

Action = Literal["none", "checkpoint", "rollover", "deferred", "stopped"]
Level = Literal["ok", "checkpoint", "rollover", "emergency"]

CHECKPOINT_INTERVAL = 15 * 60
_DAY = 86_400
_LEVELS: dict[Size, Level] = {
    Size.CHECKPOINT: "checkpoint",
    Size.ROLLOVER: "rollover",
    Size.OLD: "rollover",
    Size.EMERGENCY: "emergency",
}


@dataclass(frozen=True)
class Decision:
    action: Action
    level: Level
    state: State
    reason: str  # for people only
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
    size, too_old_at = _size(activity, count, rules, limits, now)
    level, work = _LEVELS.get(size, "ok"), _work(session, activity)
    due = level in ("rollover", "emergency")
    usual = State.RUNNING if work else State.DUE if due else State.IDLE

    def decided(
        action: Action, obstacle: Obstacle | None = None, until: float | None = too_old_at
    ) -> Decision:
        state = obstacle.state if obstacle and (due or action != "deferred") else None
        return Decision(action, level, state or usual, explain(size, obstacle, count, rules, limits), until)

    if rules.held:
        return decided("none", Obstacle.HELD)
    if not rules.managed:
        return decided("none", Obstacle.UNMANAGED)
    if rules.snoozed_until > now:
        return decided("none", Obstacle.SNOOZED, rules.snoozed_until)
    if level == "ok":
        return decided("none")
    if activity is None or activity.birth is None:
        return decided("none", Obstacle.EMPTY if activity else Obstacle.UNREAD)
    if activity.birth.marker and activity.moved_at is None:
        return decided("none", Obstacle.NOTE_ONLY)
    if (activity.birth.tokens or 0) >= limits.rollover:
        return decided("none", Obstacle.STARTS_TOO_HIGH)
    if not due and last_archive and last_archive.session_id == session.session_id:
        if last_archive.outline.newest_at >= (activity.moved_at or activity.birth.at):
            return decided("none", Obstacle.CHECKPOINT_CURRENT)
        if now < (next_checkpoint := last_archive.created_at + CHECKPOINT_INTERVAL):
            return decided("none", Obstacle.CHECKPOINT_RECENT, next_checkpoint)
    if work:
        return decided("deferred", work, None)
    if not due:
        return decided("checkpoint")
    idle_at = (activity.spoke_at or activity.birth.at) + rules.min_idle_seconds
    if level == "rollover" and rules.min_idle_seconds and now < idle_at:
        return decided("deferred", Obstacle.NOT_IDLE, idle_at)
    if size is Size.ROLLOVER and (count.tokens or 0) < limits.patient_below and now < limits.cache_expires_at:
        return decided("deferred", Obstacle.CACHE_WARM, limits.cache_expires_at)
    return decided("rollover", until=None)


def _size(
    activity: Activity | None, count: Count, rules: Rules, limits: Limits, now: float
) -> tuple[Size, float | None]:
    """And when age will make it due."""
    if count.tokens is None or count.trust == "suspect":
        return Size.SUSPECT if count.tokens else Size.UNKNOWN, None
    if count.tokens >= limits.rollover:
        return Size.EMERGENCY if count.tokens >= limits.emergency else Size.ROLLOVER, None
    too_old_at = None
    if activity and activity.birth and count.tokens > limits.checkpoint / 2:
        too_old_at = activity.birth.at + rules.max_age_days * _DAY
        if now >= too_old_at:
            return Size.OLD, None
    return Size.CHECKPOINT if count.tokens >= limits.checkpoint else Size.SMALL, too_old_at


def _work(session: Session, activity: Activity | None) -> Obstacle | None:
    tasks = activity.tasks if activity else ()
    if session.running:
        return Obstacle.TURN
    if session.subagent_running or any(task.kind == "subagent" for task in tasks):
        return Obstacle.SUBAGENT
    return Obstacle.TASK if tasks else None
