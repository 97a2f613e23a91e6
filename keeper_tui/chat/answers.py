"""The answers to /keeper in a chat. They are short, for a phone, and none of the chat's text is ever run."""

import time
from dataclasses import dataclass

from keeper_core.actions.choices import NOW_DUE, effect_on, snooze_seconds
from keeper_core.actions.compactions import compact
from keeper_core.actions.pins import WHEN_PINS_ARRIVE, pin
from keeper_core.actions.rollovers import preview_undo, roll_over, undo, until_idle
from keeper_core.base.errors import KeeperError
from keeper_core.base.secret_masks import mask
from keeper_core.base.text import chat_name, local_time, plural, text_gauge
from keeper_core.bill.breakdown import families
from keeper_core.bill.budget import standings
from keeper_core.bill.ledger import Ledger, SessionBill
from keeper_core.bill.quota import ON_DEMAND, read_quota, with_heaviest
from keeper_core.bill.recent import WEEK_DAYS, RecentSpend, days_before, midnight, recent_start
from keeper_core.gateway.scope import global_agent
from keeper_core.gateway.sessions import Session
from keeper_core.gateway.wire import Route
from keeper_core.keeper import Keeper
from keeper_core.notify.chat import tell
from keeper_core.prices.charges import Spend, day_of
from keeper_core.rollover.compaction_plan import require_compactable
from keeper_core.rollover.outcome import Outcome, Result
from keeper_core.sessions.context import Context
from keeper_core.sessions.forecast import forecast
from keeper_core.sessions.savings import read_recent

HELP = """\
/keeper: size, cost and what comes next
/keeper rollover: archive this conversation, and go on from a note
/keeper undo: bring the conversation back as it was before that
/keeper compact: keep the newest turns, and a note of the rest
/keeper pin TEXT: quote this in every note
/keeper spend: what was spent lately
/keeper context: what fills the prompt
/keeper snooze 4h: no automatic rollover for so long
/keeper snooze off: end a snooze, or the pause after an undo"""

_DEAREST_SHOWN, _PARTS_SHOWN = 3, 4
_USUAL_SNOOZE = "4h"


