"""What there is to say about one session, in words."""

from collections.abc import Iterator, Sequence

from keeper_core.base.text import duration, local_time
from keeper_core.gateway.sessions import Settings
from keeper_core.gateway.speech import words_of
from keeper_core.keeper import Assessment
from keeper_core.policy.wording import State
from keeper_core.state.archive import Archive
from keeper_tui.widgets.facts import Fact
from keeper_tui.widgets.outlook import Outlook
from keeper_tui.widgets.spans import ALARM, BOLD, GOOD, MUTED, PLAIN, WARNING, Line, line, safe, safe_line

_TRUST = {
    "fresh": "as the Gateway counts them",
    "confirmed": "beyond the window that the Gateway names, but the transcript's size confirms it",
    "stale": "stale: the Gateway has no fresh count, so the newest one stands in",
    "estimate": "an estimate from the transcript's size, as the model reports no usage",
    "suspect": "suspect: the transcript is too small for that, so the policy does not act on it",
}
_BRIEFLY = {
    State.AWAITS_IDLE: "awaits idle",
    State.AWAITS_CACHE: "awaits cold",
    State.AWAITS_TURN: "awaits turn",
    State.AWAITS_SUBAGENT: "awaits subagent",
    State.AWAITS_TASK: "awaits task",
}
_GENERATIONS_LISTED = 5
_EXCERPT_CHARS = 240


def state_of(one: Assessment, now: float, *, brief: bool = False) -> tuple[str, str]:
    """The decision in a few words, and their style."""
    state = one.decision.state
    if state is State.SNOOZED:
        return f"snoozed {duration(one.rules.snoozed_until - now)}", MUTED
    if state is State.DUE and one.decision.level == "emergency":
        return "overdue", f"bold {ALARM}"
    styles = {
        State.IDLE: MUTED,
        State.RUNNING: GOOD,
        State.DUE: f"bold {ALARM}",
        State.UNFINISHED: f"bold reverse {ALARM}",
    }
    return _BRIEFLY.get(state, state) if brief else state, styles.get(state, WARNING)


def decision(one: Assessment, now: float) -> Line:
    words, style = state_of(one, now)
    if one.decision.state is State.SNOOZED:
        words = f"snoozed until {local_time(one.rules.snoozed_until)}"
    return line((words, style), f": {safe_line(one.decision.reason)}")


def session_facts(outlook: Outlook, archives: Sequence[Archive], now: float) -> Iterator[Fact]:
    one = outlook.one
    limits, session = one.limits, one.session
    yield "Decision", decision(one, now)
    for warning in one.warnings:
        yield "Warning", line((safe_line(warning), WARNING))
    yield "Size", _size(one)
    yield "Growth", outlook.growth()
    yield "Cost", outlook.cost()
    levels = f"checkpoint {limits.checkpoint:,}, rollover {limits.rollover:,}, emergency {limits.emergency:,}"
    yield "Thresholds", line(levels, (f" ({limits.why})", MUTED))
    yield "Policy", _policy(one)
    yield "Settings", _settings(one)
    for pin in one.rules.all_pins:
        yield "Pinned", line(_excerpt(pin))
    if session.goal:
        yield "Goal", line(_excerpt(session.goal))
    for task in one.activity.tasks if one.activity else ():
        yield "Task", line(_excerpt(task.title), " ", (safe_line(f"({task.kind}, {task.status})"), MUTED))
    yield from _generations(one, archives)


def last_messages(one: Assessment) -> Iterator[Fact]:
    """Newest first, so a short pane loses the oldest."""
    for message in reversed(one.activity.recent if one.activity else ()):
        if words := words_of(message):
            speaker, style = ("user", BOLD) if message.is_user else ("agent", PLAIN)
            yield speaker, line((_excerpt(words), style))


def _settings(one: Assessment) -> Line:
    session = one.session
    settings = safe_line(str(Settings(session.model, session.thinking, session.fast)))
    why = "OpenClaw fell back to that model" if session.model_source == "auto" else "the model is an override"
    return line(settings, (f"; {why}" if one.model_override else "", WARNING))


def _size(one: Assessment) -> Line:
    if one.count.tokens is None:
        return line(("unknown: the Gateway has no count for it", MUTED))
    doubt = MUTED if one.count.trust == "fresh" else WARNING
    return line((f"{one.count.tokens:,} tokens", BOLD), (f", {_TRUST[one.count.trust]}", doubt))


def _policy(one: Assessment) -> Line:
    rules = one.rules
    if rules.held:
        return line(("held since an undo, until you release it (a)", WARNING))
    if not rules.managed:
        return line("not managed: it is rolled over only by hand")
    return line(
        f"managed: --auto, --watch and --run-once roll it over after {duration(rules.min_idle_seconds)} idle"
    )


def _generations(one: Assessment, archives: Sequence[Archive]) -> Iterator[Fact]:
    if one.born_at:
        yield "Began", line(local_time(one.born_at))
    for position, archive in enumerate(reversed(archives[-_GENERATIONS_LISTED:])):
        made = archive.manifest
        summary = line(
            f"generation {made.generation}, {made.kind}",
            (f"  {local_time(made.created_at)}, {made.extent}", MUTED),
        )
        yield "" if position else "Archives", summary
    if (more := len(archives) - _GENERATIONS_LISTED) > 0:
        yield "", line((f"and {more} older, on the History tab", MUTED))


def _excerpt(text: str) -> str:
    words = " ".join(safe(text).split())
    return words if len(words) <= _EXCERPT_CHARS else f"{words[:_EXCERPT_CHARS]}…"
