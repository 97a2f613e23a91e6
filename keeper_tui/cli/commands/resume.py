"""`keeper-tui resume KEY`: hand a note to a session that OpenClaw has reset."""

from argparse import ArgumentParser, Namespace

from keeper_core.actions.rollovers import resume
from keeper_core.config import Config, normal_key
from keeper_core.state.archive import Archive
from keeper_tui.cli.output import add_json_flag
from keeper_tui.cli.results import report
from keeper_tui.cli.runner import progress_for, with_keeper


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "The note is made from the generation that the reset ended. What was said since stays."
    parser.add_argument("key", metavar="KEY", type=normal_key, help="the session's name or key")
    add_json_flag(parser)


def run(args: Namespace, config: Config) -> int:
    def describe(archive: Archive) -> str:
        return f"the agent has a note from generation {archive.manifest.generation}."

    outcome = with_keeper(config, lambda keeper: resume(keeper, args.key, progress_for(args)))
    return report(outcome, args.session_name, describe, as_json=args.json)
