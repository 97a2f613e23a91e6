"""`keeper-tui spend`: what each session has cost, and what rolling over has saved."""

import math
import time
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any, Literal, NamedTuple, get_args

from keeper_core.base.errors import ConfigError
from keeper_core.base.text import one_line, parse_duration, plural
from keeper_core.bill.breakdown import (
    CAUSES,
    Family,
    View,
    caveat,
    families,
    groups,
    month_projected,
    month_so_far,
)
from keeper_core.bill.ledger import Account, Ledger
from keeper_core.bill.recent import days_before, midnight
from keeper_core.bill.reconciliation import UNATTRIBUTED
from keeper_core.config import Config, normal_key
from keeper_core.keeper import Keeper
from keeper_core.prices.charges import PARTS, Bill, Spend, day_of
from keeper_core.prices.rates import TOKENS, moneys, summed
from keeper_core.sessions.dearest_turns import NamedTurn, dearest_turns
from keeper_tui.cli.commands.spend_turns import TURNS_NAMED, TURNS_SHOWN, print_turns, turn_fields
from keeper_tui.cli.output import add_json_flag, print_json, say, say_wrapped, show_figures, tell
from keeper_tui.cli.runner import run_until_stopped

_PARTS = {"cache_read": "cache reads", "cache_write": "cache writes", "unsplit": "not split"}
_HEADINGS = {
    "conversation": "Chat",
    "heartbeat": "Heartbeats",
    "scheduled": "Jobs",
    "wake": "Wakes",
    "keeper": "Keeper",
}
_SESSIONS_SHOWN, _SUBAGENTS_SHOWN = 30, 3
_DAYS_AGO = {"today": 0, "yesterday": 1}
_ALWAYS = (-math.inf, math.inf)


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "Every model call counts once, across checkpoints, rollovers, undos and resets."
    parser.add_argument(
        "key", metavar="KEY", type=_read_key, nargs="?", help="only this session and its subagents"
    )
    parser.add_argument(
        "--by", choices=(*get_args(View), "turn"), help="one row for each of these, in place of sessions"
    )
    parser.add_argument(
        "--since",
        metavar="WHEN",
        type=_read_moment,
        default=-math.inf,
        help="such as today, yesterday, 12h, 7d, 2w or 2026-11-02; default: all time",
    )
    parser.add_argument(
        "--until",
        metavar="WHEN",
        type=_read_moment,
        default=math.inf,
        help="up to that time or the start of that day; the same day as --since means all of it",
    )
    add_json_flag(parser)


def _read_key(typed: str) -> str:
    if not (key := normal_key(typed)):
        raise ArgumentTypeError("it is empty; leave it out to see every session")
    return key


def _read_moment(typed: str) -> float:
    if (word := typed.strip().lower()) in _DAYS_AGO:
        return midnight(days_before(day_of(time.time()), _DAYS_AGO[word]))
    may_be_months = word.endswith("m")
    seconds = parse_duration(typed)
    if seconds is not None and not may_be_months:
        return time.time() - seconds
    try:
        return datetime.fromisoformat(typed.strip().upper().replace("Z", "+00:00")).timestamp()
    except (ValueError, OverflowError, OSError):
        raise ArgumentTypeError(
            f"{typed[:40]!r} is neither a span like 12h, 7d or 2w, nor a day like yesterday or 2026-11-02"
        ) from None


class _Report(NamedTuple):
    accounts: list[Account]
    recent: Spend  # of at least the last month
    turns: dict[str, list[NamedTurn]]  # by unit
    warnings: list[str]


