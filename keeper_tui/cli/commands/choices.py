"""`keeper-tui manage`, `unmanage`, `snooze` and `set`: the choices that the dashboard saves, as commands."""

import time
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from typing import Any

from keeper_core.actions.choices import NOW_DUE, Effect, foresee, snooze_seconds
from keeper_core.base.errors import KeeperError
from keeper_core.base.secret_masks import mask
from keeper_core.base.text import iso_stamp, local_time
from keeper_core.config import Config, normal_key
from keeper_core.config.parser import read_setting
from keeper_core.policy.warnings import unwatched
from keeper_core.state.names import Names
from keeper_core.state.presence import Presence
from keeper_core.state.store import Store
from keeper_tui.cli.output import add_json_flag, print_json, say, tell
from keeper_tui.cli.questions import add_yes_flag, agrees, can_ask
from keeper_tui.cli.runner import waited_for


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = (
        "It is saved in overrides.toml, beside the config. A running keeper follows within seconds."
    )
    option, command = parser.add_argument, parser.prog.split()[-1]
    option("key", metavar="KEY", type=normal_key, help="the session's name or key")
    if command == "snooze":
        option("seconds", metavar="DURATION", type=snooze_seconds, help="such as 30m, 4h, 1d or 2w; or off")
    elif command == "manage":
        option(
            "--economy",
            action="store_true",
            help="roll it over sooner, where its model calls show that it pays",
        )
    elif command == "set":
        option("name", metavar="SETTING", help="a key of a session's table, such as rollover_tokens")
        option("value", metavar="VALUE", nargs="?", help="leave it out to go back to the config's")
    add_yes_flag(parser, "do not ask, even if that starts a rollover")
    add_json_flag(parser)


def save_choices(args: Namespace, config: Config, **choices: Any) -> tuple[Config, Effect]:
    """Save choices for `args.key`. On a terminal, ask first if they would start a rollover."""
    effect = waited_for(foresee(config, args.key, **choices))
    if effect.starts_rollover:
        if can_ask() and not (args.yes or agrees(f"{NOW_DUE} Go on?")):
            raise KeeperError("Nothing was saved.", code="declined")
        effect = replace(effect, warnings=(NOW_DUE, *effect.warnings))
    return config.with_override(args.key, **choices), effect


def run(args: Namespace, config: Config) -> int:
    choices = _choices(args)
    config, effect = save_choices(args, config, **choices)
    rules, now, warnings = config.rules_for(args.key), time.time(), list(effect.warnings)
    if args.command == "manage":
        warnings += filter(None, [unwatched(Presence.read(config, Store.from_config(config), now), 1, now)])
    elif args.command != "unmanage" and not rules.managed:
        warnings.append("It is not managed, so the keeper rolls it over only when you ask.")
    if choices.get("label"):
        warnings += _rename(config, args.key, rules.label)
    in_force = {name: _shown(getattr(rules, name)) for name in choices}
    if args.json:
        if "snoozed_until" in in_force:
            in_force["snoozed_until"] = iso_stamp(rules.snoozed_until) if rules.snoozed_until else None
        print_json(ok=True, key=args.key, gateway=config.label or None, settings=in_force, warnings=warnings)
    else:
        say(f"{args.session_name}{config.label and f' on {config.label}'}: {_describe(args, in_force)}.")
    for warning in warnings:
        tell(f"warning: {warning}")
    return 0


def _rename(config: Config, key: str, label: str) -> list[str]:
    """Store a session's new name, and warn if that is not its label."""
    store = Store.from_config(config)
    names = Names.load(store)
    names.relabel(key, label)
    names.save(store)
    if names.of(key) == names.labels[key]:
        return []
    return [f"That label would not tell it from another session, so its name is {names.of(key)}."]


def _choices(args: Namespace) -> dict[str, Any]:
    match args.command:
        case "manage":
            return {"managed": True, "held": None} | ({"economy": True} if args.economy else {})
        case "unmanage":
            return {"managed": False}
        case "snooze":
            return {"snoozed_until": time.time() + args.seconds if args.seconds else None}
    return read_setting(args.name, args.value)


def _shown(value: object) -> object:
    return mask(value)[0] if isinstance(value, str) else value


def _describe(args: Namespace, in_force: dict[str, Any]) -> str:
    match args.command:
        case "manage":
            if args.economy:
                return (
                    "managed with economy, so a running keeper rolls it over, or compacts it, when that pays"
                )
            return "managed, so a running keeper rolls it over when it is due"
        case "unmanage":
            return "not managed, so it is rolled over only when you ask"
        case "snooze":
            until = in_force["snoozed_until"]
            return f"snoozed until {local_time(until)}" if until else "no longer snoozed"
    ((name, value),) = in_force.items()
    if isinstance(value, bool):
        value = str(value).lower()
    elif isinstance(value, int | float):
        value = f"{value:,}".removesuffix(".0")
    elif not value:
        value = "empty" if value == "" else "the default for its model"
    return f"{name} is {'back to' if args.value is None else 'now'} {value}"
