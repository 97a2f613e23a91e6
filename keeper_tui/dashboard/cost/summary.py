"""The figures of an estimate: the comparison, the thresholds worth trying, and what to bear in mind."""

from textual.content import Content

from keeper_core.advice.estimate import Estimate, Figure
from keeper_core.base.text import one_line

MUTED = "$foreground 70%"
_HEADINGS = Figure("", "without", "with")


def headline(estimate: Estimate, *, is_in_force: bool) -> Content:
    """The verdict; for a session as it is set up, its threshold beside the advised one."""
    saved, advised = estimate.comparison.cost_savings, estimate.advice.highest_within_5_percent
    colour = "$foreground"
    if saved:
        colour = "$text-success" if saved > 0 else "$text-warning"
    cost, money = estimate.comparison.with_keeper.totals.cost, estimate.scenario.money
    words = estimate.verdict
    if is_in_force and advised.rollover_total_tokens and advised.cost < cost:
        colour = "$text-success"
        words = (
            f"In force, {estimate.scenario.workload.rollover_total_tokens:,}: {money(cost)}. "
            f"Advised, {advised.rollover_total_tokens:,}: {money(advised.cost)}, "
            f"{1 - advised.cost / cost:.0%} less."
        )
    return Content.assemble((one_line(words), f"bold {colour}"), " ", ("An estimate.", MUTED))


def figures(estimate: Estimate, width: int) -> Content:
    """Lay out the table of both runs.

    Where the numbers are too wide for `width`, the percentages go first: the headline has the main one.
    """
    rows = [_HEADINGS, *(Figure(*map(one_line, row)) for row in estimate.rows())]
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
