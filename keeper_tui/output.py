"""Printing for the commands: results to stdout, progress and errors to stderr."""

import json
import sys
from typing import TYPE_CHECKING, Any

from keeper_core.text import printable

if TYPE_CHECKING:
    from rich.console import Console

JSON_SCHEMA = 1
_PIPE_WIDTH = 400


def print_json(**fields: Any) -> None:
    """One object on one line."""
    sys.stdout.write(json.dumps({"schema": JSON_SCHEMA, **fields}, default=str) + "\n")
    sys.stdout.flush()


def say(text: str) -> None:
    sys.stdout.write(printable(text) + "\n")
    sys.stdout.flush()


def tell(text: str) -> None:
    sys.stderr.write(printable(text) + "\n")


def console() -> "Console":
    """For tables. It reads no markup, and does not wrap what goes to a pipe."""
    from rich.console import Console  # JSON output should not pay for this import

    return Console(
        markup=False, emoji=False, highlight=False, width=None if sys.stdout.isatty() else _PIPE_WIDTH
    )