@dataclass(frozen=True)
class Chat:
    """One command of the owner, in one session."""

    keeper: Keeper
    key: str
    words: str
    route: Route

    @property
    def _verb_and_rest(self) -> tuple[str, str]:
        verb, rest, *_ = [*self.words.split(maxsplit=1), "", ""]
        return verb.lower(), rest

    async def answer(self) -> tuple[str, bool]:
        """Return the reply, and whether `follow_up` is to run after it."""
        match self._verb_and_rest:
            case "" | "status", "":
                return await self._status(), False
            case "rollover", "":
                await self.keeper.gateway.session(self.key)
                return "Rolling over. I will tell you here when it is done.", True
            case "compact", "":
                await require_compactable(self.keeper, await self.keeper.gateway.session(self.key))
                return "Compacting. I will tell you here when it is done.", True
            case "undo", word if word.strip().lower() in ("", "yes"):
                return await self._undo(is_confirmed=bool(word))
            case "pin", text:
                pin(self.keeper.config, self.key, text)
                return f"Pinned. {WHEN_PINS_ARRIVE}", False
            case "spend", "":
                return await self._spend(), False
            case "context", "":
                return await self._context(), False
            case "snooze", span:
                seconds = snooze_seconds(span or _USUAL_SNOOZE)
                return self._snooze(seconds) if seconds else await self._wake(), False
        return HELP, False

    async def follow_up(self) -> None:
        """Roll over, compact or undo, once the command's own turn has ended, and report to the chat that asked."""
        verb, _ = self._verb_and_rest
        try:
            await until_idle(self.keeper, self.key)
            if verb == "undo":
                result = Result(None, await undo(self.keeper, self.key))
            elif verb == "compact":
                result = await compact(self.keeper, self.key)
            else:
                result = await roll_over(self.keeper, self.key)
        except KeeperError as error:
            result = Result(None, Outcome.of_error(self.key, error))
        lines = [_ending(verb, result), *result.outcome.warnings]
        await tell(self.keeper, self.key, self.route, mask("\n".join(lines))[0])

    async def _undo(self, *, is_confirmed: bool) -> tuple[str, bool]:
        lost = (await preview_undo(self.keeper, self.key)).turns_lost
        if lost and not is_confirmed:
            question = f"The agent would forget the {plural(lost, 'turn')} since the rollover."
            return f"{question} To go ahead: /keeper undo yes", False
        return "Undoing the last rollover. I will tell you here when it is done.", True

    def _snooze(self, seconds: float) -> str:
        until = time.time() + seconds
        self.keeper.choose(self.key, snoozed_until=until)
        return f"No automatic rollover until {local_time(until)}."

    async def _wake(self) -> str:
        """End a snooze, and the pause after an undo."""
        before = await self.keeper.examine(self.key)
        effect = effect_on(self.keeper, before, snoozed_until=None, held=None)
        self.keeper.choose(self.key, snoozed_until=None, held=None)
        ended = (
            "The keeper may roll this conversation over again." if before.rules.held else "No longer snoozed."
        )
        return f"{ended} {NOW_DUE}" if effect.starts_rollover else ended

    async def _status(self) -> str:
        keeper, now = self.keeper, self.keeper.clock()
        found = await keeper.examine(self.key)
        day_start = midnight(day_of(now))
        today = (await SessionBill.read(keeper, self.key, found.session, day_start)).since(day_start)
        share = (found.count.tokens or 0) / found.limits.rollover
        is_watched = keeper.presence.protects(now)
        coming = forecast(found, now, is_watched=is_watched)
        lines = [
            f"{text_gauge(share)} {int(100 * share)}%",
            f"{found.count} of {found.limits.rollover:,} tokens",
            f"Today: {_cost(today.spend)}",
            f"Next: {coming.steady or coming.words}",
        ]
        if found.rules.managed and not is_watched:
            lines.append("No keeper is running, so nothing happens by itself.")
        return "\n".join([*lines, *([] if _is_shared(found.session) else await self._limits())])

    async def _limits(self) -> list[str]:
        """The budgets that are nearly or wholly used, and the quota."""
        keeper, budget, now = self.keeper, self.keeper.config.file.budget, self.keeper.clock()
        quota, lines = await read_quota(keeper, now, ON_DEMAND), []
        if quota or budget.daily or budget.monthly or budget.agents:
            recent = await read_recent(keeper)
            lines += [standing.warning for standing in standings(budget, recent, now) if standing.level]
        for window in with_heaviest(keeper, quota):
            lines.append(
                f"{text_gauge(window.used_percent / 100)} {chat_name(window.title)}: {window.figures(now)}"
            )
            lines += [f"Most by {window.users}"] if window.heaviest else []
        return lines

    async def _context(self) -> str:
        """Name the largest parts of the prompt. Where others read along, no file is named."""
        context = await Context.read(self.keeper, self.key)
        is_shared = _is_shared(await self.keeper.gateway.session(self.key))
        lines = [f"{context.tokens:,} tokens, with each part's cost in {WEEK_DAYS} days:"]
        for part in context.parts[:_PARTS_SHOWN]:
            lines.append(f"• {part.name}: {part.tokens:,} ({context.history.money(part.cost)})")
            if part.kind in ("workspace_file", "tool_output") and not is_shared:
                largest = max(part.smallest(), key=lambda each: each.tokens)
                lines.append(f"   most: {chat_name(largest.name)}, {largest.tokens:,}")
        return "\n".join([*lines, context.outlook])

    async def _spend(self) -> str:
        """Sum up the spend. Where others read along, only that session's."""
        now = self.keeper.clock()
        today = day_of(now)
        ledger = await Ledger.read(self.keeper, recent_start(today))
        week_start = midnight(days_before(today, WEEK_DAYS - 1))
        family = ledger.family(self.key)
        bills = list(ledger.bills.values())

        def costs(bills: list[SessionBill]) -> str:
            day, week = (
                _cost(Spend.total(bill.since(start).spend for bill in bills))
                for start in (midnight(today), week_start)
            )
            return f"{day} today, {week} in {WEEK_DAYS} days"

        lines = [f"This chat: {costs(family)}"]
        if not _is_shared(ledger.sessions[self.key]):
            lines.append(f"All: {costs(bills)}")
            for dear in families([bill.since(week_start) for bill in bills])[:_DEAREST_SHOWN]:
                lines.append(f"• {chat_name(dear.head.name)}: {_cost(dear.spend)}")
            recent = [RecentSpend.of(bill, today, self.keeper.sources.budget_unit) for bill in bills]
            budgets = standings(self.keeper.config.file.budget, recent, now)
            lines += [f"{budget.title.capitalize()}: {budget.figures}" for budget in budgets]
        return "\n".join(lines)


def _is_shared(session: Session) -> bool:
    """Whether others may read the answer: in a group, or in a session that all chats share."""
    return session.is_group or bool(global_agent(session.key))


def _ending(verb: str, result: Result) -> str:
    outcome = result.outcome
    if outcome.error:
        return (
            f"The {'compaction' if verb == 'compact' else verb} was {outcome.action}: {outcome.error.cause}"
        )
    if outcome.action == "undo":
        return "Undone. The conversation is back, and the keeper leaves it alone until you send: /keeper snooze off"
    size = f" from {result.before.count} tokens" if result.before else ""
    if outcome.action == "compact":
        return f"Compacted{size}. The agent has its note and the newest turns."
    way_back = " /keeper undo brings it back." if outcome.can_be_undone else ""
    return f"Rolled over{size}. It is all archived, and the agent has its note.{way_back}"


def _cost(spend: Spend) -> str:
    return spend.figure or ("no usage was reported" if spend.calls else "nothing")
