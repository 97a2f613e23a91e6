"""`keeper-tui completion SHELL`: completion of commands, flags and session names, by argcomplete."""

import asyncio
import os
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, cast

import argcomplete

from keeper_core.base.errors import KeeperError
from keeper_core.config import Config, load_config
from keeper_core.config.schema import SessionTable
from keeper_core.sessions.names import Known
from keeper_tui.cli.output import say

_PATIENCE_SECONDS = 1


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = (
        'For bash or zsh, put `eval "$(keeper-tui completion SHELL)"` in its start-up file. For fish, run: '
        "keeper-tui completion fish > ~/.config/fish/completions/keeper-tui.fish"
    )
    parser.add_argument("shell", choices=("bash", "zsh", "fish"))


def run(args: Namespace, config: Config) -> int:
    say(argcomplete.shellcode(["keeper-tui"], use_defaults=False, shell=args.shell))
    return 0


def complete(build_parser: Callable[[Sequence[str]], ArgumentParser]) -> None:
    """Answers the shell, and ends the process."""
    parser = build_parser(os.environ.get("COMP_LINE", "").split())
    argcomplete.autocomplete(parser, always_complete_options=False, default_completer=cast(Any, _values))


def _values(*, prefix: str, action: Any, parsed_args: Namespace, **context: Any) -> list[str]:
    if action.metavar == "SETTING":
        return list(SessionTable.__struct_fields__)
    with suppress(KeeperError, OSError):
        if action.dest == "gateway":
            return [
                gateway.label for gateway in load_config(parsed_args.config).every_gateway if gateway.label
            ]
        if str(action.metavar).startswith("KEY"):
            return sorted(set(_names(load_config(parsed_args.config))))
    is_path = action.metavar in ("PATH", "FILE")
    return list(argcomplete.FilesCompleter()(prefix=prefix, action=action, **context)) if is_path else []


def _names(config: Config) -> Iterator[str]:
    async def ask() -> list[Known]:
        return await asyncio.gather(
            *(Known.of(gateway, _PATIENCE_SECONDS) for gateway in config.every_gateway)
        )

    for known in asyncio.run(ask()):
        for session in (*(known.listed or ()), *known.remembered):
            if session.key.isprintable() and not session.is_background:
                yield from (session.key, known.names.short_key(session.key), known.names.of(session.key))
