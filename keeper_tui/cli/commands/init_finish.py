"""The second half of `keeper-tui init`: the service, recall, resets and savings, and what is then protected."""

import shlex
from argparse import Namespace
from collections.abc import Callable, Iterator
from functools import partial

from keeper_core.base.errors import KeeperError
from keeper_core.base.text import shorten
from keeper_core.config import Config
from keeper_core.keeper import Keeper
from keeper_core.sessions.savings import missed_in_a_week
from keeper_core.setup import companion, fixes
from keeper_core.setup.changes import Change, standing_changes
from keeper_core.setup.survey import Survey
from keeper_tui.cli.commands.companion import install, offer_compaction, offer_owner
from keeper_tui.cli.offers import offer
from keeper_tui.cli.output import say, say_wrapped, tell
from keeper_tui.cli.runner import with_keeper

_REMOTE = (
    "the Gateway runs on another machine or in a container. Rollovers, spend and the dashboard work. But it can "
    "neither start keeper-tui nor read the archives, so there is no /keeper in the chat, no compaction with the note, "
    "and no recall for the agent. To have those, install keeper-tui beside the Gateway."
)


def finish(args: Namespace, config: Config, *, asks: bool) -> None:
    """Offer each further step if it `asks`. One that fails or is declined leaves the others."""
    program = f"keeper-tui --config {shlex.quote(str(config.path))}" if args.config else "keeper-tui"
    can_serve, is_served = fixes.has_service_manager(config), False
    for gateway in config.every_gateway:
        try:
            found = with_keeper(gateway, Survey.read_with_spend)
            if asks:
                if found.managed and can_serve and not (found.is_watched or is_served):
                    try:
                        is_served = offer(args, gateway, fixes.service(config), by_default=True)
                    except KeeperError as error:
                        tell(f"That failed. {error}")
                        can_serve = False
                _offer_changes(args, gateway, found)
                found = with_keeper(gateway, Survey.read_with_spend)
        except KeeperError as error:
            tell(f"warning: {gateway.label or 'the Gateway'} was not set up further. {error}")
            continue
        say(gateway.label and f"\nGateway   {gateway.label}")
        for name, words in _summary(
            found, program, _keeper(found, program, is_served=is_served, can_serve=can_serve)
        ):
            say_wrapped(words, lead=f"{name:<10}")
    if args.source:
        say("\nStop the script's own timer first, or both will roll the same sessions over.")


def _offer_changes(args: Namespace, config: Config, found: Survey) -> None:
    keeper, has_recall = found.keeper, found.has_recall

    def change(make: Callable[[Keeper], Change]) -> None:
        _tried(lambda: offer(args, config, make(keeper), by_default=True))

    has_companion = found.has_companion
    if not (has_companion or companion.obstacle(keeper)):
        has_companion = _tried(partial(install, args, config, by_default=True))
        has_recall |= has_companion
    if has_companion:
        _tried(partial(offer_owner, args, config, by_default=True))
    if has_companion and companion.would_compact(keeper, [row.session for row in found.managed]):
        _tried(partial(offer_compaction, args, config, by_default=True))
    if not has_recall and keeper.gateway.is_on_this_machine:
        change(fixes.recall_tool)
    if found.own_reset:
        tell(f"\nOpenClaw resets managed sessions {found.own_reset}.")
        change(fixes.no_own_reset)
    for saving in found.savings:
        if saving.key is None:
            change(partial(fixes.for_saving, saving=saving))


def _tried(step: Callable[[], bool]) -> bool:
    try:
        return step()
    except KeeperError as error:
        tell(f"That failed. {error}")
        return False


def _keeper(found: Survey, program: str, *, is_served: bool, can_serve: bool) -> str:
    """Say whether a keeper runs, or how to start one."""
    presence, now = found.keeper.presence, found.keeper.clock()
    if is_served or presence.working(now):
        return "running, so each is archived and rolled over when it is due."
    state = presence.describe(now) if found.is_watched else "not running, so nothing is rolled over yet."
    if can_serve:
        return f"{state} Start it: {program} service install"
    return f"{state} It cannot be a service here, so keep this running, such as in tmux: {program} --watch"


def _summary(found: Survey, program: str, keeper: str) -> Iterator[tuple[str, str]]:
    names = ", ".join(f"{row.title} (economy)" if row.rules.economy else row.title for row in found.managed)
    yield "Managed", shorten(names, 400) or f"nothing yet. To take the advice: {program} init --yes"
    yield "Keeper", keeper
    if not found.keeper.gateway.is_on_this_machine:
        yield "Remote", _REMOTE
    if found.has_recall:
        yield "Recall", "the agent can search what was rolled over."
    elif found.keeper.gateway.is_on_this_machine:
        yield "Recall", f"the agent has no tool for it yet. Add one: {program} doctor --fix"
    if found.has_companion and found.keeper.setup.owners.unnamed:
        yield "Chat", f"{companion.OWNER_REFUSED} Name one: {program} doctor --fix"
    elif found.has_companion:
        yield "Chat", "send /keeper for a conversation's size and cost."
    if found.keeper.setup.compacts_with_note:
        yield "Compacts", "with the note, in every managed session."
    if found.own_reset:
        yield "Resets", f"OpenClaw's own, {found.own_reset}, drops the note. End it: {program} doctor --fix"
    if found.savings:
        yield "Savings", f"{missed_in_a_week(found.savings)} See how: {program} advise"
    if standing_changes(found.keeper.store):
        yield "Way back", f"{program} doctor --take-back undoes the changes to OpenClaw's config."
