"""What a prepared rollover will do, in words."""

from collections.abc import Iterator

from keeper_core.base.text import plural
from keeper_core.config import Config
from keeper_core.cost.pricing import money
from keeper_core.note.conversation import Kind
from keeper_core.note.model import Note, Shown
from keeper_core.policy.assessment import Assessment
from keeper_core.policy.wording import describe_task
from keeper_core.rollover.plan import Plan
from keeper_tui.widgets.facts import Fact
from keeper_tui.widgets.outlook import Outlook
from keeper_tui.widgets.spans import BOLD, GOOD, MUTED, PLAIN, WARNING, Line, line, safe_line
from keeper_tui.widgets.steps import check_results

_BRIEF_TOKENS = 600


def plan_facts(plan: Plan, outlook: Outlook, config: Config, *, compact: bool) -> Iterator[Fact]:
    made, one, method = plan.archive.manifest, outlook.one, plan.intent.method
    is_idle = compact and all(check.passed for check in plan.checks)
    yield (
        "Checks",
        line(("✓ ", GOOD), "nothing is running or queued") if is_idle else check_results(plan.checks),
    )
    yield "Archive", line((made.extent, BOLD), f", read back and verified; {one.count} tokens")
    yield "SHA-256", line((made.sha256, MUTED))
    for fault in made.outline.faults:
        yield "Missing", line((fault, WARNING))
    for withheld in made.outline.withheld:
        yield "Withheld", line(f"by the Gateway: {withheld}")
    guarantee = plan.guarantee, PLAIN if method == "rewind" else WARNING
    yield "Cutover", line((f"By {method}. ", BOLD), guarantee)
    yield "Settings", line(f"kept: {safe_line(str(plan.settings))}")
    if model := plan.intent.settings.model:
        yield "Model", _override(plan, safe_line(model))
    note = plan.note
    masked = f"{plural(note.masked, 'credential')} masked", WARNING if note.masked else PLAIN
    yield "Note", line(f"{len(note.text):,} of {plan.budget:,} characters", ", " if compact else "\n", masked)
    if not compact:  # there it stands in the note's title
        yield "Thread", line((note.coverage, BOLD))
    yield "Left out", _left_out(note)
    hits = "" if note.memory_provider == "none" else f", {plural(note.memory_hits, 'result')}"
    for task in plan.status.tasks:
        yield "Runs on", line(describe_task(task, plan.status.at), ("; the note lists it", MUTED))
    yield "Memory", line(note.memory_provider + hits)
    yield "Cost", line("the handover is one model call; ", *outlook.cost())
    if config.rules_for(one.key).flush_prompt:
        yield (
            "Flush",
            line("the agent first gets one more turn to save its memory, and the note is made again"),
        )
    if config.rules_for(one.key).brief:
        yield (
            "Brief",
            line(f"the agent is first asked for one, which is added to the note: {_brief_cost(one)}"),
        )
    if config.rules_for(one.key).announce and (route := plan.status.session.route):
        yield "Announce", line(f"one line goes to the {safe_line(route.channel)} chat")
    for warning in one.warnings:
        yield "Warning", line((safe_line(warning), WARNING))


def _left_out(note: Note) -> Line:
    counts = ((note.count(kind, Shown.LEFT_OUT), kind) for kind in Kind)
    lost = "".join(f"{plural(count, kind.value)}, " for count, kind in counts if count)
    return line((lost, WARNING), "tool output and thinking", ("; f lists messages", MUTED))


def _brief_cost(one: Assessment) -> str:
    if not (one.pricing and (tokens := one.count.tokens)):
        return "one turn on the full context"
    warm, cold = (one.pricing.request_cost(tokens, cached, _BRIEF_TOKENS) for cached in (tokens, 0))
    unit = safe_line(one.pricing.unit)
    return f"about {money(warm, unit)}, or {money(cold, unit)} on a cold cache"


def _override(plan: Plan, model: str) -> Line:
    if plan.intent.drop_model:
        return line((f"{model} is dropped", BOLD), ", and the agent's default model takes over")
    if (session := plan.status.session).model_source == "auto":
        how = "chose" if session.is_background else "fell back to"
        return line(f"OpenClaw {how} {model} by itself, so that is not kept")
    return line((f"{model}, not the agent's default", WARNING), ("; m goes back to the default", MUTED))
