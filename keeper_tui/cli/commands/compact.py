"""`keeper-tui compact KEY`: preview a session's compaction, ask, and make it."""

import math
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from functools import partial

from keeper_core.actions.compactions import compact, preview_compaction
from keeper_core.bill.ledger import SessionBill
from keeper_core.config import Config
from keeper_core.keeper import Keeper
from keeper_core.policy.assessment import Assessment
from keeper_core.rollover.compaction_plan import CompactionPlan
from keeper_core.rollover.outcome import Outcome, Result
from keeper_tui.cli.commands.rollover import add_cut_arguments, show_preview
from keeper_tui.cli.commands.run_once import Request, report
from keeper_tui.cli.output import tell
from keeper_tui.cli.questions import agrees, can_ask
from keeper_tui.cli.runner import progress_for, with_keeper


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "The newest turns stay word for word. It needs `companion install --compaction`."
    add_cut_arguments(parser)


def run(args: Namespace, config: Config) -> int:
    request = Request(
        args.key, True, args.dry_run, args.json, args.verbose, with_table=False, what="compaction"
    )
    plan, cannot_ask = None, not (args.yes or args.dry_run or can_ask())
    if cannot_ask:
        request = replace(request, dry_run=True, with_note=args.verbose)
    elif not (args.yes or args.dry_run):
        before, previewed = with_keeper(config, partial(_preview, args))
        if isinstance(previewed, Outcome):
            return report(request, {config.label: [Result(before, previewed)]}, [])
        if not agrees("Compact it?"):
            tell("Nothing was changed.")
            return 0
        plan = previewed
    work = partial(compact, key=args.key, plan=plan, dry_run=request.dry_run, on_progress=progress_for(args))
    status = report(request, {config.label: [with_keeper(config, work)]}, [])
    if cannot_ask:
        tell("Nothing was changed. Add --yes to do it.")
    return status


async def _preview(args: Namespace, keeper: Keeper) -> tuple[Assessment, CompactionPlan | Outcome]:
    # These bring in Textual, which a script does without.
    from keeper_tui.dashboard.widgets.outlook import Outlook
    from keeper_tui.dashboard.widgets.plan_facts import compaction_facts

    before = await keeper.examine(args.key)
    plan = await preview_compaction(keeper, args.key, progress_for(args))
    if isinstance(plan, CompactionPlan):
        history = (await SessionBill.read(keeper, args.key, before.session, since=math.inf)).history
        show_preview(before.title, compaction_facts(plan, Outlook(before, history)))
    return before, plan
