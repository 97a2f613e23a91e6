"""`keeper-tui init`: find the Gateway, choose sessions, and write a first config."""

import re
import shlex
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path
from typing import get_args

from keeper_core.base.errors import ConfigError, GatewayError
from keeper_core.base.text import one_line, plural, printable
from keeper_core.config import Config, normal_key
from keeper_core.config.keys import is_glob
from keeper_core.config.schema import MemoryProvider
from keeper_core.setup.agent_tool import registration
from keeper_core.setup.init.draft import Draft, require_absent
from keeper_core.setup.init.importing import import_script_config
from keeper_core.setup.init.survey import Survey, survey
from keeper_tui.output import say, tell
from keeper_tui.running import run_until_stopped

_ROWS_OFFERED = 20
_QUESTION = (
    "Which should the keeper roll over by itself?\nType numbers (1 3-5), keys or globs. Enter for none."
)
_ECONOMY_QUESTION = (
    "Turn on economy? The keeper then rolls over sooner where a session's own requests show that it pays.\n"
    "That costs less, and loses context more often. Type y, or Enter for no."
)


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = (
        "In a terminal, and without --session or --from, it lists the sessions and asks. It never replaces a "
        "config. With --demo it prints one."
    )
    option = parser.add_argument
    option(
        "--session",
        dest="sessions",
        metavar="KEY",
        type=lambda typed: normal_key(_read_text(typed)),
        action="append",
        default=[],
        help="manage this session, or all that match a glob; may be repeated",
    )
    option(
        "--from",
        dest="source",
        metavar="FILE",
        type=Path,
        help="import openclaw-session-keeper's config.json",
    )
    option(
        "--memory",
        choices=get_args(MemoryProvider),
        default="auto",
        help="default: the provider that is found",
    )
    option(
        "--economy",
        action="store_true",
        help="roll over sooner where a session's own requests show that it pays",
    )
    option("--print", action="store_true", help="print the config instead of writing it")
    option = parser.add_argument_group("a Gateway other than this machine's").add_argument
    option("--url", type=_read_text, help="such as wss://gateway.example")
    option("--token-file", metavar="FILE", type=_read_path, help="a file that holds its token")
    option("--ca-file", metavar="FILE", type=_read_path, help="a PEM certificate to trust for it")


def _read_text(typed: str) -> str:
    if not typed.strip() or not typed.isprintable():
        raise ArgumentTypeError("it is empty, or holds an unprintable sign")
    return typed.strip()


def _read_path(typed: str) -> str:
    return typed if _read_text(typed).startswith("~/") else str(Path(typed).absolute())


def run(args: Namespace, config: Config) -> int:
    only_print = args.print or args.demo
    if not only_print:
        require_absent(config.path)
    draft = import_script_config(args.source) if args.source else Draft()
    draft.gateway = _gateway_table(args, config)
    draft.memory["provider"] = args.memory
    named = [*args.sessions, *filter(None, [args.session])]
    if found := _look_around(draft, args, config):
        draft.warnings += filter(None, map(found.doubt_about, draft.sessions))
        if not (named or args.source) and found.sessions and sys.stdin.isatty():
            named = _ask(found)
            args.economy = args.economy or (bool(named) and _wants_economy())
        _require_known(named, found)
        draft.warnings += filter(None, map(found.doubt_about, named))
    if args.economy:
        draft.thresholds["economy"] = True
    for name in named:
        draft.sessions.setdefault(name, {}).pop("managed", None)
    if only_print:
        say(draft.text().rstrip())
    else:
        draft.write(config.path)
        _report(draft, args, config)
    if draft.left_out:
        tell("\n  ".join([f"\nNot carried over from {args.source}:", *draft.left_out]))
    for warning in draft.warnings:
        tell(f"warning: {warning}")
    return 0


def _gateway_table(args: Namespace, config: Config) -> dict[str, str | None]:
    """A Gateway that was found is not written down, so that the keeper follows it to another port."""
    url = args.url or config.env.get("OPENCLAW_GATEWAY_URL", "").strip()
    given = {"url": url, "token_file": args.token_file, "ca_file": args.ca_file}
    if args.demo:
        if any(given.values()):
            raise ConfigError("--demo brings its own Gateway, so leave out its URL and files.", code="usage")
        return {"url": config.file.gateway.url}
    return {name: value for name, value in given.items() if value}


