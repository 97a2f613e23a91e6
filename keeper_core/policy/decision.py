"""What a session should get now, and why. Pure: the time is a parameter."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from keeper_core.config import Rules
from keeper_core.gateway.activity import Activity, GenerationStart
from keeper_core.gateway.sessions import Session
from keeper_core.policy.facts import Facts
from keeper_core.policy.limits import Limits
from keeper_core.policy.reasons import Obstacle, Size, State, describe_age, describe_task, explain
from keeper_core.policy.tokens import Count
from keeper_core.transcript.speech import Cause, Ending

Action = Literal["none", "checkpoint", "rollover", "compact", "deferred", "stopped"]
Level = Literal["ok", "checkpoint", "rollover", "emergency"]

CHECKPOINT_INTERVAL = 15 * 60
_DAY = 86_400
_AGE_SECONDS = 60  # after which a reason that gives an age is worded anew
_LARGE_BYTES = 16 * 2**20  # of a transcript, all of which each compaction archives and reads
_GROWN = 1.25  # of its size at the start
_LEVELS: dict[Size, Level] = {
    Size.CHECKPOINT: "checkpoint",
    Size.ROLLOVER: "rollover",
    Size.OLD: "rollover",
    Size.EMERGENCY: "emergency",
    Size.OVERFLOW: "emergency",
}


@dataclass(frozen=True)
class Decision:
    action: Action
    level: Level
    state: State
    reason: str  # for people only
    changes_at: float | None = None  # when time alone will change it
    obstacle: Obstacle | None = None
    blocked_since: float = 0  # when the turn, subagent or task began that it waits for


def decide(facts: Facts, count: Count, limits: Limits, now: float, *, kept_context: bool = False) -> Decision:
    """Choose the session's action. Nothing is done before its transcript has been read."""
    session, activity, rules, last_archive = facts.session, facts.activity, facts.rules, facts.last_archive
    size, too_old_at = _size(activity, count, rules, limits, now)
    failing = is_failing(session, activity)
    size = Size.OVERFLOW if failing and session.has_overflowed else size
    level, work = _LEVELS.get(size, "ok"), _work(session, activity, now)
    due = level in ("rollover", "emergency")
    at_rest = None
    if size is Size.OVERFLOW:
        at_rest = State.STUCK
    elif failing:
        at_rest = State.FAILING
    usual = State.RUNNING if work else at_rest or (State.DUE if due else State.IDLE)

    def decided(
        action: Action, obstacle: Obstacle | None = None, until: float | None = too_old_at
    ) -> Decision:
        state = obstacle.state if obstacle and (due or action != "deferred") else None
        reason = explain(size, obstacle, count, rules, limits)
        if usual is State.FAILING:
            reason = (
                f"its last turn failed{' for lack of quota' if session.is_out_of_quota else ''}; {reason}"
            )
        return Decision(action, level, state or usual, reason, until, obstacle)

    if facts.error:
        return Decision("stopped", level, State.UNREADABLE, str(facts.error))
    if facts.unfinished and facts.step:
        return Decision("rollover", level, State.IN_PROGRESS, f"a keeper is at step {facts.step.place}")
    if facts.unfinished:
        return Decision("rollover", level, State.UNFINISHED, "an earlier rollover is unfinished")
    if rules.held:
        return decided("none", Obstacle.HELD)
    if not rules.managed:
        return decided("none", Obstacle.UNMANAGED)
    if rules.snoozed_until > now:
        return decided("none", Obstacle.SNOOZED, rules.snoozed_until)
    if facts.setup.is_acp(session):
        return decided("none", Obstacle.UNSUPPORTED)
    if kept_context:
        return decided("none", Obstacle.KEPT_CONTEXT)
    if not (due or failing) and (compaction := _compaction(facts, count, level, work, now)):
        return compaction
    if level == "ok":
        return decided("none")
    if activity is None or activity.birth is None:
        return decided("none", Obstacle.EMPTY if activity else Obstacle.UNREAD)
    if activity.birth.marker and activity.moved_at is None:
        return decided("none", Obstacle.NOTE_ONLY)
    if (activity.birth.tokens or 0) >= limits.rollover:
        return decided("none", Obstacle.STARTS_TOO_HIGH)
    if size is Size.OVERFLOW and not _has_grown(activity.birth, count):
        return decided("none", Obstacle.TOO_FRESH)
    if not due and last_archive and last_archive.session_id == session.session_id:
        if last_archive.outline.newest_at >= (activity.moved_at or activity.birth.at):
            return decided("none", Obstacle.CHECKPOINT_CURRENT)
        next_checkpoint = last_archive.created_at + CHECKPOINT_INTERVAL
        if now < next_checkpoint:
            return decided("none", Obstacle.CHECKPOINT_RECENT, next_checkpoint)
    if work:
        waiting = decided("deferred", work.obstacle, now + _AGE_SECONDS if work.began else None)
        return replace(waiting, reason=waiting.reason + work.words, blocked_since=work.began)
    if not due:
        return decided("checkpoint")
    idle_at = (activity.spoke_at or activity.birth.at) + rules.min_idle_seconds
    if level == "rollover" and rules.min_idle_seconds and now < idle_at:
        return decided("deferred", Obstacle.NOT_IDLE, idle_at)
    if size is Size.ROLLOVER and (count.tokens or 0) < limits.waits_below and now < limits.cache_expires_at:
        return decided("deferred", Obstacle.CACHE_WARM, limits.cache_expires_at)
    return decided("rollover", until=None)


