"""Questions that a command asks on a terminal."""

import sys
from argparse import ArgumentParser, Namespace

from keeper_core.base.text import printable
from keeper_tui.cli.output import say, tell


def add_yes_flag(parser: ArgumentParser, what: str = "do it without asking") -> None:
    parser.add_argument("--yes", action="store_true", help=what)


def can_ask() -> bool:
    return bool(sys.stdin and sys.stdin.isatty())


def is_agreed(args: Namespace, change: str, question: str, *, by_default: bool = False) -> bool:
    """Say what will change, and ask unless there is a --yes. Without a terminal, the answer is no."""
    (tell if getattr(args, "json", False) else say)(change)
    if args.yes or (can_ask() and agrees(question, by_default=by_default)):
        return True
    tell("Nothing was changed." + ("" if can_ask() else " Add --yes to do it."))
    return False


def agrees(question: str, *, by_default: bool = False) -> bool:
    """Ask for a yes or a no. Enter gives the default, and the end of the input is a no."""
    while answer := read_answer(f"{question} [{'Y/n' if by_default else 'y/N'}] "):
        if (word := answer.strip().lower()) in ("", "n", "no", "y", "yes"):
            return word.startswith("y") if word else by_default
        tell("Type y or n.")
    return False


def read_answer(prompt: str = "> ") -> str:
    """One line from the terminal. Empty at the end of the input."""
    sys.stderr.write(printable(prompt))
    sys.stderr.flush()
    return sys.stdin.readline()
