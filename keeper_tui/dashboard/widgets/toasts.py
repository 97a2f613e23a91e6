"""Toasts. They name sessions, so none of their text is read as markup."""

from collections.abc import Iterable
from typing import Any

from textual.app import App
from textual.notifications import Notification, SeverityLevel

from keeper_core.base.cautions import concerns
from keeper_core.rollover.outcome import Outcome
from keeper_tui.dashboard.widgets.spans import safe, safe_line, sentence

HEADLINES = {
    "rollover": "Rolled over",
    "compact": "Compacted",
    "checkpoint": "Checkpoint saved",
    "undo": "Undone",
    "resume": "Resumed",
    "deferred": "Not now",
    "stopped": "Stopped",
    "none": "Nothing to do",
}
SECONDS: dict[SeverityLevel, float] = {"information": 4, "warning": 8, "error": 15}
MOST_AT_ONCE = 3


def toast(app: App[Any], title: str, text: str, severity: SeverityLevel = "information") -> None:
    app.notify(safe(text), title=safe_line(title), severity=severity, timeout=SECONDS[severity], markup=False)


def crowded_out(toasts: Iterable[Notification]) -> list[Notification]:
    """The toasts for which there is no room: the mildest, and of those the oldest."""
    return sorted(toasts, key=lambda toast: list(SECONDS).index(toast.severity))[:-MOST_AT_ONCE]


def severity_of(outcome: Outcome) -> SeverityLevel:
    if outcome.action == "stopped":
        return "error"
    return "warning" if outcome.action == "deferred" or concerns(outcome.warnings) else "information"


def toast_outcome(app: App[Any], title: str, outcome: Outcome) -> None:
    text = "\n".join(map(sentence, [outcome.reason, *concerns(outcome.warnings)]))
    toast(app, f"{HEADLINES[outcome.action]}: {title}", text, severity_of(outcome))