def _compaction(
    facts: Facts, count: Count, level: Level, work: "_Work | None", now: float
) -> Decision | None:
    """Economy's decision for a session that it compacts. None while the session is too small for that."""
    if not (facts.reading and facts.rules.economy and count.tokens) or count.is_in_doubt:
        return None
    activity, tuning = facts.reading.activity, facts.reading.tuning
    # Without a reply since the last compaction, its size is only OpenClaw's guess.
    if not (activity.birth and activity.reply_tokens and 0 < tuning.compacts_from <= count.tokens):
        return None
    reason = f"economy: {count} tokens are past {tuning.compacts_from:,}, from where a compaction pays"
    if work:
        return Decision(
            "deferred", level, State.RUNNING, f"{reason}; {work.obstacle.words}", obstacle=work.obstacle
        )
    if now < tuning.cache_expires_at and not tuning.is_overdue:
        waiting = Obstacle.CACHE_WARM
        return Decision(
            "deferred",
            level,
            State.AWAITS_CACHE,
            f"{reason}; {waiting.words}",
            tuning.cache_expires_at,
            waiting,
        )
    # A compaction leaves the transcript to grow, so now and then the generation has to end.
    last, rules = facts.last_archive, facts.rules
    is_large = (
        last
        and last.kind == "checkpoint"
        and last.session_id == facts.session.session_id
        and last.size >= _LARGE_BYTES
    )
    if not (is_large or now >= activity.birth.at + rules.max_age_days * _DAY):
        return Decision("compact", level, State.DUE, reason)
    reason += (
        ", and its transcript has grown large"
        if is_large
        else f", and it is older than {rules.max_age_days:g} days"
    )
    if now < (idle_at := (activity.spoke_at or 0) + rules.min_idle_seconds):
        return Decision("deferred", "rollover", State.AWAITS_IDLE, reason, idle_at, Obstacle.NOT_IDLE)
    return Decision("rollover", "rollover", State.DUE, reason)


def _size(
    activity: Activity | None, count: Count, rules: Rules, limits: Limits, now: float
) -> tuple[Size, float | None]:
    """Classify the session's size, and return the time at which its age will make it due."""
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


def is_failing(session: Session, activity: Activity | None) -> bool:
    """Whether its last turn failed. A row may keep a failure past a /new, so the transcript has the last word."""
    row_failed = session.failed_ending is Ending.FAILED
    if session.running or activity is None:
        return row_failed and not session.running
    if activity.ends_hidden and activity.failed in (None, Cause.HEARTBEAT):
        return row_failed  # only the row says how a hidden heartbeat went
    return activity.failed is not None or (row_failed and activity.last_turn.is_under_way)


def _has_grown(birth: GenerationStart, count: Count) -> bool:
    return not birth.marker or bool(birth.tokens and (count.tokens or 0) >= birth.tokens * _GROWN)


class _Work(NamedTuple):
    obstacle: Obstacle
    began: float = 0
    words: str = ""


def _work(session: Session, activity: Activity | None, now: float) -> _Work | None:
    if session.running:
        age = describe_age(session.started_at, now)
        return _Work(Obstacle.TURN, session.started_at, age and f" (it has run{age})")
    tasks = [task for task in (activity.tasks if activity else ()) if not task.is_process]
    if task := min(tasks, key=lambda task: (task.kind != "subagent", task.began), default=None):
        is_subagent = session.subagent_running or task.kind == "subagent"
        words = f" ({describe_task(task, now)})"
        return _Work(Obstacle.SUBAGENT if is_subagent else Obstacle.TASK, task.began, words)
    return _Work(Obstacle.SUBAGENT) if session.subagent_running else None
