"""`keeper-tui resume KEY`: hand a note to a session that OpenClaw has reset."""

from argparse import ArgumentParser, Namespace

from keeper_core.config import Config, normal_key
from keeper_core.keeper import Keeper
from keeper_core.rollover import Rollover
from keeper_core.rollover.outcome import Outcome
from keeper_tui.output import add_json_flag, print_json, say, tell
from keeper_tui.results import archive_fields, report_failure
from keeper_tui.running import run_until_stopped, show_progress


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "The note is made from the generation that the reset ended. What was said since stays."
    parser.add_argument("key", metavar="KEY", type=normal_key, help="the session's key")
    add_json_flag(parser)


def run(args: Namespace, config: Config) -> int:
    outcome = run_until_stopped(_resume(config, args.key))
    if outcome.error:
        return report_failure(outcome, as_json=args.json)
    assert outcome.archive is not None
    if args.json:
        print_json(
            ok=True, key=outcome.key, archive=archive_fields(outcome.archive), warnings=outcome.warnings
        )
    else:
        say(f"{outcome.key}: the agent has a note from generation {outcome.archive.manifest.generation}.")
    for warning in outcome.warnings:
        tell(f"warning: {warning}")
    return 0


async def _resume(config: Config, key: str) -> Outcome:
    async with Keeper(config) as keeper:
        return await Rollover(keeper, key, on_progress=show_progress).resume()
