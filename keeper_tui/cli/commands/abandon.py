"""`keeper-tui abandon KEY`: close a rollover that cannot be finished."""

import time
from argparse import ArgumentParser, Namespace

from keeper_core.config import Config, normal_key
from keeper_core.rollover.recovery import abandon
from keeper_core.state.journal import Journal
from keeper_core.state.store import Store
from keeper_tui.cli.output import add_json_flag, print_json, say
from keeper_tui.cli.runner import located


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "It changes nothing on the Gateway, and keeps the archive and the note."
    parser.add_argument("key", metavar="KEY", type=normal_key, help="the session's name or key")
    add_json_flag(parser)


def run(args: Namespace, config: Config) -> int:
    store = Store.from_config(located(config))
    archive = abandon(Journal(store), args.key, time.time())
    folder = archive.folder if archive else store.folder(args.key)
    if args.json:
        print_json(ok=True, key=args.key, folder=folder)
    else:
        say(f"{args.session_name}: the unfinished rollover is closed.")
        say(f"Its files stay in {folder}")
        say("If the agent has lost the thread, send it note.md from there.")
        say("After a cutover by rewind, `keeper-tui undo` can bring the conversation back instead.")
    return 0
