"""`keeper-tui advise KEY`: where to roll a session over, going by its own requests."""

from argparse import ArgumentParser, Namespace
from typing import Any

from keeper_core.base.text import one_line, plural
from keeper_core.config import Config, normal_key
from keeper_core.cost.advice import Recommendation
from keeper_core.cost.estimator import PricedThreshold
from keeper_core.cost.pricing import money
from keeper_core.keeper import Keeper
from keeper_core.live.spending import read_history
from keeper_core.policy.assessment import Assessment
from keeper_tui.output import add_json_flag, print_json, say, show_figures, tell
from keeper_tui.running import run_until_stopped


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = (
        "It changes nothing. To have the keeper follow the advice, set economy = true in the config."
    )
    parser.add_argument("key", metavar="KEY", type=normal_key, help="the session's key")
    add_json_flag(parser)


def run(args: Namespace, config: Config) -> int:
    one, found, faults = run_until_stopped(_read(config, args.key))
    bill, limits = found.history.spend.main, one.limits
    notes = [found.verdict, *found.notes(one.rules.min_idle_seconds)]
    if args.json:
        print_json(
            ok=True,
            key=one.key,
            unit=bill.unit if bill else None,
            actual_cost=bill.cost if bill else None,
            restart_tokens=found.history.restart.tokens,
            recommended=_fields(found, found.best) if found.best else None,
            candidates=[_fields(found, option) for option in found.candidates.options if bill],
            in_force={"rollover_tokens": limits.rollover, "why": limits.why},
            notes=notes,
            warnings=faults,
        )
    else:
        cost = f"cost {one_line(money(bill.cost, bill.unit))}" if bill else "are on record"
        say(f"{one.key}: {plural(found.history.spend.calls, 'request')} {cost}.")
        say(f"In force: a rollover at {limits.rollover:,} ({limits.why}).\n")
        if bill and found.candidates.options[1:]:
            _print_candidates(found)
        say("\n".join(notes))
        if found.best and not (one.rules.economy and one.rules.managed):
            say("To have the keeper follow this, set economy = true in the session's table in the config.")
    for fault in faults:
        tell(f"warning: {fault}")
    return 0


async def _read(config: Config, key: str) -> tuple[Assessment, Recommendation, list[str]]:
    async with Keeper(config) as keeper:
        meter, history = await read_history(keeper, key)
        return await keeper.examine(key), Recommendation.of(history), meter.faults


def _fields(found: Recommendation, option: PricedThreshold) -> dict[str, Any]:
    return {
        "rollover_tokens": option.rollover_total_tokens,
        "rollovers": option.rollovers,
        "cost": option.cost,
        "saving_percent": found.candidates.saving_percent(option.cost),
    }


def _print_candidates(found: Recommendation) -> None:
    """Of several thresholds that come to the same, the highest."""
    distinct = {option.cost: option for option in reversed(found.candidates.options)}
    rows = [
        (
            (f"{option.rollover_total_tokens:,}" if option.rollover_total_tokens else "never")
            + ("  ← advised" if option == found.best else ""),
            str(option.rollovers),
            one_line(money(option.cost, found.history.unit)),
            f"{found.candidates.saving_percent(option.cost):.1f}%",
        )
        for option in reversed(distinct.values())
    ]
    show_figures(("Roll over at", "Rollovers", "Cost", "Saving"), rows)
    say("")
