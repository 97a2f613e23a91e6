"""`keeper-tui abandon KEY`: close a rollover that cannot be finished."""

import time
from argparse import ArgumentParser, Namespace

from keeper_core.config import Config, normal_key
from keeper_core.journal import Journal
from keeper_core.rollover import abandon
from keeper_core.store import Store
from keeper_tui.output import say


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "It changes nothing on the Gateway, and keeps the archive and the note."
    parser.add_argument("key", metavar="KEY", type=normal_key, help="the session's key")


def run(args: Namespace, config: Config) -> int:
    store = Store.from_config(config)
    archive = abandon(Journal(store), args.key, time.time())
    say(f"{args.key}: the unfinished rollover is closed.")
    say(f"Its files stay in {archive.folder if archive else store.folder(args.key)}")
    say("If the agent has lost the thread, send it note.md from there, or try `keeper-tui undo`.")
    return 0
