"""`keeper-tui rollover KEY`: preview a session's rollover, ask, and make it."""

import math
from argparse import SUPPRESS, ArgumentParser, Namespace
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

from keeper_core.actions.rollovers import preview, roll_over
from keeper_core.bill.ledger import SessionBill
from keeper_core.config import Config, normal_key
from keeper_core.keeper import Keeper
from keeper_core.policy.assessment import Assessment
from keeper_core.rollover.outcome import Outcome, Result
from keeper_core.rollover.plan import Plan
from keeper_tui.cli.commands.run_once import Request, report, run_pass
from keeper_tui.cli.output import add_json_flag, tell, wrapped
from keeper_tui.cli.questions import add_yes_flag, agrees, can_ask
from keeper_tui.cli.runner import progress_for, with_keeper

_LABEL_WIDTH = 9


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "It does so whatever the session's size, but never while the session is working."
    add_cut_arguments(parser)


def add_cut_arguments(parser: ArgumentParser) -> None:
    """Add what `rollover` and `compact` both take."""
    parser.add_argument("key", metavar="KEY", type=normal_key, help="the session's name or key")
    parser.add_argument(
        "--dry-run", action="store_true", default=SUPPRESS, help="print the note, and change nothing"
    )
    add_yes_flag(parser)
    add_json_flag(parser)


def run(args: Namespace, config: Config) -> int:
    request = Request(args.key, True, args.dry_run, args.json, args.verbose, with_table=False)
    on_progress = progress_for(args)
    if args.yes or args.dry_run:
        return run_pass(request, config, on_progress)
    if not can_ask():
        status = run_pass(replace(request, dry_run=True, with_note=args.verbose), config, on_progress)
        tell("Nothing was changed. Add --yes to do it.")
        return status
    before, plan = with_keeper(config, partial(_preview, args))
    if isinstance(plan, Outcome):
        return report(request, {config.label: [Result(before, plan)]}, [])
    if not agrees("Roll it over?" if plan else "Its last rollover is unfinished. Finish it?"):
        tell("Nothing was changed.")
        return 0
    result = with_keeper(
        config, partial(roll_over, key=args.key, plan=plan, before=before, on_progress=on_progress)
    )
    return report(request, {config.label: [result]}, [])


async def _preview(args: Namespace, keeper: Keeper) -> tuple[Assessment, Plan | Outcome | None]:
    """Make the plan and show it. There is none while an earlier rollover is unfinished."""
    from keeper_tui.dashboard.widgets.outlook import (
        Outlook,  # these bring in Textual, which a script does without
    )
    from keeper_tui.dashboard.widgets.plan_facts import plan_facts

    before = await keeper.examine(args.key)
    plan = None if before.unfinished else await preview(keeper, args.key, progress_for(args))
    if isinstance(plan, Plan):
        history = (await SessionBill.read(keeper, args.key, before.session, since=math.inf)).history
        facts = plan_facts(plan, Outlook(before, history), keeper.config, compact=True, has_keys=False)
        show_preview(before.title, facts)
    return before, plan


def show_preview(name: str, facts: Iterable[tuple[str, Sequence[tuple[str, str]]]]) -> None:
    tell(f"{'Session':<{_LABEL_WIDTH}}{name}")
    for label, spans in facts:
        lines = wrapped("".join(text for text, _ in spans), _LABEL_WIDTH)
        tell(label.ljust(_LABEL_WIDTH) + f"\n{' ' * _LABEL_WIDTH}".join(lines))
