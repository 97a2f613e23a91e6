"""The limits that a session's runtime, sandbox, plugins and model put on its rollovers."""

from collections.abc import Callable, Iterator

from keeper_core.keeper import Keeper
from keeper_core.policy.assessment import Assessment
from keeper_core.policy.wording import describe_task
from keeper_core.setup.doctor.finding import Finding


def check_setups(keeper: Keeper, managed: list[Assessment]) -> Iterator[Finding]:
    setup = keeper.setup

    def those(is_meant: Callable[[Assessment], bool]) -> tuple[str, ...]:
        return tuple(one.key for one in managed if is_meant(one))

    if keys := those(lambda one: one.session.has_own_thread and not setup.is_acp(one.session)):
        detail = "Another program, such as the Claude CLI, holds the context, so a rollover cannot be undone."
        yield Finding("runtime", "ok", detail, keys=keys)
    if keys := those(lambda one: setup.is_sandboxed(one.session)):
        detail = "The agent is sandboxed, so it cannot read the archive that its note names."
        fix = "Give it the recall tool, and allow that in tools.sandbox.tools in openclaw.json."
        yield Finding("sandbox", "warning", detail, fix, keys)
    if plugin := setup.context_plugin:
        detail = f"The plugin {plugin} builds each request's context, and may bring the old one back."
        fix = "Roll one session over by hand. The keeper says so if it did not get smaller."
        yield Finding("context", "warning", detail, fix)
    for model in sorted({one.session.model for one in managed if one.pricing is None}):
        detail = f"No price is known for {model}, so no price tier moves the threshold."
        fix = f'To give it one, add a [prices."{model}"] table to the config.'
        yield Finding(
            "prices", "ok", detail, fix, tuple(one.key for one in managed if one.session.model == model)
        )
    for one in managed:
        for task in one.activity.tasks if one.activity else ():
            if task.is_process:
                named = describe_task(task, keeper.clock())
                detail = (
                    f"A command runs in the background ({named}). It outlives a rollover, and delays none."
                )
                yield Finding("background", "ok", detail, keys=(one.key,))
