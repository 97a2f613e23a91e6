"""What comes next for a session, in a few plain words. The table and `status` share them."""

from typing import Literal, NamedTuple

from keeper_core.base.text import duration, local_time, rough_duration
from keeper_core.policy.assessment import Assessment
from keeper_core.policy.reasons import Obstacle, State

Tone = Literal["quiet", "busy", "waiting", "alarm"]

WIDEST, WIDEST_BRIEF = 29, 19
_AWAITED = {Obstacle.TURN: "turn", Obstacle.SUBAGENT: "subagent", Obstacle.TASK: "task"}


class Forecast(NamedTuple):
    tone: Tone
    words: str
    brief: str = ""  # for a narrow table, where `words` are too long
    steady: str = ""  # for the chat and the details: with no countdown, and no shorthand


_OF_STATES = {
    State.UNFINISHED: Forecast("alarm", "rollover left unfinished", "left unfinished"),
    State.UNREADABLE: Forecast("alarm", "cannot be read"),
    State.UNSUPPORTED: Forecast("alarm", "cannot be rolled over", "cannot roll over"),
    State.KEPT_CONTEXT: Forecast("alarm", "last rollover did not help", "rollover no help"),
    State.STARTS_TOO_HIGH: Forecast("alarm", "starts above its threshold", "starts too high"),
    State.HELD: Forecast("waiting", "left alone since an undo", "held since undo"),
    State.NOTE_ONLY: Forecast("quiet", "waits for its first message", "just rolled over"),
}


def forecast(assessment: Assessment, now: float, *, is_watched: bool, key_hint: str = "") -> Forecast:
    """Say what comes next for a session. `key_hint` is the key that rolls it over, if the view has one."""
    decision, state = assessment.decision, assessment.decision.state
    if assessment.step:
        operation, place = assessment.step.operation, assessment.step.place
        return Forecast("busy", f"{operation}: {place}", place, f"its {operation} is under way")
    if state in _OF_STATES:
        return _OF_STATES[state]
    if state is State.FAILING and assessment.session.is_out_of_quota:
        return Forecast("alarm", "failing: out of quota", "out of quota")
    if state in (State.FAILING, State.STUCK):
        if decision.action == "rollover" and is_watched:
            return Forecast("alarm", f"{state}: rolls over now", f"{state}: rolls over")
        if key_hint:
            return Forecast("alarm", f"{state}: {key_hint} rolls it over", f"{state}: press {key_hint}")
        return Forecast(
            "alarm", "stuck: too large to answer" if state is State.STUCK else "failing: its last turn failed"
        )
    if state is State.SNOOZED:
        until = assessment.rules.snoozed_until
        return Forecast(
            "quiet", f"snoozed for {duration(until - now)}", "", f"snoozed until {local_time(until)}"
        )
    if decision.level in ("rollover", "emergency"):
        return _when_due(assessment, now, is_watched=is_watched)
    if not assessment.rules.managed:
        return Forecast("quiet", "not managed")
    if assessment.count.tokens is None or assessment.count.is_in_doubt:
        return Forecast("waiting", "waits until its size is known", "size unknown")
    if 0 < assessment.compacts_from < assessment.limits.rollover:
        return _of_compaction(assessment, assessment.count.tokens, now, is_watched=is_watched)
    left = f"{-((assessment.count.tokens - assessment.limits.rollover) // 1000):,}k"
    return Forecast("quiet", f"rolls over in {left} tokens", f"{left} tokens to go")


def _when_due(assessment: Assessment, now: float, *, is_watched: bool) -> Forecast:
    decision, verb = assessment.decision, "rolls over" if is_watched else "due"
    if not assessment.rules.managed:
        return Forecast("alarm", "due, but not managed", "due, not managed")
    if awaited := decision.obstacle and _AWAITED.get(decision.obstacle):
        age = f" ({rough_duration(now - decision.blocked_since)})" if decision.blocked_since else ""
        return Forecast(
            "waiting",
            f"waits for its {awaited}{age}",
            f"{awaited} runs{age}",
            f"{verb} once its {awaited} has ended",
        )
    if decision.obstacle in (Obstacle.NOT_IDLE, Obstacle.CACHE_WARM):
        when, pause = ("idle", "pause") if decision.obstacle is Obstacle.NOT_IDLE else ("cold", "long pause")
        left = _countdown((decision.changes_at or now) - now)
        return Forecast(
            "waiting", f"{verb} when {when}, in {left}", f"{verb} in {left}", f"{verb} at the next {pause}"
        )
    if decision.action != "rollover":
        return Forecast("waiting", "due")
    return (
        Forecast("busy", "rolls over next")
        if is_watched
        else Forecast("alarm", "due, but no keeper runs", "due, no keeper")
    )


def _of_compaction(assessment: Assessment, tokens: int, now: float, *, is_watched: bool) -> Forecast:
    decision = assessment.decision
    if decision.action == "compact":
        return (
            Forecast("busy", "compacts next")
            if is_watched
            else Forecast("waiting", "no keeper runs to compact it", "to compact")
        )
    if decision.obstacle is Obstacle.CACHE_WARM:
        left = _countdown((decision.changes_at or now) - now)
        return Forecast(
            "quiet",
            f"compacts when cold, in {left}",
            f"compacts in {left}",
            "compacts at the next long pause",
        )
    if tokens >= assessment.compacts_from:
        return Forecast("quiet", "compacts between turns", "compacts later")
    left = f"{-((tokens - assessment.compacts_from) // 1000):,}k"
    return Forecast("quiet", f"compacts in {left} tokens", f"{left} tokens to go")


def _countdown(seconds: float) -> str:
    minutes, rest = divmod(max(0, round(seconds)), 60)
    return f"{minutes}:{rest:02}" if minutes < 10 else rough_duration(seconds)
