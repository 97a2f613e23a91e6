"""`keeper-tui resume KEY`: hand a note to a session that OpenClaw has reset."""

from argparse import ArgumentParser, Namespace

from keeper_core.config import Config, normal_key
from keeper_core.keeper import Keeper
from keeper_core.rollover.outcome import Outcome
from keeper_core.rollover.rollover import Rollover
from keeper_core.state.archive import Archive
from keeper_tui.output import add_json_flag
from keeper_tui.results import report
from keeper_tui.running import run_until_stopped, show_progress


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "The note is made from the generation that the reset ended. What was said since stays."
    parser.add_argument("key", metavar="KEY", type=normal_key, help="the session's key")
    add_json_flag(parser)


def run(args: Namespace, config: Config) -> int:
    def describe(archive: Archive) -> str:
        return f"the agent has a note from generation {archive.manifest.generation}."

    return report(run_until_stopped(_resume(config, args.key)), describe, as_json=args.json)


async def _resume(config: Config, key: str) -> Outcome:
    async with Keeper(config) as keeper:
        return await Rollover(keeper, key, on_progress=show_progress).resume()
