"""The figures of an estimate: the comparison, the thresholds worth trying, and what to bear in mind."""

from textual.content import Content

from keeper_core.base.text import one_line
from keeper_core.cost.estimate import DISCLAIMER, Estimate, Row

MUTED = "$foreground 70%"
_HEADINGS = Row("", "without", "with")


def headline(estimate: Estimate) -> Content:
    saved = estimate.comparison.cost_savings
    colour = "$text-success" if saved > 0 else "$text-warning" if saved < 0 else "$foreground"
    return Content.assemble((one_line(estimate.verdict), f"bold {colour}"), " ", (DISCLAIMER, MUTED))


def figures(estimate: Estimate, width: int) -> Content:
    """Where the numbers are too wide for `width`, the percentages go first: the headline has the main one."""
    rows = [_HEADINGS, *(Row(*map(one_line, row)) for row in estimate.rows())]
    label, without, with_keeper, change = (max(map(len, column)) for column in zip(*rows, strict=True))
    spare = width - (label + without + with_keeper + change)
    gap = " " * max(1, min(4, (spare - 1) // 2))
    heading, *counts, cost = (
        f"{row.label:<{label}} {row.without:>{without}}{gap}{row.with_keeper:>{with_keeper}}"
        + (f"{gap}{row.change:>{change}}" if spare >= 3 else "")
        for row in rows
    )
    options = [Content.assemble((f"{name:<10}", "$text-accent"), text) for name, text in estimate.options()]
    lines = [Content.styled(heading, MUTED), *map(Content, counts), Content.styled(cost, "bold")]
    return Content("\n").join([*lines, Content(), *options])


def remarks(estimate: Estimate) -> Content:
    notes = [
        Content.styled(one_line(note), MUTED) for note in (*estimate.scenario.notes, estimate.why_advised)
    ]
    warnings = [Content.styled(f"! {warning}", "$text-warning") for warning in estimate.warnings()]
    return Content("\n").join([*warnings, *notes])
