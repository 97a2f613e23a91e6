"""`keeper-tui init`: find the Gateway, choose sessions, write the config, and finish the set-up."""

import os
import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from dataclasses import replace
from pathlib import Path
from typing import get_args

from keeper_core.base.errors import ConfigError, GatewayError
from keeper_core.base.text import plural, shorten
from keeper_core.config import Config, load_config, normal_key
from keeper_core.config.gateways import DEFAULT_LABEL, environment_for
from keeper_core.config.keys import is_glob
from keeper_core.config.schema import ConfigFile, ListedGateway, MemoryProvider
from keeper_core.gateway.installation import is_installed, other_profiles
from keeper_core.note.memory import nmem_program
from keeper_core.setup.init.draft import Draft, TomlTable, already_exists, token_path
from keeper_core.setup.init.first_look import survey_for
from keeper_core.setup.init.script_import import import_script_config
from keeper_core.setup.survey import Survey
from keeper_tui.cli.commands.init_finish import finish
from keeper_tui.cli.commands.init_gateway import reach_gateway
from keeper_tui.cli.commands.init_questions import (
    ask_for_sessions,
    known_keys,
    wants_nmem,
    wants_profile,
)
from keeper_tui.cli.output import say, tell
from keeper_tui.cli.questions import add_yes_flag, can_ask
from keeper_tui.cli.runner import run_until_stopped, with_keeper


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = (
        "In a terminal, and without --session or --from, it asks, and Enter takes the advice. Run again, it leaves "
        "the config as it is, and saves new choices in overrides.toml. With --demo it prints a config."
    )
    add_yes_flag(parser, "take the advice for the keeper's own config, and change nothing else")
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
        help="default: the Gateway's own memory search, if it has one",
    )
    option(
        "--economy",
        action="store_true",
        help="roll over sooner where a session's own model calls show that it pays",
    )
    option(
        "--profile",
        dest="profiles",
        metavar="NAME",
        action="append",
        default=[],
        help="add the Gateway of this OpenClaw profile; may be repeated",
    )
    option("--print", action="store_true", help="print the config instead of writing it")
    option = parser.add_argument_group(
        "a Gateway in a container or on a server; in a terminal, init asks for these"
    ).add_argument
    option("--url", type=_read_text, help="such as wss://gateway.example")
    option("--token-file", metavar="FILE", type=_read_path, help="a file that holds its token")
    option("--ca-file", metavar="FILE", type=_read_path, help="a PEM certificate to trust for it")
    option(
        "--tls-fingerprint",
        metavar="SHA256",
        type=_read_text,
        help="of a certificate that OpenClaw generated",
    )


def _read_text(typed: str) -> str:
    if not typed.strip() or not typed.isprintable():
        raise ArgumentTypeError("it is empty, or holds an unprintable sign")
    return typed.strip()


def _read_path(typed: str) -> str:
    return typed if _read_text(typed).startswith("~/") else str(Path(typed).absolute())


def run(args: Namespace, config: Config) -> int:
    only_print = args.print or args.demo
    named = [*args.sessions, *filter(None, [args.session])]
    asks = not (named or args.source or args.yes) and can_ask()
    if os.path.lexists(config.path) and not only_print:
        _choose_again(args, config, named, asks=asks)
    else:
        _first_config(args, config, named, asks=asks)
    if not only_print:
        finish(args, load_config(config.path, config.env), asks=asks)
    return 0


def _choose_again(args: Namespace, config: Config, named: list[str], *, asks: bool) -> None:
    """Save what the user now chooses beside their config, which stays as it is."""
    places = (args.url, args.token_file, args.ca_file, args.tls_fingerprint)
    if args.source or args.profiles or args.memory != "auto" or any(places) or any(map(is_glob, named)):
        raise already_exists(config.path)
    for gateway in load_config(config.path, config.env).every_gateway[: 1 if named else None]:
        found = with_keeper(gateway, Survey.read_with_spend)
        for key, choices in _chosen(args, found, named, asks=asks).items():
            found.config.with_override(key, managed=True, **choices)


def _first_config(args: Namespace, config: Config, named: list[str], *, asks: bool) -> None:
    draft = import_script_config(args.source) if args.source else Draft()
    draft.gateway = _gateway_table(args, config)
    takes_nmem = "nmem_path" in draft.memory or (
        asks and args.memory == "auto" and nmem_program(config) and wants_nmem()
    )
    draft.memory["provider"] = "nmem" if args.memory == "auto" and takes_nmem else args.memory
    profiles = _profiles(draft, args, config, asks=asks)
    if draft.gateway or draft.sessions or is_installed(config.env) or not profiles:
        if asks and not (args.print or args.demo):
            reach_gateway(draft, config)
        _choose_sessions(draft, args, config, named, asks=asks)
        named = []
        if profiles and not (draft.gateway or draft.sessions):
            draft.gateways[DEFAULT_LABEL] = {}
    for profile in profiles:
        _add_profile(draft, args, config, profile, named, asks=asks)
        named = []
    if args.economy:
        draft.thresholds["economy"] = True
    if args.print or args.demo:
        say(draft.text().rstrip())
    else:
        draft.write(config.path)
        say(f"Wrote {config.path}")
        if draft.token:
            say(f"The token is in {token_path(config.path)}, which only you can read.")
    if draft.left_out:
        tell("\n  ".join([f"\nNot carried over from {args.source}:", *draft.left_out]))
    for warning in dict.fromkeys(draft.warnings):
        tell(f"warning: {warning}")