def run(args: Namespace, config: Config) -> int:
    if args.until == args.since == midnight(day_of(args.since if math.isfinite(args.since) else 0)):
        args.until = midnight(days_before(day_of(args.since), -1))
    if args.until <= args.since:
        raise ConfigError("--until must be later than --since.", code="usage")
    accounts, recent, turns, warnings = run_until_stopped(_read(config, args))
    total, today = Spend.total(account.spend for account in accounts), day_of(time.time())
    if args.json:
        spenders = [account for family in families(accounts) for account in (family.head, *family.subagents)]
        print_json(
            ok=True,
            sessions=[_fields(account) for account in spenders or accounts[: bool(args.key)] if account.key],
            totals=[
                _total_fields(bill, accounts, recent) | _groups(args.by, accounts, turns, bill)
                for bill in total.ordered
            ],
            caveat=caveat(accounts),
            warnings=warnings,
        )
    elif total.calls:
        if args.by == "turn":
            print_turns(turns, total, {} if args.key else {each.key: each.name for each in accounts})
        else:
            (_print_groups if args.by else _print_sessions)(accounts, total, args)
        say("")
        for bill in recent.ordered:
            so_far, projected = (
                bill.money(month_so_far(bill, today)),
                bill.money(month_projected(bill, time.time())),
            )
            say_wrapped(
                f"This month: {so_far} so far, and about {projected} by its end, at the last week's pace."
            )
        _print_caveats(accounts, total, has_saved=not args.by)
    else:
        say("No model call is on record" + ("." if (args.since, args.until) == _ALWAYS else " in that time."))
    for warning in warnings:
        tell(f"warning: {warning}")
    return 0


async def _read(config: Config, args: Namespace) -> _Report:
    earliest, turns = min(args.since, time.time() - 31 * 86_400), {}
    async with Keeper(config) as keeper:  # only an admin is told where 2026.7 keeps ended generations
        ledger = await Ledger.read(keeper, earliest, also=[args.key] if args.key else [])
        bills = ledger.family(args.key) if args.key else list(ledger.bills.values())
        accounts = [bill.since(args.since, args.until) for bill in bills]
        if args.by == "turn":
            named = TURNS_NAMED if args.json else TURNS_SHOWN
            for unit in {unit for account in accounts for unit in account.spend.bills}:
                turns[unit] = await dearest_turns(keeper, bills, unit, args.since, args.until, named)
    is_same = (args.since, args.until) == (earliest, math.inf)
    recent = accounts if is_same else [bill.since(earliest) for bill in bills]
    faults = (f"{account.name}: {fault}" for account in accounts for fault in account.faults)
    return _Report(accounts, Spend.total(each.spend for each in recent), turns, [*ledger.warnings, *faults])


def _saved(accounts: Iterable[Account]) -> dict[str, float]:
    return summed({account.unit: account.saved} for account in accounts if account.saved is not None)


def _fields(account: Account) -> dict[str, Any]:
    spend, main = account.spend, account.spend.in_money
    saved = _saved([account])
    return {
        "key": account.key,
        "name": account.name,
        "parent": account.parent or None,
        "requests": spend.calls,
        "unpriced_requests": sum(spend.unpriced.values()),
        "unpriced_models": spend.unpriced,
        **_bill_fields(main),
        "saved": saved.get(main.unit) if main else None,
        "saved_tokens": saved.get(TOKENS),
        "other_units": [
            {**_bill_fields(bill), "saved": saved.get(bill.unit)}
            for bill in spend.ordered
            if bill is not main
        ],
    }


def _bill_fields(found: Bill | None) -> dict[str, Any]:
    bill, nothing = found or Bill(""), 0.0 if found else None
    return {
        "cost": bill.cost if found else None,
        "unit": bill.unit or None,
        "list_price": bill.has_list_prices,
        "priced_requests": bill.calls,
        "by": dict.fromkeys(PARTS, nothing) | bill.by_part,
        "by_day": dict(sorted(bill.by_day.items())),
        "by_model": bill.by_model,
        "by_source": bill.by_source,
        **{f"{cause}_cost": bill.by_cause.get(cause, nothing) for cause in CAUSES},
    }


def _total_fields(bill: Bill, accounts: list[Account], recent: Spend) -> dict[str, Any]:
    unit, nothing = bill.unit, Bill(bill.unit)
    ownerless = (
        account.spend.bills.get(unit, nothing) for account in accounts if account.key == UNATTRIBUTED
    )
    return {
        **_bill_fields(bill),
        "saved": _saved(accounts).get(unit),
        "unattributed_cost": next(ownerless, nothing).cost,
        "month_projection": month_projected(recent.bills.get(unit, nothing), time.time()),
    }


