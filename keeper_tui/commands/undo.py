"""`keeper-tui undo KEY`: bring the previous generation back."""

from argparse import ArgumentParser, Namespace

from keeper_core.base.errors import ConfigError
from keeper_core.config import Config, normal_key
from keeper_core.keeper import Keeper
from keeper_core.rollover import Undo
from keeper_core.rollover.outcome import Outcome
from keeper_tui.output import add_json_flag, print_json, say, tell
from keeper_tui.results import archive_fields, report_failure
from keeper_tui.running import located, run_until_stopped, show_progress


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = (
        "The current generation is archived first. Afterwards the policy leaves the session alone."
    )
    parser.add_argument("key", metavar="KEY", type=normal_key, help="the session's key")
    parser.add_argument(
        "--release", action="store_true", help="undo nothing: hand the session back to the policy"
    )
    add_json_flag(parser)


def run(args: Namespace, config: Config) -> int:
    if args.release:
        config = located(config)
        if not config.rules_for(args.key).held:
            raise ConfigError(f"{args.key} is not held by an undo. Check the key.", code="usage")
        config.with_override(args.key, held=None)
        if args.json:
            print_json(ok=True, key=args.key)
        else:
            say(f"{args.key}: the policy applies again.")
        return 0
    outcome = run_until_stopped(_undo(config, args.key))
    if outcome.error:
        return report_failure(outcome, as_json=args.json)
    assert outcome.archive is not None
    if args.json:
        print_json(
            ok=True, key=outcome.key, archive=archive_fields(outcome.archive), warnings=outcome.warnings
        )
    else:
        say(f"{outcome.key}: {outcome.reason}.")
        say(f"The generation that it replaced is in {outcome.archive.transcript}")
        say("To let the policy act again, run this command with --release.")
    for warning in outcome.warnings:
        tell(f"warning: {warning}")
    return 0


async def _undo(config: Config, key: str) -> Outcome:
    async with Keeper(config) as keeper:
        return await Undo(keeper, key, show_progress).run()