def _profiles(draft: Draft, args: Namespace, config: Config, *, asks: bool) -> list[str]:
    found = [] if args.demo else other_profiles(config.env)
    for profile in set(args.profiles) - set(found):
        fix = f"It has: {', '.join(found)}." if found else "Leave out --profile."
        raise ConfigError(f"This machine has no further OpenClaw profile {profile!r}.", fix, code="usage")
    if args.profiles or asks:
        return list(dict.fromkeys(args.profiles or filter(wants_profile, found)))
    if found:
        tell(f"This machine has further OpenClaw profiles: {', '.join(found)}. --profile NAME adds one.")
    return []


def _choose_sessions(draft: Draft, args: Namespace, config: Config, named: list[str], *, asks: bool) -> None:
    chosen: dict[str, TomlTable] = {name: {} for name in named}
    if found := _survey(draft, args, config):
        chosen = _chosen(args, found, named, asks=asks)
        draft.warnings += filter(None, map(found.doubt_about, [*draft.sessions, *chosen]))
    for name, choices in chosen.items():
        draft.sessions[name] = draft.sessions.get(name, {}) | choices
        draft.sessions[name].pop("managed", None)


def _chosen(args: Namespace, found: Survey, named: list[str], *, asks: bool) -> dict[str, TomlTable]:
    """Show the user's own figures, and return the sessions to manage, each with its settings."""
    tell(f"Found OpenClaw {found.version} at {found.url}, with {plural(len(found.sessions), 'session')}.")
    tell(found.figures)
    if asks and found.sessions:
        keys = ask_for_sessions(found)
    else:
        keys = known_keys(named, found)
        if not keys and args.yes:
            keys = found.recommended
    if found.recommended and not (keys or asks):
        listed = shorten(", ".join(map(found.keeper.names.of, found.recommended)), 200)
        tell(f"With --yes, it would manage {plural(len(found.recommended), 'session')}: {listed}")
    pays = found.economy if asks or args.yes else ()
    return {key: {"economy": True} if args.economy or key in pays else {} for key in keys}


def _add_profile(
    draft: Draft, args: Namespace, config: Config, profile: str, named: list[str], *, asks: bool
) -> None:
    """One that is down is listed all the same, without sessions."""
    tell(f"\nThe profile {profile}:")
    own, file = (
        Draft(memory={"provider": "auto" if args.memory == "nmem" else args.memory}),
        ConfigFile(gateways={profile: ListedGateway(profile=profile)}),
    )
    try:
        _choose_sessions(
            own, args, replace(config, env=environment_for(file, profile, config.env)), named, asks=asks
        )
    except GatewayError:
        if named:
            raise
        own.warnings.append(
            f"The Gateway of the profile {profile} does not answer, so it has no sessions yet."
        )
    draft.gateways[profile.lower()] = {"profile": profile} | (
        {"sessions": own.sessions} if own.sessions else {}
    )
    draft.warnings += own.warnings
    if own.memory["provider"] != draft.memory["provider"] != "auto":
        draft.gateways[profile.lower()]["memory"] = own.memory["provider"]


def _gateway_table(args: Namespace, config: Config) -> dict[str, str | None]:
    """A Gateway that was found is not written down, so that the keeper follows it to another port."""
    url = args.url or config.env.get("OPENCLAW_GATEWAY_URL", "").strip()
    given = {
        "url": url,
        "token_file": args.token_file,
        "ca_file": args.ca_file,
        "tls_fingerprint": args.tls_fingerprint,
    }
    if args.demo:
        if any(given.values()):
            raise ConfigError("--demo brings its own Gateway, so leave out its URL and files.", code="usage")
        return {"url": config.file.gateway.url}
    return {name: value for name, value in given.items() if value}


def _survey(draft: Draft, args: Namespace, config: Config) -> Survey | None:
    try:
        return run_until_stopped(survey_for(draft, config))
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


def _source_of(key: str, args: Namespace) -> str:
    return "OPENCLAW_GATEWAY_URL" if key == "url" and not args.url else f"--{key.replace('_', '-')}"
