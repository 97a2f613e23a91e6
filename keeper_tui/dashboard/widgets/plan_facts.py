"""What a prepared rollover or compaction will do, in words."""

from collections.abc import Iterator

from keeper_core.base.text import plural
from keeper_core.config import Config
from keeper_core.note.model import Note, Shown
from keeper_core.policy.assessment import Assessment
from keeper_core.policy.reasons import describe_task
from keeper_core.rollover.compaction_plan import CompactionPlan
from keeper_core.rollover.plan import Plan
from keeper_core.transcript.token_estimate import estimate_tokens
from keeper_tui.dashboard.widgets.facts import Fact
from keeper_tui.dashboard.widgets.outlook import Outlook, price_for
from keeper_tui.dashboard.widgets.spans import BOLD, GOOD, MUTED, PLAIN, WARNING, Line, line, safe_line
from keeper_tui.dashboard.widgets.steps import check_results

_BRIEF_TOKENS = 600


def plan_facts(
    plan: Plan, outlook: Outlook, config: Config, *, compact: bool, has_keys: bool = True
) -> Iterator[Fact]:
    made, assessment, method = plan.archive.manifest, outlook.assessment, plan.intent.method
    note, is_idle = plan.note, all(check.passed for check in plan.checks)
    yield "Size", _sizes(plan, outlook)
    yield "Cost", outlook.cost()
    yield from note_facts(note)
    verified = f"{made.extent} archived, SHA-256 {made.sha256[:12]}"
    yield (
        "Checks",
        line(("✓ ", GOOD), (f"idle; {verified}", MUTED)) if is_idle else check_results(plan.checks),
    )
    for fault in made.outline.faults:
        yield "Missing", line((fault, WARNING))
    for withheld in made.outline.withheld:
        yield "Withheld", line(f"by the Gateway: {withheld}")
    guarantee = plan.guarantee, PLAIN if method == "rewind" else WARNING
    yield "Cutover", line((f"By {method}. ", BOLD), guarantee)
    if not compact:
        yield "Settings", line(f"kept: {safe_line(str(plan.settings))}")
        yield "Note", line(f"{len(note.text):,} of {plan.budget:,} characters")
    if model := plan.intent.settings.model:
        yield "Model", _override(plan, safe_line(model), "; m goes back to the default" if has_keys else "")
    if note.masked:
        yield "Masked", line((plural(note.masked, "credential"), WARNING))
    for task in plan.status.tasks:
        yield "Runs on", line(describe_task(task, plan.status.at), ("; the note lists it", MUTED))
    if note.memory_provider != "none":
        yield "Memory", line(f"{note.memory_provider}, {plural(note.memory_hits, 'result')}")
    if config.rules_for(assessment.key).flush_prompt:
        yield (
            "Flush",
            line("the agent first gets one more turn to save its memory, and the note is made again"),
        )
    if config.rules_for(assessment.key).brief:
        yield (
            "Brief",
            line(f"the agent is first asked for one, which is added to the note: {_brief_cost(assessment)}"),
        )
    route = plan.status.session.route
    if route and config.rules_for(assessment.key).announce:
        yield "Announce", line(f"one line goes to the {safe_line(route.channel)} chat")
    for warning in assessment.warnings:
        yield "Warning", line((safe_line(warning), WARNING))


def compaction_facts(plan: CompactionPlan, outlook: Outlook) -> Iterator[Fact]:
    note, made, note_tokens = plan.note, plan.archive.manifest, estimate_tokens(plan.note.text)
    after = f"about {round(outlook.compacted_tokens(note_tokens), -3):,} tokens"
    yield (
        "Size",
        line(
            (str(outlook.assessment.count), BOLD),
            " → ",
            (after, f"bold {GOOD}"),
            (f", {note_tokens:,} of them the note", MUTED),
        ),
    )
    if 0 < (outlook.assessment.count.tokens or 0) < outlook.assessment.facts.setup.tail_tokens:
        yield "Too small", line(("it frees next to nothing, and the note may even make it larger", WARNING))
    yield "Cost", line("no model call; the next turn writes the note and the newest turns to the cache")
    yield "Keeps", line(("the newest turns, word for word", BOLD))
    yield "Quotes", line(note.tally(Shown.WHOLE, Shown.SHORTENED) or "no older message", _shortened(note))
    yield "Drops", _left_out(note)
    yield "Checks", line(("✓ ", GOOD), (f"idle; {made.extent} archived, SHA-256 {made.sha256[:12]}", MUTED))
    for fault in made.outline.faults:
        yield "Missing", line((fault, WARNING))
    yield (
        "Safety",
        line(
            "OpenClaw refuses it while a turn runs, and a new message waits. ",
            ("It cannot be undone.", WARNING),
        ),
    )
    if note.masked:
        yield "Masked", line((plural(note.masked, "credential"), WARNING))


def note_facts(note: Note) -> Iterator[Fact]:
    yield "Keeps", line((note.tally(Shown.WHOLE, Shown.SHORTENED) or "no message", BOLD), _shortened(note))
    yield "Drops", _left_out(note)


def _sizes(plan: Plan, outlook: Outlook) -> Line:
    note_tokens = estimate_tokens(plan.note.text)
    after = f"about {outlook.restart_tokens(note_tokens):,} tokens"
    return line(
        (str(outlook.assessment.count), BOLD),
        " → ",
        (after, f"bold {GOOD}"),
        (f", {note_tokens:,} of them the note", MUTED),
    )


def _shortened(note: Note) -> tuple[str, str]:
    count = sum(shown is Shown.SHORTENED for _, shown in note.messages)
    return f"; {count:,} shortened" if count else "", MUTED


def _left_out(note: Note) -> Line:
    lost = note.tally(Shown.LEFT_OUT)
    return line(
        (lost and f"{lost} and ", WARNING),
        "tool output",
        (", which recall finds; ", MUTED),
        "thinking",
        (", which it does not", MUTED),
    )


def _brief_cost(assessment: Assessment) -> str:
    tokens = assessment.count.tokens
    if not (assessment.pricing and tokens):
        return "one turn on the full context"
    warm, cold = (assessment.pricing.request_cost(tokens, cached, _BRIEF_TOKENS) for cached in (tokens, 0))
    return f"about {price_for(assessment, warm)}, or {price_for(assessment, cold)} on a cold cache"


def _override(plan: Plan, model: str, hint: str) -> Line:
    if plan.intent.drop_model:
        return line((f"{model} is dropped", BOLD), ", and the agent's default model takes over")
    session = plan.status.session
    if session.model_source == "auto":
        how = "chose" if session.is_background else "fell back to"
        return line(f"OpenClaw {how} {model} by itself, so that is not kept")
    return line((f"{model}, not the agent's default", WARNING), (hint, MUTED))
