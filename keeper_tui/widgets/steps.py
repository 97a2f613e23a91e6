"""The pipeline's steps, each with a sign for how it stands."""

from collections.abc import Iterable, Iterator, Mapping

from keeper_core.base.progress import Progress, Step
from keeper_core.rollover.checks import Check
from keeper_tui.widgets.facts import Fact
from keeper_tui.widgets.spans import ALARM, CALM, FAINT, GOOD, WARNING, Line, line, safe_line

_SIGNS = {
    "running": ("▶ ", f"bold {CALM}"),
    "done": ("✓ ", GOOD),
    "deferred": ("‖ deferred: ", WARNING),
    "failed": ("✗ failed: ", f"bold {ALARM}"),
}


def step_facts(steps: Iterable[Step], reported: Mapping[Step, Progress]) -> Iterator[Fact]:
    for step in steps:
        progress = reported.get(step)
        said = line(_SIGNS[progress.state], safe_line(progress.detail)) if progress else line(("·", FAINT))
        yield f"{step.number} {step.value}", said


def check_results(checks: Iterable[Check]) -> Line:
    spans: Line = ()
    for check in checks:
        sign, words = (("✓ ", GOOD), check.name) if check.passed else (("✗ ", f"bold {ALARM}"), check.finding)
        spans += line(sign, words, "\n")
    return spans[:-1]
