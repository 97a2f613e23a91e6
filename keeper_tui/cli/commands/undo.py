"""`keeper-tui undo KEY`: bring the previous generation back."""

from argparse import ArgumentParser, Namespace

from keeper_core.actions.rollovers import preview_undo, undo
from keeper_core.base.errors import ConfigError, KeeperError
from keeper_core.base.text import plural
from keeper_core.config import Config, normal_key
from keeper_core.keeper import Keeper
from keeper_core.state.archive import Archive
from keeper_tui.cli.commands.choices import save_choices
from keeper_tui.cli.output import add_json_flag, print_json, say, tell
from keeper_tui.cli.questions import add_yes_flag, agrees, can_ask
from keeper_tui.cli.results import report
from keeper_tui.cli.runner import progress_for, with_keeper


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = (
        "The current generation is archived first. Afterwards the keeper leaves the session alone."
    )
    parser.add_argument("key", metavar="KEY", type=normal_key, help="the session's name or key")
    parser.add_argument(
        "--release", action="store_true", help="undo nothing: let the keeper roll the session over again"
    )
    add_yes_flag(parser, "do not ask, even if turns leave the context or --release starts a rollover")
    add_json_flag(parser)


def run(args: Namespace, config: Config) -> int:
    if args.release:
        if not config.rules_for(args.key).held:
            raise ConfigError(f"{args.session_name} is not held by an undo. Check the name.", code="usage")
        _, effect = save_choices(args, config, held=None)
        for warning in effect.warnings:
            tell(f"warning: {warning}")
        if args.json:
            print_json(ok=True, key=args.key, warnings=effect.warnings)
        else:
            say(f"{args.session_name}: the keeper may roll it over again.")
        return 0
    if can_ask() and not (args.yes or args.json) and not _is_loss_accepted(config, args.key):
        tell("Nothing was changed.")
        return 0
    outcome = with_keeper(config, lambda keeper: undo(keeper, args.key, progress_for(args)))

    def describe(archive: Archive) -> str:
        where = f" in {archive.transcript}" if args.verbose else "."
        return (
            f"{outcome.reason}.\nThe generation that it replaced is archived{where}\n"
            "To let the keeper roll it over again, run this command with --release."
        )

    return report(outcome, args.session_name, describe, as_json=args.json)


def _is_loss_accepted(config: Config, key: str) -> bool:
    async def count(keeper: Keeper) -> int:
        try:
            return (await preview_undo(keeper, key)).turns_lost
        except KeeperError:  # the undo itself says why not
            return 0

    lost = with_keeper(config, count)
    return not lost or agrees(
        f"The agent will forget the {plural(lost, 'turn')} since the rollover. Undo it?"
    )
