"""The states and reasons of the policy, each with its words."""

from enum import Enum

from keeper_core.base.text import duration, one_line, shorten
from keeper_core.config import Rules
from keeper_core.gateway.wire import Task
from keeper_core.policy.limits import Limits
from keeper_core.policy.tokens import Count

_TITLE_CHARS = 60


class State(str, Enum):
    """The state that a session is shown in. To scripts, each is its own words."""

    IDLE = "idle"
    RUNNING = "running"
    DUE = "due"
    HELD = "held"
    SNOOZED = "snoozed"
    NOTE_ONLY = "note only"
    STARTS_TOO_HIGH = "starts too high"
    AWAITS_IDLE = "waiting for idle"
    AWAITS_CACHE = "waiting for cold cache"
    AWAITS_TURN = "waiting for turn"
    AWAITS_SUBAGENT = "waiting for subagent"
    AWAITS_TASK = "waiting for task"
    UNFINISHED = "unfinished"
    IN_PROGRESS = "in progress"
    UNREADABLE = "unreadable"
    FAILING = "failing"
    STUCK = "stuck"
    KEPT_CONTEXT = "kept its context"
    UNSUPPORTED = "unsupported"

    __str__ = str.__str__


class Size(Enum):
    UNKNOWN = "its size is unknown"
    SUSPECT = "{count.tokens:,} tokens would fill the window, and its transcript does not confirm that"
    SMALL = "{count} tokens are below the checkpoint threshold of {limits.checkpoint:,}"
    CHECKPOINT = "{count} tokens reach the checkpoint threshold of {limits.checkpoint:,}"
    OLD = "{count} tokens and older than {rules.max_age_days:g} days"
    ROLLOVER = "{count} tokens reach the rollover threshold of {limits.rollover:,}"
    EMERGENCY = "{count} tokens are well past the rollover threshold of {limits.rollover:,}"
    OVERFLOW = "it has outgrown what its provider accepts, so its turns fail"


class Obstacle(Enum):
    """Why a session does not get what its size calls for, and the state that this puts it in."""

    HELD = "left alone since an undo", State.HELD
    UNMANAGED = "not managed", None
    SNOOZED = "snoozed", State.SNOOZED
    UNREAD = "its transcript has not been read yet", None
    EMPTY = "it holds no messages", None
    NOTE_ONLY = "it holds nothing but its note", State.NOTE_ONLY
    STARTS_TOO_HIGH = "it started above the threshold, so a rollover would not help", State.STARTS_TOO_HIGH
    KEPT_CONTEXT = "its last rollover did not make it smaller, so no other follows", State.KEPT_CONTEXT
    UNSUPPORTED = "an ACP agent holds its context, which the keeper cannot clear", State.UNSUPPORTED
    TOO_FRESH = "it has hardly grown since its last rollover, so another might not help", State.STUCK
    CHECKPOINT_CURRENT = "its checkpoint is up to date", None
    CHECKPOINT_RECENT = "its checkpoint is recent", None
    TURN = "waiting for the turn to end", State.AWAITS_TURN
    SUBAGENT = "waiting for the subagent to end", State.AWAITS_SUBAGENT
    TASK = "waiting for the task to end", State.AWAITS_TASK
    NOT_IDLE = "waiting until it has been idle for {idle}", State.AWAITS_IDLE
    CACHE_WARM = "waiting for its cache to expire", State.AWAITS_CACHE

    def __init__(self, words: str, state: State | None) -> None:
        self.words, self.state = words, state


def explain(size: Size, obstacle: Obstacle | None, count: Count, rules: Rules, limits: Limits) -> str:
    words = size.value
    if limits.is_tuned:
        words += (
            " ({limits.why})"
            if size in (Size.ROLLOVER, Size.EMERGENCY)
            else " (rollover at {limits.rollover:,}, {limits.why})"
        )
    words += f"; {obstacle.words}" if obstacle else ""
    return words.format(count=count, rules=rules, limits=limits, idle=duration(rules.min_idle_seconds))


def describe_task(task: Task, now: float) -> str:
    """Name a task with its age. Its title is masked, as it may be a command with a secret in it."""
    from keeper_core.base.secret_masks import mask  # its patterns are slow to compile, and tasks are rare

    title = one_line(mask(task.title[:1000])[0]) or task.kind
    return f'"{shorten(title, _TITLE_CHARS)}"{describe_age(task.began, now)}'


def describe_age(began: float, now: float) -> str:
    return f" for {duration(now - began)}" if began else ""
