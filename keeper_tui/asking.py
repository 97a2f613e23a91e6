"""Questions that a command asks on a terminal."""

import sys
from argparse import ArgumentParser

from keeper_core.base.text import printable
from keeper_tui.output import tell


def add_yes_flag(parser: ArgumentParser, what: str = "do it without asking") -> None:
    parser.add_argument("--yes", action="store_true", help=what)


def can_ask() -> bool:
    return bool(sys.stdin and sys.stdin.isatty())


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
