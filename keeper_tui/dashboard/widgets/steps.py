"""The pipeline's steps, each with a sign for how it stands."""

from collections.abc import Iterable, Iterator, Mapping

from keeper_core.base.progress import STEPS, Operation, Progress, Step, name_of
from keeper_core.rollover.checks import Check
from keeper_tui.dashboard.widgets.facts import Fact
from keeper_tui.dashboard.widgets.spans import ALARM, CALM, FAINT, GOOD, WARNING, Line, line, safe_line

_SIGNS = {
    "running": ("▶ ", f"bold {CALM}"),
    "done": ("✓ ", GOOD),
    "deferred": ("‖ deferred: ", WARNING),
    "failed": ("✗ failed: ", f"bold {ALARM}"),
}


def step_facts(
    operation: Operation, reported: Mapping[Step, Progress], *, with_rest: bool = True
) -> Iterator[Fact]:
    for number, step in enumerate(STEPS[operation], 1):
        if progress := reported.get(step):
            yield (
                f"{number} {name_of(step, operation)}",
                line(_SIGNS[progress.state], safe_line(progress.detail)),
            )
        elif with_rest:
            yield f"{number} {name_of(step, operation)}", line(("·", FAINT))


def check_results(checks: Iterable[Check]) -> Line:
    spans: Line = ()
    for check in checks:
        sign, words = (("✓ ", GOOD), check.name) if check.passed else (("✗ ", f"bold {ALARM}"), check.finding)
        spans += line(sign, words, "\n")
    return spans[:-1]
