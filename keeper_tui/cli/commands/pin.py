"""`keeper-tui pin KEY`: list, add or remove what every note of a session quotes."""

from argparse import ArgumentParser, Namespace
from textwrap import indent

from keeper_core.actions.pins import WHEN_PINS_ARRIVE, pin, unpin
from keeper_core.base.secret_masks import mask
from keeper_core.config import Config, normal_key
from keeper_tui.cli.output import add_json_flag, print_json, say


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "The agent gets a pin with its next note. Pins belong to this Gateway, and outlast /new."
    parser.add_argument(
        "key", metavar="KEY", type=normal_key, help="the session, or a glob for all that match"
    )
    change = parser.add_mutually_exclusive_group()
    change.add_argument("text", metavar="TEXT", nargs="?", help="pin this text")
    change.add_argument("--remove", metavar="N", type=int, help="remove the pin with this number")
    add_json_flag(parser)


def run(args: Namespace, config: Config) -> int:
    if args.text is not None:
        config = pin(config, args.key, args.text)
    elif args.remove is not None:
        config = unpin(config, args.key, args.remove)
    pins = {number: mask(text)[0] for number, text in enumerate(config.rules_for(args.key).all_pins, 1)}
    if args.json:
        print_json(
            ok=True, key=args.key, pins=[{"number": number, "text": text} for number, text in pins.items()]
        )
    else:
        listed = (f"{number:>2}  {indent(text, '    ').lstrip()}" for number, text in pins.items())
        say("\n".join(listed) or f"{args.session_name} has no pins.")
        if args.text is not None:
            say(WHEN_PINS_ARRIVE)
    return 0
