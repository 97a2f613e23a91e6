"""The `keeper-tui` command line. Only the command that runs is imported, so scripts start fast."""

import argparse
import io
import logging
import os
import sys
import tempfile
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, NoReturn

from keeper_core.base.errors import ConfigError, KeeperError
from keeper_core.base.version import __version__
from keeper_core.config import Config, default_config_path, load_config, normal_key
from keeper_tui.cli.log import log_to, report_crash, stop_logging
from keeper_tui.cli.output import print_json, tell

EVERYDAY = {
    "init": "set the keeper up, or look over the set-up again",
    "status": "say who is watching, and what comes next for each session",
    "rollover": "preview a session's rollover, ask, and make it",
    "compact": "replace a session's older context by the note",
    "undo": "bring a session's previous generation back",
    "spend": "show where the money went, and what rollovers have saved",
    "context": "show what fills a session's prompt, and what each part costs",
    "advise": "list what would lower the bill, largest saving first",
    "recall": "ask a session's past a question",
    "pin": "list, add or remove what every note of a session quotes",
    "doctor": "check the set-up, and mend it with --fix",
}
OTHERS = {
    "manage": "let the keeper roll a session over by itself",
    "unmanage": "leave a session's rollovers to you",
    "snooze": "keep the keeper off a session for a while",
    "set": "change one setting for one session",
    "forget": "keep messages out of notes and recall, or delete it all",
    "history": "list checkpoints, rollovers, compactions, undos and resets",
    "archive": "list, read, search and verify archived generations",
    "resume": "hand a note to a session that OpenClaw has reset",
    "abandon": "close a rollover that cannot be finished",
    "cost": "estimate what rolling over saves",
    "service": "run --watch under systemd or launchd",
    "companion": "install the plugin that brings /keeper to your chats",
    "mcp": "serve recall to the agent as a tool, over stdio",
    "completion": "print the completion script for bash, zsh or fish",
}
SUBCOMMANDS = EVERYDAY | OTHERS
# These read no config here, as they must work while the file is absent or broken.
WITHOUT_CONFIG = ("init", "doctor", "service", "completion")
CHOICES = ("manage", "unmanage", "snooze", "set")
WITHOUT_JSON = ("init", "service", "mcp", "completion")
SAVING = (*CHOICES, "pin", "undo", "forget")  # a mistyped key would save a choice that never applies
ON_ONE_GATEWAY = ("spend", "archive", "recall", "cost", "advise", "companion")
DESCRIPTION = """\
Roll long OpenClaw sessions over to a fresh context without losing the thread.
With no command, open the dashboard. For a KEY, a session's label or a unique
short name such as `main` will do."""
EXIT_STATUSES = """\
exit status: 0 done, nothing due or deferred; 1 a step failed; 2 bad usage or
config; 3 Gateway unreachable or refusing; 4 a rollover, compaction, undo,
resume or abandon that you asked for was deferred"""
INTERRUPTED = 130


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options, allow_abbrev=False)
        # SUPPRESS lets these stand on either side of a subcommand.
        source = self.add_argument_group("where to look")
        source.add_argument(
            "--config", type=Path, metavar="PATH", default=argparse.SUPPRESS, help="use this config file"
        )
        source.add_argument(
            "--gateway",
            metavar="NAME",
            default=argparse.SUPPRESS,
            help="of the config's Gateways, only this one",
        )
        source.add_argument(
            "--demo",
            action="store_true",
            default=argparse.SUPPRESS,
            help="use a stand-in Gateway, and touch nothing of yours",
        )

        self.add_argument(
            "--verbose",
            action="store_true",
            default=argparse.SUPPRESS,
            help="show each step, with hashes and paths",
        )

    def error(self, message: str) -> NoReturn:
        raise ConfigError(f"{message}. See `{self.prog} --help`.", code="usage")


def module_of(command: str) -> ModuleType:
    return import_module(f"keeper_tui.cli.commands.{'choices' if command in CHOICES else command}")


def _listed(heading: str, commands: dict[str, str]) -> str:
    return "\n".join([f"{heading}:", *(f"  {name:<12}{summary}" for name, summary in commands.items())])


