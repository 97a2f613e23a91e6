"""The limits that a session's runtime, sandbox, plugins and model put on its rollovers."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from keeper_core.gateway.setup import LEAST_FALLBACK_WINDOW
from keeper_core.keeper import Keeper
from keeper_core.policy.assessment import Assessment
from keeper_core.policy.reasons import describe_task
from keeper_core.setup.doctor.finding import Finding


def check_setups(keeper: Keeper, managed: list[Assessment]) -> Iterator[Finding]:
    setup = keeper.setup

    def those(is_meant: Callable[[Assessment], bool]) -> tuple[str, ...]:
        return tuple(assessment.key for assessment in managed if is_meant(assessment))

    if keys := those(
        lambda assessment: assessment.session.has_own_thread and not setup.is_acp(assessment.session)
    ):
        detail = "Another program, such as Codex or the Claude CLI, holds the context, so a rollover cannot be undone."
        yield Finding("runtime", "ok", detail, keys=keys)
    if keys := those(lambda assessment: setup.is_sandboxed(assessment.session)):
        detail = "The agent is sandboxed, so it cannot read the archive that its note names."
        fix = "Give it the recall tool, and allow that in tools.sandbox.tools in openclaw.json."
        yield Finding("sandbox", "warning", detail, fix, keys)
    fallbacks = defaultdict(list)
    for assessment in managed:
        for fallback in setup.smaller_fallbacks(assessment.session, assessment.session.window).items():
            fallbacks[fallback].append(assessment.key)
    for (model, window), listed in fallbacks.items():
        detail = f"The fallback model {model} has a smaller window, of {window:,} tokens"
        if window >= LEAST_FALLBACK_WINDOW:
            yield Finding(
                "fallback", "ok", f"{detail}. The usual threshold stays within it.", keys=tuple(listed)
            )
        else:
            detail += ". If OpenClaw falls back to it, it compacts a larger session, which can drop the note."
            fix = "Choose a fallback with a larger window in openclaw.json."
            yield Finding("fallback", "warning", detail, fix, tuple(listed))
    if plugin := setup.context_plugin:
        detail = f"The plugin {plugin} builds each request's context, and may bring the old one back."
        fix = "Roll one session over by hand. The keeper says so if it did not get smaller."
        yield Finding("context", "warning", detail, fix)
    for model in sorted({assessment.session.model for assessment in managed if assessment.pricing is None}):
        detail = f"No price is known for {model}, so no price tier moves the threshold."
        fix = f'To give it one, add a [prices."{model}"] table to the config.'
        yield Finding(
            "prices",
            "ok",
            detail,
            fix,
            tuple(assessment.key for assessment in managed if assessment.session.model == model),
        )
    for assessment in managed:
        for task in assessment.activity.tasks if assessment.activity else ():
            if task.is_process:
                named = describe_task(task, keeper.clock())
                detail = (
                    f"A command runs in the background ({named}). It outlives a rollover, and delays none."
                )
                yield Finding("background", "ok", detail, keys=(assessment.key,))
