"""`keeper-tui spend`: what each session has cost, and what rolling over has saved."""

import math
import time
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any

from keeper_core.base.text import one_line, parse_duration, plural
from keeper_core.config import Config, normal_key
from keeper_core.cost.pricing import money, moneys, summed
from keeper_core.cost.spend import PARTS, Bill, Spend
from keeper_core.keeper import Keeper
from keeper_core.live.spending import Account, read_accounts, read_history
from keeper_tui.output import add_json_flag, print_json, say, show_figures, tell
from keeper_tui.running import run_until_stopped

_CAUSES = {"heartbeat": "heartbeats", "scheduled": "scheduled jobs", "keeper": "the keeper's turns"}
_PARTS = {"cache_read": "cache reads", "cache_write": "cache writes", "unsplit": "not split"}
_SESSIONS_SHOWN, _DAYS_SHOWN = 30, 14


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "Every request counts once, across checkpoints, rollovers, undos and resets."
    parser.add_argument("key", metavar="KEY", type=_read_key, nargs="?", help="only this session")
    parser.add_argument(
        "--since",
        metavar="WHEN",
        type=_read_since,
        default=-math.inf,
        help="such as 12h, 7d, 2w or 2026-11-02; default: all time",
    )
    add_json_flag(parser)


def _read_key(typed: str) -> str:
    if not (key := normal_key(typed)):
        raise ArgumentTypeError("it is empty; leave it out to see every session")
    return key


def _read_since(typed: str) -> float:
    if (seconds := parse_duration(typed)) is not None and not typed.strip().lower().endswith(
        "m"
    ):  # or months?
        return time.time() - seconds
    try:
        return datetime.fromisoformat(typed.strip().upper().replace("Z", "+00:00")).timestamp()
    except (ValueError, OverflowError, OSError):
        raise ArgumentTypeError(
            f"{typed[:40]!r} is neither a span like 12h, 7d or 2w, nor a date like 2026-11-02"
        ) from None


def run(args: Namespace, config: Config) -> int:
    found = run_until_stopped(_read(config, args.key, args.since))
    accounts = sorted((one for one in found if one.spend.calls or len(found) == 1), key=_dearest_first)
    total = Spend.total(one.spend for one in accounts)
    warnings = [f"{one.key}: {fault}" for one in found for fault in one.faults]
    if args.json:
        totals = [
            _bill_fields(bill) | {"saved": _saved(accounts).get(unit)} for unit, bill in total.bills.items()
        ]
        print_json(ok=True, sessions=[_fields(one) for one in accounts], totals=totals, warnings=warnings)
    elif total.calls:
        _print(accounts, total)
    else:
        say("No request is on record" + ("." if args.since == -math.inf else " since then."))
    for warning in warnings:
        tell(f"warning: {warning}")
    return 0


async def _read(config: Config, key: str | None, since: float) -> list[Account]:
    # Only an admin is told where 2026.7 keeps the files of generations that have ended.
    async with Keeper(config) as keeper:
        return (
            [Account.of(*await read_history(keeper, key), since)]
            if key
            else await read_accounts(keeper, since)
        )


def _dearest_first(account: Account) -> tuple[bool, bool, str, float, str]:
    """Within each unit, as two units cannot be compared."""
    bill = account.spend.main or Bill("")
    return not bill.unit, bill.unit != "USD", bill.unit, -bill.cost, account.key


def _saved(accounts: Iterable[Account]) -> dict[str, float]:
    return summed({one.unit: one.saved} for one in accounts if one.saved is not None)


def _fields(account: Account) -> dict[str, Any]:
    spend, main = account.spend, account.spend.main
    return {
        "key": account.key,
        "requests": spend.calls,
        "unpriced_requests": sum(spend.unpriced.values()),
        "unpriced_models": spend.unpriced,
        **_bill_fields(main),
        "saved": account.saved if main is None or main.unit == account.unit else None,
        "other_units": [_bill_fields(bill) for bill in spend.bills.values() if bill is not main],
    }


def _bill_fields(found: Bill | None) -> dict[str, Any]:
    bill, nothing = found or Bill(""), 0.0 if found else None
    return {
        "cost": bill.cost if found else None,
        "unit": bill.unit or None,
        "priced_requests": bill.calls,
        "by": dict.fromkeys(PARTS, nothing) | bill.by_part,
        "by_day": dict(sorted(bill.by_day.items())),
        "by_model": bill.by_model,
        "by_source": bill.by_source,
        **{f"{cause}_cost": bill.by_cause.get(cause, nothing) for cause in _CAUSES},
    }


def _print(accounts: list[Account], total: Spend) -> None:
    rows = [_row(one.key, one.spend, _saved([one])) for one in accounts[:_SESSIONS_SHOWN]]
    if rest := accounts[_SESSIONS_SHOWN:]:
        rows.append(_row(f"and {len(rest):,} more", Spend.total(one.spend for one in rest), _saved(rest)))
    if len(accounts) > 1:
        rows.append(_row("Total", total, _saved(accounts)))
    show_figures(("Session", "Requests", "Cost", "Saved"), rows)
    for bill in total.bills.values():
        days = sorted(bill.by_day.items())
        earlier = {"earlier": sum(cost for _, cost in days[:-_DAYS_SHOWN])} if days[_DAYS_SHOWN:] else {}
        splits = {
            "Tokens": {_PARTS.get(name, name): cost for name, cost in bill.by_part.items()},
            "Cause": {_CAUSES.get(name, name): cost for name, cost in _dearest(bill.by_cause).items()},
            "Model": _dearest(bill.by_model),
            "Day": earlier | dict(days[-_DAYS_SHOWN:]),
            "Priced by": _dearest(bill.by_source),
        }
        say("")
        rows = [
            (f"{'' if place else title:<11}{name}", money(cost, bill.unit), f"{cost / (bill.cost or 1):.0%}")
            for title, split in splits.items()
            for place, (name, cost) in enumerate(
                (one_line(name) or "unknown", cost) for name, cost in split.items()
            )
        ]
        show_figures((f"In {one_line(bill.unit)}", "Cost", "Share"), rows)
    if total.unpriced:
        models = ", ".join(
            f"{count:,} to {one_line(model) or '?'}" for model, count in total.unpriced.items()
        )
        say(
            f"\nThe cost of {plural(sum(total.unpriced.values()), 'request')} is unknown: {models}. Either no usage "
            'was reported, or the model needs a [prices."provider/model"] table in the config.'
        )
    if _saved(accounts):
        say(
            "\nSaved is an estimate: the same requests had there been no rollover, less what was really paid."
        )


def _dearest(split: Mapping[str, float]) -> dict[str, float]:
    return dict(sorted(split.items(), key=lambda pair: -pair[1]))


def _row(name: str, spend: Spend, saved: Mapping[str, float]) -> tuple[str, ...]:
    cost = moneys({unit: bill.cost for unit, bill in spend.bills.items()})
    cost = " + ".join(filter(None, [cost, "unknown" if spend.unpriced else ""]))
    return tuple(map(one_line, (name, f"{spend.calls:,}", cost, moneys(saved) or "–")))
