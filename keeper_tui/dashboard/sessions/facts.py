"""What there is to say about one session, in words."""

from collections.abc import Iterator, Sequence

from keeper_core.base.text import duration, local_time, shorten
from keeper_core.gateway.sessions import Settings
from keeper_core.policy.assessment import Assessment
from keeper_core.policy.reasons import describe_task
from keeper_core.sessions.forecast import Tone
from keeper_core.state.archive import Archive
from keeper_tui.dashboard.services import Services
from keeper_tui.dashboard.widgets.facts import Fact
from keeper_tui.dashboard.widgets.outlook import Outlook
from keeper_tui.dashboard.widgets.spans import (
    ALARM,
    BOLD,
    CALM,
    MUTED,
    PLAIN,
    WARNING,
    Line,
    line,
    safe,
    safe_line,
)

_TRUST = {
    "fresh": "as the Gateway counts them",
    "confirmed": "beyond the window that the Gateway names, but the transcript's size confirms it",
    "stale": "stale: the Gateway has no fresh count, so the newest one stands in",
    "estimate": "an estimate from the transcript's size, as the model reports no usage",
    "suspect": "suspect: the transcript is too small for that, so the keeper does not act on it",
}
TONES: dict[Tone, str] = {
    "quiet": MUTED,
    "busy": f"bold {CALM}",
    "waiting": WARNING,
    "alarm": f"bold {ALARM}",
}
_GENERATIONS_LISTED = 5
_EXCERPT_CHARS = 240


def decision(assessment: Assessment, services: Services) -> Line:
    """What comes next for the session, and why."""
    coming = services.forecast(assessment)
    words = coming.steady or coming.words
    speaks_for_itself = coming.tone == "quiet" and not assessment.count.is_in_doubt
    why = "" if speaks_for_itself else f": {safe_line(assessment.decision.reason)}"
    return line((words, PLAIN if speaks_for_itself else TONES[coming.tone]), why)


def session_facts(outlook: Outlook, archives: Sequence[Archive], services: Services) -> Iterator[Fact]:
    assessment, now = outlook.assessment, services.keeper.clock()
    limits, session = assessment.limits, assessment.session
    yield "Next", decision(assessment, services)
    for warning in assessment.warnings:
        yield "Warning", line((safe_line(warning), WARNING))
    yield "Size", _size(assessment)
    yield "Growth", outlook.growth()
    yield "Cost", outlook.cost()
    yield "Due at", line((f"{limits.rollover:,} tokens", BOLD), (f" ({limits.why})", MUTED))
    yield "Keeper", _policy(assessment, services)
    yield "Settings", _settings(assessment)
    yield "Key", line((safe_line(assessment.key), MUTED))
    for pin in assessment.rules.all_pins:
        yield "Pinned", line(_excerpt(pin))
    if session.goal:
        yield "Goal", line(_excerpt(session.goal))
    for task in assessment.activity.tasks if assessment.activity else ():
        kind = "in the background; delays no rollover" if task.is_process else f"{task.kind}, {task.status}"
        yield "Running", line(describe_task(task, now), " ", (safe_line(f"({kind})"), MUTED))
    yield from _generations(assessment, archives)


def last_messages(assessment: Assessment, earlier: Sequence[tuple[bool, str]]) -> Iterator[Fact]:
    """List the last messages, newest first, so that a short pane loses the oldest.

    `earlier` are those from before the rollover that began this generation.
    """
    if assessment.activity is None:
        return
    yield from _spoken(assessment.activity.recent)
    if earlier:
        yield "", line(("before the rollover:", MUTED))
        yield from _spoken(earlier)
    elif not assessment.activity.recent:
        yield "", line(("Nothing has been said yet.", MUTED))


def _spoken(messages: Sequence[tuple[bool, str]]) -> Iterator[Fact]:
    for is_user, words in reversed(messages):
        yield "user" if is_user else "agent", line((_excerpt(words), BOLD if is_user else PLAIN))


def _settings(assessment: Assessment) -> Line:
    session = assessment.session
    settings = safe_line(str(Settings(session.model, session.thinking, session.fast)))
    fell_back = session.model_source == "auto" and not session.is_background
    why = "OpenClaw fell back to that model" if fell_back else "that is not the agent's default model"
    return line(settings, (f"; {why}" if assessment.model_override else "", WARNING))


def _size(assessment: Assessment) -> Line:
    if assessment.count.tokens is None:
        return line(("unknown: the Gateway has no count for it", MUTED))
    doubt = MUTED if assessment.count.trust == "fresh" else WARNING
    return line((f"{assessment.count.tokens:,} tokens", BOLD), (f", {_TRUST[assessment.count.trust]}", doubt))


def _policy(assessment: Assessment, services: Services) -> Line:
    rules, limits = assessment.rules, assessment.limits
    if rules.held:
        return line(("leaves it alone since an undo, until you press a", WARNING))
    if not rules.managed:
        return line("rolls it over only when you ask; a makes it managed")
    if not services.is_watched:
        return line(("none is running", WARNING), ". Start keeper-tui --watch, or its service")
    return line(
        f"archives it from {limits.checkpoint:,} tokens, and rolls it over after {duration(rules.min_idle_seconds)} "
        f"idle; from {limits.emergency:,}, as soon as no turn runs"
    )


def _generations(assessment: Assessment, archives: Sequence[Archive]) -> Iterator[Fact]:
    if assessment.born_at:
        yield "Began", line(local_time(assessment.born_at))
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
    return shorten(" ".join(safe(text).split()), _EXCERPT_CHARS)