def _look_around(draft: Draft, args: Namespace, config: Config) -> Survey | None:
    try:
        found = run_until_stopped(survey(draft, config))
    except ConfigError as error:  # it blames a file that does not exist yet
        blamed = re.escape(f"{config.path}: gateway.") + r"(\w+)"
        raise ConfigError(re.sub(blamed, lambda key: _source_of(key[1], args), str(error))) from None
    except GatewayError as error:
        if not args.source:
            raise GatewayError(
                f"{error} Nothing was written; --url names another Gateway.", code=error.code
            ) from None
        draft.warnings.append(f"The sessions and the memory provider were not checked. {error}")
        return None
    tell(f"Found OpenClaw {found.version} at {found.url}, with {plural(len(found.sessions), 'session')}.")
    return found


def _source_of(key: str, args: Namespace) -> str:
    return "OPENCLAW_GATEWAY_URL" if key == "url" and not args.url else f"--{key.replace('_', '-')}"


def _require_known(names: list[str], found: Survey) -> None:
    for name in names:
        if not is_glob(name) and (doubt := found.doubt_about(name)):
            raise ConfigError(doubt, code="usage")


def _ask(found: Survey) -> list[str]:
    rows = [row for row in found.sessions if not row.session.is_background][:_ROWS_OFFERED]
    tell(f"\n{'':4}{'Tokens':>16}  {'Rolls over at':>13}  Session")
    for number, row in enumerate(rows, start=1):
        label = f"  ({row.session.label})" if row.session.label else ""
        tell(
            f"{number:>3} {row.count!s:>16}  {row.limits.rollover:>13,}  {one_line(row.key)}{printable(label)}"
        )
    if unlisted := len(found.sessions) - len(rows):
        tell(f"    and {unlisted:,} more, smaller or run in the background")
    tell(f"\n{_QUESTION}")
    while True:
        if not (answer := _answer()):
            raise ConfigError("No answer was given, so nothing was written.", code="usage")
        try:
            names = read_choice(answer, [row.key for row in rows])
            _require_known(names, found)
        except ConfigError as error:
            tell(str(error))
        else:
            return names


def _wants_economy() -> bool:
    tell(f"\n{_ECONOMY_QUESTION}")
    while (answer := _answer().strip().lower()) not in ("", "n", "no", "y", "yes"):
        tell("Type y or n.")
    return answer.startswith("y")


def _answer() -> str:
    sys.stderr.write("> ")
    sys.stderr.flush()
    return sys.stdin.readline()


def read_choice(answer: str, offered: list[str]) -> list[str]:
    """The keys and globs in an answer such as `1, 3-5 agent:ops:*`."""
    names = []
    for word in re.findall(r"[^\s,]+", printable(answer)):
        if numbers := re.fullmatch(r"(\d{1,9})(?:-(\d{1,9}))?", word):
            first, last = int(numbers[1]), int(numbers[2] or numbers[1])
            if not 1 <= first <= last <= len(offered):
                raise ConfigError(f"{word} is not in the list. Use numbers from 1 to {len(offered)}.")
            names += offered[first - 1 : last]
        else:
            names.append(normal_key(word))
    return list(dict.fromkeys(names))


def _report(draft: Draft, args: Namespace, config: Config) -> None:
    managed = [name for name, table in draft.sessions.items() if table.get("managed", True)]
    program = f"keeper-tui --config {shlex.quote(str(config.path))}" if args.config else "keeper-tui"
    say(f"Wrote {config.path}")
    say(
        f"  managed  {', '.join(managed) or 'nothing yet: list sessions in it, or press `a` in the dashboard'}"
    )
    say(f"  memory   {draft.memory['provider']}")
    say(f"  economy  {'on' if args.economy else 'off; `keeper-tui advise KEY` shows what it would save'}")
    say("\nNext:")
    for arguments, purpose in [
        ("doctor", "check the set-up"),
        ("--run-once --dry-run", "see what the keeper would do"),
        ("service install", "keep it running"),
    ]:
        say(f"  {program} {arguments:<22}# {purpose}")
    if not args.url:
        say(
            f"\nTo let the agent search what was rolled over, give it the recall tool:\n  {registration(config)}"
        )
    if args.source:
        say("\nStop the script's own timer first, or both will roll the same sessions over.")
