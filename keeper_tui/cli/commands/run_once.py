"""`keeper-tui --run-once`: one pass, for scripts and cron."""

from argparse import Namespace
from dataclasses import dataclass

from keeper_core.base.cautions import concerns
from keeper_core.base.errors import BusyError, KeeperError
from keeper_core.base.progress import OnProgress
from keeper_core.base.text import one_line, pasted_command
from keeper_core.config import Config
from keeper_core.keeper import Keeper
from keeper_core.rollover.outcome import Result
from keeper_core.watch.one_pass import run_once
from keeper_tui.cli.output import print_json, say, say_wrapped, show, tell
from keeper_tui.cli.results import each_once, first_failure, result_fields, status_of_stop, warnings_of
from keeper_tui.cli.runner import on_each, progress_for, run_until_stopped

_ACTION_STYLES = {
    "rollover": "bold green",
    "compact": "green",
    "checkpoint": "cyan",
    "deferred": "yellow",
    "stopped": "bold red",
}


@dataclass(frozen=True)
class Request:
    """What a pass is to do, and how to print it."""

    only: str | None
    force: bool
    dry_run: bool
    as_json: bool
    verbose: bool
    with_table: bool = True
    with_note: bool = True  # of a dry run
    what: str = "rollover"  # is forced


def run(args: Namespace, config: Config) -> int:
    request = Request(args.session, args.force, args.dry_run, args.json, args.verbose)
    return run_pass(request, config, progress_for(args))


def run_pass(request: Request, config: Config, on_progress: OnProgress | None) -> int:
    async def one_pass(gateway: Config) -> list[Result]:
        async with Keeper(gateway) as keeper:
            return await run_once(
                keeper,
                only=request.only,
                force=request.force,
                dry_run=request.dry_run,
                on_progress=on_progress,
                on_news=lambda line: tell(f"keeper-tui: {line}"),
            )

    passes: dict[str, list[Result]] = {}
    unreached: list[KeeperError] = []
    for gateway, found in run_until_stopped(on_each(config, one_pass)):
        if isinstance(found, KeeperError):
            unreached.append(found)
        else:
            passes[gateway.label] = found
    for error in unreached if passes else unreached[1:]:
        tell(f"keeper-tui: {error}")
    if not passes:
        raise unreached[0]
    return report(request, passes, unreached)


def report(request: Request, passes: dict[str, list[Result]], unreached: list[KeeperError]) -> int:
    """Print the results of each Gateway that answered, and return the exit status."""
    results = [result for found in passes.values() for result in found]
    stops = [result for result in results if result.outcome.action == "stopped"]
    errors = [stop.outcome.error for stop in stops if stop.outcome.error]
    status = max([0, *map(status_of_stop, errors), *(error.exit_status for error in unreached)])
    errors += unreached
    if request.force and results[0].outcome.action == "deferred":
        status, errors = (
            BusyError.exit_status,
            [BusyError(f"The {request.what} was deferred: {results[0].outcome.reason}.")],
        )
        tell(f"keeper-tui: {errors[0]}")
    if request.as_json:
        sessions = [
            result_fields(result, label, dry_run=request.dry_run)
            for label, found in passes.items()
            for result in found
        ]
        print_json(ok=not status, dry_run=request.dry_run, sessions=sessions, **first_failure(errors))
    else:
        for place, (label, found) in enumerate(passes.items()):
            if label:
                if place > 0:
                    say("")
                say(f"Gateway {label}")
            _print_report(found, request)
    for stop in stops:
        tell(f"keeper-tui: {stop.name} stopped. {stop.outcome.reason}")
    return status


def _print_report(results: list[Result], request: Request) -> None:
    if not results:
        say("The Gateway has no sessions yet.")
    elif request.with_table:
        _print_table(results, dry_run=request.dry_run)
    for result in results:
        outcome, archive, note = result.outcome, result.outcome.archive, result.outcome.note
        if outcome.action in ("rollover", "compact") and (not request.with_table or not request.dry_run):
            say_wrapped(_what_happened(result))
        if archive and request.verbose:
            say(f"  archive  {archive.transcript}\n  sha256   {archive.sha256}")
            say(f"  memory   {note.memory_provider if note else 'none'}")
        if note and not archive and request.with_note:
            say(f"\nThe note that would be sent (memory: {note.memory_provider}):\n\n{note.text}")
    shown = list if request.verbose else concerns
    for line in each_once((result.name, each) for result in results for each in shown(warnings_of(result))):
        tell(f"warning: {line}")


def _what_happened(result: Result) -> str:
    outcome, before = result.outcome, result.before
    size = f" at {before.count} tokens" if before else ""
    if not outcome.archive:
        return (
            f"{result.name} would be {'compacted' if outcome.action == 'compact' else 'rolled over'}{size}."
        )
    if outcome.action == "compact":
        return f"{result.name} was compacted{size}. The agent has its note, its newest turns and recall."
    words = (
        f"{result.name} was rolled over{size}. It is archived ({outcome.archive.manifest.extent}), and the agent "
        "has its note. Go on chatting as before."
    )
    if outcome.can_be_undone:
        words += (
            f" To go back: {pasted_command('undo', result.name, gateway=before.gateway if before else '')}"
        )
    return words


def _print_table(results: list[Result], *, dry_run: bool) -> None:
    from rich.table import Column, Table  # JSON output should not pay for these imports
    from rich.text import Text

    session, tokens = Column("Session", overflow="fold"), Column("Tokens", justify="right")
    table = Table(
        session, tokens, "Managed", "Would do" if dry_run else "Action", "Why", box=None, pad_edge=False
    )
    for result in results:
        outcome, before = result.outcome, result.before
        table.add_row(
            Text(one_line(result.name)),
            str(before.count) if before else "unknown",
            "yes" if result_fields(result)["managed"] else "no",
            Text(outcome.action, _ACTION_STYLES.get(outcome.action, "dim")),
            Text(one_line(outcome.reason)),
        )
    show(table)
