"""`keeper-tui context KEY`: what fills a session's prompt."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from keeper_core.base.text import one_line
from keeper_core.bill.recent import WEEK_DAYS
from keeper_core.config import Config, normal_key
from keeper_core.sessions.context import Context, Part
from keeper_tui.cli.output import add_json_flag, print_json, say, say_wrapped, show_figures
from keeper_tui.cli.runner import with_keeper

_SHOWN = 5  # of the parts within a part
_LISTED_BY_FILE = ("workspace_file", "tool_output")


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "The size is the provider's count. Its parts are estimated from their characters."
    parser.add_argument("key", metavar="KEY", type=normal_key, help="the session's name or key")
    parser.add_argument("--all", action="store_true", help="show every file, skill and tool")
    add_json_flag(parser)


def run(args: Namespace, config: Config) -> int:
    context = with_keeper(config, partial(Context.read, key=args.key))
    if args.json:
        listed = [
            each
            for part in context.parts
            for each in (part.smallest() if part.kind in _LISTED_BY_FILE else [part])
        ]
        print_json(
            ok=True,
            key=context.key,
            tokens=context.tokens,
            unit=context.history.unit,
            parts=[_fields(part) for part in sorted(listed, key=lambda part: -part.tokens)],
            fixed_tokens=context.fixed,
            freed_by={"compaction": context.freed_by_compaction, "rollover": context.freed_by_rollover},
        )
    elif context.parts:
        total = Part("system", "Total", context.tokens, sum(part.cost for part in context.parts))
        rows = [*_rows(context, context.parts, show_all=args.all), _row(context, total)]
        show_figures((context.name, "Tokens", "Share", f"Last {WEEK_DAYS} days"), rows)
        say("")
        say_wrapped(context.outlook)
    else:
        say(f"The context of {context.name} is empty.")
    return 0


def _fields(part: Part) -> dict[str, Any]:
    return part._asdict() | {"parts": list(map(_fields, part.parts))}


def _rows(
    context: Context, parts: Sequence[Part], *, show_all: bool, indent: str = ""
) -> Iterator[tuple[str, ...]]:
    shown = parts if show_all or not indent or len(parts) <= _SHOWN + 1 else parts[:_SHOWN]
    for part in shown:
        if indent and len(part.parts) == 1:  # such as a tool that has read one file
            yield _row(context, part.parts[0], indent)
        else:
            yield _row(context, part, indent)
            yield from _rows(context, part.parts, show_all=show_all, indent=f"{indent}  ")
    if rest := parts[len(shown) :]:
        tokens, cost = sum(part.tokens for part in rest), sum(part.cost for part in rest)
        yield _row(context, Part(rest[0].kind, f"{len(rest):,} more", tokens, cost), indent)


def _row(context: Context, part: Part, indent: str = "") -> tuple[str, ...]:
    cost = one_line(context.history.money(part.cost)) if part.cost else "–"
    return indent + part.name, f"{part.tokens:,}", f"{part.tokens / context.tokens:.0%}", cost