def build_parser(argv: Sequence[str]) -> Parser:
    parser = Parser(
        prog="keeper-tui",
        usage="%(prog)s [COMMAND] [options]",
        description="\n\n".join(
            [DESCRIPTION, _listed("everyday commands", EVERYDAY), _listed("other commands", OTHERS)]
        ),
        epilog=EXIT_STATUSES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.set_defaults(config=None, gateway=None, demo=False, verbose=False)
    parser.add_argument("--version", action="version", version=f"keeper-tui {__version__}")
    mode = parser.add_mutually_exclusive_group().add_argument
    mode("--read-only", action="store_true", help="dashboard: ask only for the read scope, offer no action")
    mode("--auto", action="store_true", help="dashboard: also roll sessions over, as --watch does")
    mode("--run-once", action="store_true", help="list every session, act on the managed ones that are due")
    mode("--watch", action="store_true", help="roll managed sessions over as they fall due, with no screen")
    option = parser.add_argument
    option(
        "--session",
        metavar="KEY",
        type=normal_key,
        help="select this session; with --run-once, only this one",
    )
    option("--force", action="store_true", help="with --run-once --session: roll it over now, due or not")
    option("--dry-run", action="store_true", help="with --run-once: say what would happen, change nothing")
    option("--json", action="store_true", help="with --run-once, one JSON object; with --watch, JSON lines")
    parser.set_defaults(command=None)
    if "--run-once" in argv and all(word.startswith("--") and word != "--help" for word in argv):
        return parser  # cron's usual call, which names no command
    subcommands = parser.add_subparsers(
        dest="command", metavar="COMMAND", prog=parser.prog, help=argparse.SUPPRESS
    )
    for name, summary in SUBCOMMANDS.items():
        subparser = subcommands.add_parser(name, description=f"{summary[0].upper()}{summary[1:]}.")
        if name in argv:
            module_of(name).add_arguments(subparser)
    return parser


def parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = build_parser(argv)
    args, rest = parser.parse_known_args(argv)
    if args.command == "recall" and not any(word.startswith("--") for word in rest):
        args.words += rest  # a question may follow an option, or begin with a dash
    elif rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    if args.command and args.session and getattr(args, "key", "") is None:
        args.key = args.session
    takes_session = args.command in (None, "init", "cost") or getattr(args, "key", None) == args.session
    mistakes = {
        f"{args.command} takes no --session, or names another session": args.session and not takes_session,
        f"{args.command} takes no --json": args.json and args.command in WITHOUT_JSON,
        "completion takes no --config, --gateway or --demo": args.command == "completion"
        and (args.config or args.gateway or args.demo),
        "--demo brings its own config, so leave out --config": args.demo and args.config,
        "--session needs a key": args.session == "",
        "--gateway needs a name": args.gateway == "",
        "init takes --profile or --url, and no --gateway": args.command == "init" and args.gateway,
        "--force needs --run-once and --session KEY": args.force and not (args.run_once and args.session),
        "--dry-run needs --run-once": args.dry_run
        and not (args.run_once or args.command in ("rollover", "compact")),
        "--json needs --run-once or --watch": args.json and not (args.run_once or args.watch or args.command),
        "--watch takes no --session: list the sessions in the config": args.watch and args.session,
        f"{args.command} does not go with --run-once, --watch, --auto or --read-only": args.command
        and (args.run_once or args.watch or args.auto or args.read_only),
    }
    for mistake, made in mistakes.items():
        if made:
            parser.error(mistake)
    if not args.command:
        if args.run_once:
            args.command = "run_once"
        elif args.watch:
            args.command = "watch"
        else:
            args.command = "dashboard"
    return args


def open_config(args: argparse.Namespace) -> AbstractContextManager[Config]:
    if args.demo:
        from keeper_core.demo import running_demo

        return running_demo(with_past=args.command not in WITHOUT_CONFIG)
    if args.command in WITHOUT_CONFIG:
        return nullcontext(Config((args.config or default_config_path()).absolute(), env=os.environ))
    return nullcontext(load_config(args.config))


def aim(args: argparse.Namespace, config: Config) -> Config:
    """Put the session's whole key in place of what was typed, note its name, and return its Gateway's config."""
    if args.command in WITHOUT_CONFIG:
        return config
    config = config.picked(args.gateway) if args.gateway else config
    if args.command == "recall" and args.words and not args.all and args.handle is None:
        args.key = normal_key(args.words[0])
    if name := next((name for name in ("key", "session") if getattr(args, name, None)), None):
        from keeper_core.sessions.names import find_session
        from keeper_tui.cli.runner import waited_for

        found = waited_for(find_session(config, getattr(args, name), must_exist=args.command in SAVING))
        setattr(args, name, found.key)
        args.session_gateway, args.session_name = found.config.label, found.name
        return config if args.command == "dashboard" else found.config
    if args.command in ON_ONE_GATEWAY and config.every_gateway[1:]:
        tell(f"This is the Gateway {config.label}. For another, add --gateway NAME.")
    return config


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    if "_ARGCOMPLETE" in os.environ:
        module_of("completion").complete(build_parser)
    sys.stdout, sys.stderr = sys.stdout or io.StringIO(), sys.stderr or io.StringIO()  # None once closed
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # whatever locale cron or a service manager gives
    state_dir = None
    try:
        args = parse(argv)
        with open_config(args) as config:
            state_dir = None if args.demo else config.state_dir  # the demo's is removed on the way out
            start_logging(args, config)
            config = aim(args, config)
            return int(module_of(args.command).run(args, config))
    except (KeeperError, OSError) as error:
        return fail(KeeperError.of(error), argv)
    except Exception as error:
        return fail(report_crash(error, state_dir or Path(tempfile.mkdtemp(prefix="keeper-tui-"))), argv)
    except KeyboardInterrupt:
        fix = "The next run finishes any rollover that was under way."
        fail(KeeperError("Interrupted.", fix, code="interrupted"), argv)
        return INTERRUPTED
    finally:
        stop_logging()


def start_logging(args: argparse.Namespace, config: Config) -> None:
    level = logging.DEBUG if args.verbose else logging.INFO
    if args.command in ("dashboard", "watch"):
        log_to(config.state_dir, level)
    if args.verbose and args.command != "dashboard":
        log_to(None, level)


def fail(error: KeeperError, argv: Sequence[str]) -> int:
    tell(f"keeper-tui: {error}")
    if "--json" in argv:
        contract = (
            {"dry_run": "--dry-run" in argv, "sessions": []}
            if {"--run-once", "rollover", "compact"} & {*argv}
            else {}
        )
        print_json(ok=False, **contract, error={"code": error.code, "message": str(error)})
    return error.exit_status
