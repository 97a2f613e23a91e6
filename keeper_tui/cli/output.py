"""Printing for the commands: results to stdout, progress and errors to stderr."""

import errno
import json
import os
import shutil
import sys
import textwrap
import threading
from argparse import SUPPRESS, ArgumentParser
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TextIO

from keeper_core.base.text import one_line, printable

if TYPE_CHECKING:
    from rich.console import RenderableType

JSON_SCHEMA = 1
_PIPE_WIDTH = 400

reader_left = threading.Event()


def add_json_flag(parser: ArgumentParser) -> None:
    # SUPPRESS keeps a --json that stood before the subcommand.
    parser.add_argument("--json", action="store_true", default=SUPPRESS, help="print one JSON object")


def print_json(**fields: Any) -> None:
    """One object on one line."""
    _write_line(json.dumps({"schema": JSON_SCHEMA, **fields}, default=str))


def say(text: str) -> None:
    _write_line(printable(text))


def say_wrapped(text: str, lead: str = "") -> None:
    """Print a paragraph after `lead`, wrapped under itself."""
    say(lead + f"\n{' ' * len(lead)}".join(wrapped(text, len(lead))))


def wrapped(text: str, indent: int = 0) -> list[str]:
    """Break text into lines for a terminal. Paths and keys stay whole, and a pipe gets one line."""
    width = max(40, shutil.get_terminal_size().columns - indent) if sys.stdout.isatty() else sys.maxsize
    return textwrap.wrap(one_line(text), width, break_long_words=False, break_on_hyphens=False) or [""]


def _write_line(line: str) -> None:
    """A reader who has left changes neither the work nor its exit status. A full disk does."""
    try:
        _write(sys.stdout, line)
    except OSError as error:
        if error.errno not in (errno.EPIPE, errno.EIO):
            error.filename = "standard output"  # or the state folder gets the blame
            raise
        reader_left.set()


def tell(text: str) -> None:
    with suppress(OSError):
        _write(sys.stderr, printable(text))


def _write(stream: TextIO, line: str) -> None:
    try:
        stream.write(line + "\n")
        stream.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())  # or it fails again, and at the exit
        raise


def show(styled: "RenderableType") -> None:
    """Rich's tables and text, in colour on a terminal. It reads no markup, and does not wrap for a pipe."""
    from rich.console import Console  # JSON output should not pay for these imports
    from rich.text import Text

    width = None if sys.stdout.isatty() else _PIPE_WIDTH
    console = Console(markup=False, emoji=False, highlight=False, width=width)
    with console.capture() as capture:
        console.print(styled, soft_wrap=isinstance(styled, Text))
    _write_line("\n".join(map(str.rstrip, capture.get().splitlines())))  # Rich pads a table's lines


def show_figures(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """A column of names, and then columns of figures."""
    from rich.table import Column, Table

    figures = (Column(heading, justify="right", no_wrap=True) for heading in headings[1:])
    table = Table(Column(headings[0], overflow="fold"), *figures, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*row)
    show(table)
