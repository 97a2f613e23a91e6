"""Toasts. They name sessions, so none of their text is read as markup."""

from typing import Any

from textual.app import App
from textual.notifications import SeverityLevel

from keeper_core.rollover.outcome import Outcome
from keeper_tui.widgets.spans import safe, safe_line, sentence

HEADLINES = {
    "rollover": "Rolled over",
    "checkpoint": "Checkpoint saved",
    "undo": "Undone",
    "resume": "Resumed",
    "deferred": "Not now",
    "stopped": "Stopped",
    "none": "Nothing to do",
}
SECONDS: dict[SeverityLevel, float] = {"information": 4, "warning": 8, "error": 15}


def toast(app: App[Any], title: str, text: str, severity: SeverityLevel = "information") -> None:
    app.notify(safe(text), title=safe_line(title), severity=severity, timeout=SECONDS[severity], markup=False)


def severity_of(outcome: Outcome) -> SeverityLevel:
    if outcome.action == "stopped":
        return "error"
    return "warning" if outcome.action == "deferred" or outcome.warnings else "information"


def toast_outcome(app: App[Any], title: str, outcome: Outcome) -> None:
    text = "\n".join(map(sentence, [outcome.reason, *outcome.warnings]))
    toast(app, f"{HEADLINES[outcome.action]}: {title}", text, severity_of(outcome))
