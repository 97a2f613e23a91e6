"""What /keeper tells of sizes, costs, budgets and pins. Where others read along, it tells of that session alone."""

from keeper_core.base.secret_masks import mask
from keeper_core.base.text import chat_name, for_phone, one_line, plural, rough_duration, shorten, text_gauge
from keeper_core.bill.breakdown import families
from keeper_core.bill.budget import misses_most, standings
from keeper_core.bill.ledger import Ledger, SessionBill
from keeper_core.bill.quota import ON_DEMAND, read_quota, with_heaviest
from keeper_core.bill.recent import WEEK_DAYS, RecentSpend, days_before, midnight, recent_start
from keeper_core.gateway.scope import global_agent
from keeper_core.gateway.sessions import Session
from keeper_core.keeper import Keeper
from keeper_core.policy.tokens import Count
from keeper_core.prices.charges import Spend, day_of
from keeper_core.prices.rates import money
from keeper_core.sessions.context import Context
from keeper_core.sessions.forecast import forecast
from keeper_core.sessions.savings import read_recent
from keeper_core.state.journal import RecordKind

_DEAREST_SHOWN, _PARTS_SHOWN, _PIN_CHARS = 3, 4, 120
_CUTS: dict[RecordKind, str] = {
    "rollover": "rolled over",
    "compaction": "compacted",
    "summary": "compacted by OpenClaw",
    "undo": "a rollover was undone",
}


async def status(keeper: Keeper, key: str) -> str:
    found, now = await keeper.examine(key), keeper.clock()
    day_start = midnight(day_of(now))
    today = (await SessionBill.read(keeper, key, found.session, day_start)).since(day_start)
    is_watched = keeper.presence.protects(now)
    coming, last = forecast(found, now, is_watched=is_watched), keeper.journal.newest(key, _CUTS)
    # After /new or a compaction, the estimate leaves out the system prompt.
    if found.count.tokens is None or found.count.trust == "estimate":
        lines = [f"{chat_name(found.title)}: its size will be known after the agent's next answer"]
    else:
        share = found.count.tokens / found.limits.rollover
        lines = [
            f"{text_gauge(share)} {int(100 * share)}%",
            f"{chat_name(found.title)}: {size(found.count)} of {found.limits.rollover:,} tokens",
        ]
    lines.append(f"Today: {_cost(today.spend)}")
    if last and last.kind != "undo" and found.born_at and found.born_at > last.at:
        lines.append(f"Last: started afresh {rough_duration(now - found.born_at)} ago")
    elif last:
        lines.append(f"Last: {_CUTS[last.kind]} {rough_duration(now - last.at)} ago")
    lines.append(f"Next: {coming.steady or coming.words}")
    if found.rules.managed and not is_watched:
        lines.append("No keeper is running, so nothing happens by itself.")
    if not _is_shared(found.session):
        lines += await _limits(keeper)
    return "\n".join(lines)


def size(count: Count) -> str:
    is_exact = count.trust in ("fresh", "confirmed")
    return f"{'' if is_exact else 'about '}{count.tokens:,}"


async def _limits(keeper: Keeper) -> list[str]:
    """The budgets that are nearly or wholly used, and the quota."""
    budget, now = keeper.config.budget, keeper.clock()
    quota, lines = await read_quota(keeper, now, ON_DEMAND), []
    if quota or budget.daily or budget.monthly or budget.agents:
        recent = await read_recent(keeper)
        lines += [standing.warning for standing in standings(budget, recent, now) if standing.level]
    for window in with_heaviest(keeper, quota):
        lines.append(
            f"{text_gauge(window.used_percent / 100)} {chat_name(window.title)}: {window.figures(now)}"
        )
        if window.heaviest:
            lines.append(f"Most by {window.users}")
    return lines


async def context(keeper: Keeper, key: str) -> str:
    """Name the largest parts of the prompt. Where others read along, no file is named."""
    found = await Context.read(keeper, key)
    if not found.parts:
        return "Its context is empty so far."
    is_shared = _is_shared(await keeper.gateway.session(key))
    lines = [f"{found.tokens:,} tokens, with each part's cost in {WEEK_DAYS} days:"]
    for part in found.parts[:_PARTS_SHOWN]:
        lines.append(f"• {part.name}: {part.tokens:,} ({found.history.money(part.cost)})")
        if part.kind in ("workspace_file", "tool_output") and not is_shared:
            largest = max(part.smallest(), key=lambda each: each.tokens)
            lines.append(f"   most: {chat_name(for_phone(largest.name))}, {largest.tokens:,}")
    return "\n".join([*lines, found.outlook])


async def spend(keeper: Keeper, key: str) -> str:
    now = keeper.clock()
    today = day_of(now)
    ledger = await Ledger.read(keeper, recent_start(today))
    week_start = midnight(days_before(today, WEEK_DAYS - 1))
    bills = list(ledger.bills.values())

    def costs(bills: list[SessionBill]) -> str:
        day, week = (
            _cost(Spend.total(bill.since(start).spend for bill in bills))
            for start in (midnight(today), week_start)
        )
        return f"{day} today, {week} in {WEEK_DAYS} days"

    lines = [f"This chat: {costs(ledger.family(key))}"]
    if not _is_shared(ledger.sessions[key]):
        lines.append(f"All: {costs(bills)}")
        for dear in families([bill.since(week_start) for bill in bills])[:_DEAREST_SHOWN]:
            lines.append(f"• {chat_name(dear.head.name)}: {_cost(dear.spend)}")
        recent = [RecentSpend.of(bill, today, keeper.sources.budget_unit) for bill in bills]
        lines += [
            f"{each.title.capitalize()}: {each.figures}"
            for each in standings(keeper.config.budget, recent, now)
        ]
    return "\n".join(lines)


async def budgets(keeper: Keeper, key: str) -> str:
    """List the budgets. Where others read along, their limits alone."""
    budget, now, recent = keeper.config.budget, keeper.clock(), await read_recent(keeper)
    found = list(standings(budget, recent, now))
    if not found:
        return (
            "No daily or monthly budget is set. To set one: /keeper budget 5, or /keeper budget monthly 100"
        )
    if _is_shared(await keeper.gateway.session(key)):
        lines = [f"{each.title.capitalize()}: {money(each.limit, each.unit)}" for each in found]
    else:
        lines = [f"{each.title.capitalize()}: {each.figures}" for each in found]
    if misses_most(budget, recent):
        lines.append(
            f"Most of your spend is not in {budget.unit}. To count all of it: /keeper budget 2M tokens"
        )
    if keeper.presence.protects(now):
        lines.append("You are told at 80% and at 100%. A budget stops nothing.")
    else:
        lines.append("No keeper is running, so you will not be told when it is used up.")
    return "\n".join(lines)


def pins(keeper: Keeper, key: str) -> str:
    pinned = keeper.config.rules_for(key).all_pins
    if not pinned:
        return "Nothing is pinned. To have every note quote something: /keeper pin TEXT"
    lines = [
        f"{number}. {shorten(one_line(mask(pin)[0]), _PIN_CHARS)}" for number, pin in enumerate(pinned, 1)
    ]
    return "\n".join([f"{plural(len(pinned), 'pin')}:", *lines, "To remove one: /keeper unpin NUMBER"])


def _is_shared(session: Session) -> bool:
    """Whether others may read the answer: in a group, or in a session that all chats share."""
    return session.is_group or bool(global_agent(session.key))


def _cost(spend: Spend) -> str:
    return spend.figure or ("no usage was reported" if spend.calls else "nothing")
