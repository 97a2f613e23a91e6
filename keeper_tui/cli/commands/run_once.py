"""`keeper-tui --run-once`: one pass, for scripts and cron."""

import shlex
from argparse import Namespace
from contextlib import suppress
from functools import partial

from keeper_core.base.errors import BusyError, KeeperError
from keeper_core.base.text import one_line
from keeper_core.config import Config
from keeper_core.keeper import Keeper
from keeper_core.watch.one_pass import Result, run_once
from keeper_tui.cli.output import print_json, say, say_wrapped, show, tell
from keeper_tui.cli.results import each_once, first_failure, result_fields, status_of_stop, warnings_of
from keeper_tui.cli.runner import on_each, progress_for, run_until_stopped

_ACTION_STYLES = {"rollover": "bold green", "checkpoint": "cyan", "deferred": "yellow", "stopped": "bold red"}


def run(args: Namespace, config: Config) -> int:
    passes: dict[str, list[Result]] = {}
    unreached: list[KeeperError] = []
    for gateway, found in run_until_stopped(on_each(config, partial(_one_pass, args))):
        if isinstance(found, KeeperError):
            unreached.append(found)
        else:
            passes[gateway.label] = found
    for error in unreached if passes else unreached[1:]:
        tell(f"keeper-tui: {error}")
    if not passes:
        raise unreached[0]
    return report(args, passes, unreached)


def report(args: Namespace, passes: dict[str, list[Result]], unreached: list[KeeperError]) -> int:
    """Print the results of each Gateway that answered, and return the exit status."""
    results = [result for found in passes.values() for result in found]
    stops = [result.outcome for result in results if result.outcome.action == "stopped"]
    errors = [stop.error for stop in stops if stop.error]
    status = max([0, *map(status_of_stop, errors), *(error.exit_status for error in unreached)])
    errors += unreached
    if args.force and results[0].outcome.action == "deferred":
        status, errors = (
            BusyError.exit_status,
            [BusyError(f"The rollover was deferred: {results[0].outcome.reason}.")],
        )
        tell(f"keeper-tui: {errors[0]}")
    if args.json:
        sessions = [
            result_fields(result, label, dry_run=args.dry_run)
            for label, found in passes.items()
            for result in found
        ]
        print_json(ok=not status, dry_run=args.dry_run, sessions=sessions, **first_failure(errors))
    else:
        for place, (label, found) in enumerate(passes.items()):
            if label:
                say("\n" * bool(place) + f"Gateway {label}")
            _print_report(found, args)
    for stop in stops:
        tell(f"keeper-tui: {stop.key} stopped. {stop.reason}")
    return status


async def _one_pass(args: Namespace, config: Config) -> list[Result]:
    async with Keeper(config) as keeper:
        results = await run_once(
            keeper, only=args.session, force=args.force, dry_run=args.dry_run, on_progress=progress_for(args)
        )
        if not args.dry_run:
            await _notify(keeper, results, with_alerts=not args.session)
        return results


async def _notify(keeper: Keeper, results: list[Result], *, with_alerts: bool) -> None:
    from keeper_core.notify import alerts as alerting
    from keeper_core.notify import webhook
    from keeper_core.sessions import savings as spending

    alerts = []
    with suppress(KeeperError, OSError):  # the pass has done its work, and a bad webhook is named below
        if with_alerts and alerting.wants_alerts(keeper.config):
            alerts = await alerting.fresh_alerts(keeper, await spending.read_recent(keeper))
    for line in (*(alert.text for alert in alerts), await webhook.notify(keeper, results, alerts)):
        if line:
            tell(f"keeper-tui: {line}")


def _print_report(results: list[Result], args: Namespace) -> None:
    if not results:
        say("The Gateway has no sessions yet.")
    elif args.command != "rollover":
        _print_table(results, dry_run=args.dry_run)
    for result in results:
        outcome, archive, note = result.outcome, result.outcome.archive, result.outcome.note
        if outcome.action == "rollover" and (args.command == "rollover" or not args.dry_run):
            say_wrapped(_what_happened(result))
        if archive and args.verbose:
            say(f"  archive  {archive.transcript}\n  sha256   {archive.sha256}")
            say(f"  memory   {note.memory_provider if note else 'none'}")
        if note and not archive and not getattr(args, "hides_note", False):
            say(f"\nThe note that would be sent (memory: {note.memory_provider}):\n\n{note.text}")
    for line in each_once(
        (result.outcome.key, warning) for result in results for warning in warnings_of(result)
    ):
        tell(f"warning: {line}")


def _what_happened(result: Result) -> str:
    outcome, before = result.outcome, result.before
    size = f" at {before.count} tokens" if before else ""
    if not outcome.archive:
        return f"{outcome.key} would be rolled over{size}."
    undo = f" To go back: keeper-tui undo {shlex.quote(outcome.key)}"
    can_undo = outcome.cutover == "rewind" and not (before and before.session.has_own_thread)
    return (
        f"{outcome.key} was rolled over{size}. It is archived ({outcome.archive.manifest.extent}), and the agent "
        f"has its note. Go on chatting as before.{undo * can_undo}"
    )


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
            Text(one_line(outcome.key)),
            str(before.count) if before else "unknown",
            "yes" if result_fields(result)["managed"] else "no",
            Text(outcome.action, _ACTION_STYLES.get(outcome.action, "dim")),
            Text(one_line(outcome.reason)),
        )
    show(table)
