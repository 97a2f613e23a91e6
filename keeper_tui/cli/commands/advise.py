"""`keeper-tui advise`: every saving on the Gateway, or where to roll one session over."""

from argparse import ArgumentParser, Namespace
from functools import partial
from typing import Any, get_args

from keeper_core.advice.savings import Kind, Saving, total_of
from keeper_core.advice.simulation import PricedThreshold
from keeper_core.advice.thresholds import Recommendation
from keeper_core.base.errors import ConfigError
from keeper_core.base.text import one_line, pasted_command, plural
from keeper_core.bill.ledger import ADVICE_DAYS, Ledger, SessionBill, advice_start
from keeper_core.config import Config, normal_key
from keeper_core.keeper import Keeper
from keeper_core.policy.assessment import Assessment
from keeper_core.prices.charges import Spend
from keeper_core.prices.rates import TOKENS, WEIGHTS_IN_WORDS
from keeper_core.sessions.causes import Cause, find_causes
from keeper_core.sessions.savings import savings_in
from keeper_core.setup.changes import Change, ChangeLog
from keeper_core.setup.effects import Effect, effects
from keeper_core.setup.fixes import for_saving
from keeper_tui.cli.offers import offer
from keeper_tui.cli.output import add_json_flag, print_json, say, say_wrapped, show_figures, tell
from keeper_tui.cli.questions import add_yes_flag
from keeper_tui.cli.runner import with_keeper

_SAVINGS_SHOWN, _CAUSES_SHOWN = 10, 5
_TAKEN_OTHERWISE = ("economy", "compaction", "long_turns")


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = (
        f"It replays about the last {ADVICE_DAYS} days of model calls. Only --apply changes anything."
    )
    option, kinds = parser.add_argument, [kind for kind in get_args(Kind) if kind not in _TAKEN_OTHERWISE]
    option("key", metavar="KEY", type=normal_key, nargs="?", help="compare thresholds for this session")
    option("--all", action="store_true", help="show every row, and not only those that matter")
    option("--apply", choices=kinds, help="make this change to OpenClaw's config, after showing it")
    add_yes_flag(parser, "with --apply: do not ask")
    add_json_flag(parser)


def run(args: Namespace, config: Config) -> int:
    if (args.apply and args.key is not None) or (args.yes and not args.apply):
        raise ConfigError("--apply takes no KEY, and --yes needs --apply.", code="usage")
    if args.apply:
        done = [offer(args, config, change) for change in with_keeper(config, partial(_changes, args.apply))]
        if args.json:
            print_json(ok=True, applied=all(done))
        return 0
    for fault in _advise_gateway(args, config) if args.key is None else _advise_session(args, config):
        tell(f"warning: {fault}")
    return 0


async def _changes(kind: Kind, keeper: Keeper) -> list[Change]:
    _, found = await _read_all(keeper)
    savings = {saving.detail: saving for saving in found if saving.kind == kind}
    if not savings:
        raise ConfigError(f"The recorded model calls show no saving from {kind}.", "See: keeper-tui advise")
    return [for_saving(keeper, saving) for saving in savings.values()]


async def _read_all(keeper: Keeper) -> tuple[Ledger, list[Saving]]:
    ledger = await Ledger.read(keeper, advice_start())
    return ledger, savings_in(keeper, ledger)


async def _survey(keeper: Keeper) -> tuple[Ledger, list[Saving], list[Cause], list[Effect]]:
    ledger, savings = await _read_all(keeper)
    changes = ChangeLog.load(keeper.store).changes
    return ledger, savings, await find_causes(keeper, ledger), list(effects(ledger, changes, keeper.clock()))


def _advise_gateway(args: Namespace, config: Config) -> list[str]:
    ledger, savings, causes, taken = with_keeper(config, _survey)
    if args.json:
        print_json(
            ok=True,
            savings=[_saving_fields(saving, config) for saving in savings],
            causes=[_cause_fields(cause, config) for cause in causes],
            taken=[effect._asdict() for effect in taken],
            warnings=ledger.faults,
        )
        return ledger.faults
    _print_savings(savings, Spend.total(bill.history.spend for bill in ledger.bills.values()), args, config)
    shown = causes if args.all else causes[:_CAUSES_SHOWN]
    _print_section(
        "What else costs money. The keeper changes none of it:",
        [(cause.figure, cause.summary, cause.command(config.label)) for cause in shown],
    )
    _print_section(
        "Saved so far, by an estimate:",
        [("–" if effect.saved is None else effect.money(effect.saved), effect.words, "") for effect in taken],
    )
    return ledger.faults


def _print_section(heading: str, entries: list[tuple[str, str, str]]) -> None:
    """Each entry has an amount, its words, and perhaps a command."""
    if entries:
        say(f"\n{heading}")
    width = max([9, *(len(amount) for amount, _, _ in entries)])
    for amount, words, command in entries:
        say("")
        say_wrapped(words, lead=f"{amount:>{width}}  ")
        if command:
            say(" " * (width + 2) + command)