def _groups(
    view: View | Literal["turn"] | None,
    accounts: list[Account],
    turns: dict[str, list[NamedTurn]],
    bill: Bill,
) -> dict[str, Any]:
    if view == "turn":
        return {"groups": list(map(turn_fields, turns[bill.unit]))}
    return {"groups": [group._asdict() for group in groups(view, accounts, bill.unit)]} if view else {}


def _print_sessions(accounts: list[Account], total: Spend, args: Namespace) -> None:
    found = families(accounts)
    rows = [row for family in found[:_SESSIONS_SHOWN] for row in _family_rows(family)]
    if rest := [
        account for family in found[_SESSIONS_SHOWN:] for account in (family.head, *family.subagents)
    ]:
        rows.append(_row(f"and {len(rest):,} more", rest))
    if len(rows) > 1:
        rows.append(_row("Total", accounts))
    show_figures(("Session", "Model calls", "Cost", "Saved"), rows)
    for bill in total.ordered:
        splits = {
            "Cause": {CAUSES[name]: cost for name, cost in _dearest(bill.by_cause).items()},
            "Model": _dearest(bill.by_model),
            "Tokens": {_PARTS.get(name, name): cost for name, cost in bill.by_part.items()},
            "Priced by": _dearest(bill.by_source) if args.verbose else {},
        }
        say("")
        rows = [
            (f"{'' if place else title:<11}{one_line(name) or 'unknown'}", *_cost_and_share(cost, bill))
            for title, split in splits.items()
            for place, (name, cost) in enumerate(split.items())
        ]
        show_figures((f"In {one_line(bill.unit)}", "Cost", "Share"), rows)


def _family_rows(family: Family) -> Iterator[tuple[str, ...]]:
    yield _row(family.head.name, [family.head])
    for subagent in family.subagents[:_SUBAGENTS_SHOWN]:
        yield _row(subagent.name, [subagent], indent="  └ ")
    if rest := family.subagents[_SUBAGENTS_SHOWN:]:
        yield _row(f"{len(rest):,} more", rest, indent="  └ ")


def _print_groups(accounts: list[Account], total: Spend, args: Namespace) -> None:
    for bill in total.ordered:
        found = groups(args.by, accounts, bill.unit)
        causes = [cause for cause in CAUSES if any(cause in group.by_cause for group in found)]
        rows = [
            (
                one_line(CAUSES[name] if args.by == "cause" and name in CAUSES else name) or "unknown",
                *(bill.money(by_cause[cause]) if by_cause.get(cause) else "–" for cause in causes),
                *_cost_and_share(cost, bill),
            )
            for name, cost, by_cause in (*found, ("Total", bill.cost, bill.by_cause))
        ]
        first = "Week of" if args.by == "week" else args.by.title()
        show_figures((first, *(_HEADINGS[cause] for cause in causes), "Cost", "Share"), rows)


def _cost_and_share(cost: float, bill: Bill) -> tuple[str, str]:
    return one_line(bill.money(cost)), f"{cost / (bill.cost or 1):.0%}"


def _print_caveats(accounts: list[Account], total: Spend, *, has_saved: bool) -> None:
    say_wrapped(caveat(accounts))
    if total.unpriced:
        models = ", ".join(
            f"{count:,} to {one_line(model) or '?'}" for model, count in total.unpriced.items()
        )
        say_wrapped(
            f"No price is known for {plural(sum(total.unpriced.values()), 'model call')}: {models}. They count in "
            'tokens, where usage was reported, until the config has a [prices."provider/model"] table.'
        )
    if has_saved and _saved(accounts):
        say_wrapped(
            "Saved is an estimate: the same model calls without the keeper, less what was really paid."
        )


def _dearest(split: Mapping[str, float]) -> dict[str, float]:
    return dict(sorted(split.items(), key=lambda pair: -pair[1]))


def _row(name: str, accounts: list[Account], indent: str = "") -> tuple[str, ...]:
    spend = Spend.total(account.spend for account in accounts)
    cost = " + ".join(filter(None, [spend.figure, "unknown" if spend.without_usage else ""]))
    figures = (f"{spend.calls:,}", cost or "–", moneys(_saved(accounts), spend.list_priced) or "–")
    return indent + one_line(name), *map(one_line, figures)
