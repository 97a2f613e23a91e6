"""`keeper-tui forget KEY`: keep messages out of notes and recall, or delete all that is stored about a session."""

from argparse import ArgumentParser, Namespace
from collections.abc import Awaitable, Callable
from typing import TypeVar

from keeper_core.actions.forget import WHAT_STAYS, WHAT_STAYS_OF_ALL, forget, forget_all, messages_at
from keeper_core.base.errors import ConfigError
from keeper_core.base.text import one_line, plural
from keeper_core.config import Config, normal_key
from keeper_core.recall.sources import PastReader
from keeper_core.state.archive import own_archives
from keeper_core.state.store import Store
from keeper_tui.cli.commands.recall import AGENT_PATIENCE_SECONDS, gathering
from keeper_tui.cli.output import add_json_flag, print_json, say, tell
from keeper_tui.cli.questions import add_yes_flag, is_agreed
from keeper_tui.cli.runner import located, run_until_stopped

T = TypeVar("T")


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "`keeper-tui recall` shows the place of each message that it finds."
    parser.add_argument("key", metavar="KEY", type=normal_key, help="the session")
    parser.add_argument("places", metavar="PLACE", nargs="*", help="a message's place, such as 3:41")
    parser.add_argument("--all", action="store_true", help="delete its archives, history and pins")
    add_yes_flag(parser)
    add_json_flag(parser)


def run(args: Namespace, config: Config) -> int:
    if args.all == bool(args.places):
        raise ConfigError("Give either the places of messages, such as 3:41, or --all.", code="usage")
    is_done, warnings = _all(args, located(config)) if args.all else _some(args, config)
    stays = WHAT_STAYS_OF_ALL if args.all else WHAT_STAYS
    if args.json:
        print_json(
            ok=True, key=args.key, forgotten=is_done, places=args.places, stays=stays, warnings=warnings
        )
    elif is_done:
        say(f"Forgotten. {stays}")
    for warning in warnings:
        tell(f"warning: {warning}")
    return 0


def _some(args: Namespace, config: Config) -> tuple[bool, list[str]]:
    past = _with_gateway(config, lambda found: found.session(args.key))
    passages = messages_at(past, args.places)
    listed = "".join(f"\n  {each.place} {one_line(each.speaker)}: {one_line(each.text)}" for each in passages)
    if not is_agreed(args, f"No later note or recall will hold:{listed}", "Forget?"):
        return False, []
    ids = {passage.id for passage in passages}
    return True, _with_gateway(config, lambda found: forget(past.store, found.gateway, args.key, ids))


def _all(args: Namespace, config: Config) -> tuple[bool, list[str]]:
    archives = plural(len(own_archives(Store.from_config(config), args.key)), "archive")
    change = f"This deletes, for good, the history and pins of {args.session_name}, and {archives}."
    if not is_agreed(args, change, "Delete?"):
        return False, []
    return True, _with_gateway(config, lambda found: forget_all(config, found.gateway, args.key))


def _with_gateway(config: Config, work: Callable[[PastReader], Awaitable[T]]) -> T:
    """Do `work`, also while the Gateway is down."""

    async def connected() -> T:
        async with gathering(config, AGENT_PATIENCE_SECONDS) as found:
            return await work(found)

    return run_until_stopped(connected())