def _cause_fields(cause: Cause, config: Config) -> dict[str, Any]:
    names = ("kind", "key", "amount", "unit", "summary")
    return {name: getattr(cause, name) for name in names} | {
        "list_price": cause.is_list_price,
        "command": cause.command(config.label),
    }


def _print_savings(savings: list[Saving], paid: Spend, args: Namespace, config: Config) -> None:
    cost = paid.figure or "nothing that is known"
    saved = total_of(saving for saving in savings if saving.is_recommended)
    verdict = "No harmless change would have saved 5%."
    if saved:
        verdict = f"The recommended changes would have saved {saved}."
    say_wrapped(f"The last {plural(paid.calls, 'model call')} cost {cost}. {verdict}")
    if TOKENS in (*paid.bills, *(saving.unit for saving in savings)):
        say_wrapped(WEIGHTS_IN_WORDS)
    explained, width = set(), max([9, *(len(saving.money(saving.amount)) for saving in savings)])
    first_optional = next((saving for saving in savings if not saving.is_recommended), None)
    for saving in savings if args.all else savings[:_SAVINGS_SHOWN]:
        if saving is first_optional:
            say("\nNot recommended, as each takes something from the agent:")
        say("")
        say_wrapped(saving.words, lead=f"{saving.money(saving.amount):>{width}}  ")
        if saving.kind not in explained:
            explained.add(saving.kind)
            say_wrapped(saving.gives_up, lead=" " * (width + 2))
        say(" " * (width + 2) + saving.command(config.label))
    if savings[_SAVINGS_SHOWN:] and not args.all:
        say(
            f"\n--all shows {len(savings) - _SAVINGS_SHOWN:,} more, and `keeper-tui init` offers the recommended ones."
        )


def _saving_fields(saving: Saving, config: Config) -> dict[str, Any]:
    names = ("kind", "key", "amount", "unit", "summary", "gives_up")
    return {name: getattr(saving, name) for name in names} | {
        "list_price": saving.is_list_price,
        "recommended": saving.is_recommended,
        "command": saving.command(config.label),
    }


def _advise_session(args: Namespace, config: Config) -> list[str]:
    session, found, faults = with_keeper(config, partial(_read, args.key))
    bill, limits = found.history.bill, session.limits
    notes = [found.verdict, *found.notes(session.rules.min_idle_seconds)]
    if args.json:
        print_json(
            ok=True,
            key=session.key,
            unit=bill.unit if bill else None,
            actual_cost=bill.cost if bill else None,
            restart_tokens=found.history.restart.tokens,
            recommended=_fields(found, found.best) if found.best else None,
            candidates=[_fields(found, option) for option in found.candidates.options if bill],
            in_force={"rollover_tokens": limits.rollover, "why": limits.why},
            notes=notes,
            warnings=faults,
        )
        return faults
    cost = f"cost {one_line(bill.money(bill.cost))}" if bill else "are on record"
    say(f"{session.title}: {plural(found.history.spend.calls, 'model call')} {cost}.")
    in_force = f"a rollover at {limits.rollover:,} ({limits.why})"
    say(f"In force: {in_force if session.rules.managed else 'no rollover, as it is not managed'}.\n")
    if bill and found.candidates.options[1:]:
        _print_candidates(found, limits.rollover, show_all=args.all)
    for note in notes:
        say_wrapped(note)
    if found.best and not (session.rules.economy and session.rules.managed):
        command = pasted_command("manage", session.title, "--economy", gateway=config.label)
        say(f"To have the keeper follow this: {command}")
    return faults


async def _read(key: str, keeper: Keeper) -> tuple[Assessment, Recommendation, list[str]]:
    found = await keeper.examine(key)
    bill = await SessionBill.read(keeper, key, found.session, advice_start())
    return found, Recommendation.of(bill.history), bill.meter.faults


def _fields(found: Recommendation, option: PricedThreshold) -> dict[str, Any]:
    return {
        "rollover_tokens": option.rollover_total_tokens,
        "rollovers": option.rollovers,
        "cost": option.cost,
        "saving_percent": found.candidates.saving_percent(option.cost),
    }


def _print_candidates(found: Recommendation, in_force: int, *, show_all: bool) -> None:
    """Print never, the advised and the cheapest threshold, the one in force and one between; or all that differ."""
    never, *options = found.candidates.options
    targets = (in_force, (in_force + ((found.best and found.best.rollover_total_tokens) or 0)) // 2)
    near = [min(options, key=lambda option: abs((option.rollover_total_tokens or 0) - at)) for at in targets]
    wanted = (never, found.best, found.candidates.advice.cheapest, *near)
    distinct = {option.cost: option for option in reversed([never, *options]) if show_all or option in wanted}
    rows = [
        (
            (f"{option.rollover_total_tokens:,}" if option.rollover_total_tokens else "never")
            + ("  ← advised" if option == found.best else ""),
            str(option.rollovers),
            one_line(found.history.money(option.cost)),
            f"{found.candidates.saving_percent(option.cost):.1f}%",
        )
        for option in reversed(distinct.values())
    ]
    show_figures(("Roll over at", "Rollovers", "Cost", "Saving"), rows)
    say("" if show_all else "--all shows every threshold.\n")
