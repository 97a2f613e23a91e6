"""The answers to /keeper in a chat. They are short, for a phone, and none of the chat's text is ever run."""

import re
import time
from dataclasses import dataclass

from keeper_core.actions.budgets import Period, set_budget
from keeper_core.actions.choices import NOW_DUE, effect_on, snooze_seconds
from keeper_core.actions.compactions import compact
from keeper_core.actions.pins import WHEN_PINS_ARRIVE, pin, unpin
from keeper_core.actions.rollovers import preview_undo, roll_over, undo, until_idle
from keeper_core.base.cautions import concerns
from keeper_core.base.errors import KeeperError
from keeper_core.base.secret_masks import mask
from keeper_core.base.text import for_phone, local_time, plural
from keeper_core.gateway.wire import Route
from keeper_core.keeper import Keeper
from keeper_core.notify.chat import tell
from keeper_core.rollover.compaction_plan import require_compactable
from keeper_core.rollover.outcome import Outcome, Result
from keeper_core.state.journal import RecordKind
from keeper_tui.chat import reports

HELP = """\
/keeper: size, cost and what comes next
/keeper rollover: archive this conversation, and go on from a note
/keeper undo: bring the conversation back as it was before that
/keeper compact: keep the newest turns, and a note of the rest
/keeper pin TEXT: quote this in every note
/keeper pins: list them
/keeper unpin 2: remove the second
/keeper budget 5: warn me near 5 a day; also monthly 100, or off
/keeper spend: what was spent lately
/keeper context: what fills the prompt
/keeper snooze 4h: no automatic rollover for so long
/keeper snooze off: end a snooze, or the pause after an undo"""

_BUDGET = re.compile(
    r"(?:(?:daily|monthly) ?)?(?P<amount>.*?)(?: ?(?:daily|monthly|(?:a |per |/)(?:day|month)))?"
)
_BUDGET_CHARS = 100
_USUAL_SNOOZE = "4h"
_TRIES = 3
_RECORDS: dict[str, RecordKind] = {"rollover": "rollover", "compact": "compaction", "undo": "undo"}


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
        return verb.lower(), rest.strip()

    async def answer(self) -> tuple[str, bool]:
        """Return the reply, and whether `follow_up` is to run after it."""
        match self._verb_and_rest:
            case "" | "status", "":
                return await reports.status(self.keeper, self.key), False
            case "rollover", "":
                await self.keeper.gateway.session(self.key)
                return "Rolling over. I will tell you here when it is done.", True
            case "compact", "":
                await require_compactable(self.keeper, await self.keeper.gateway.session(self.key))
                return "Compacting. I will tell you here when it is done.", True
            case "undo", word if word.lower() in ("", "yes"):
                return await self._undo(is_confirmed=bool(word))
            case "pin" | "pins", "":
                return reports.pins(self.keeper, self.key), False
            case "unpin", number:
                return self._unpin(number), False
            case "budget", words:
                return await self._budget(words[:_BUDGET_CHARS]), False
            case "pin", text:
                pin(self.keeper.config, self.key, text)
                return f"Pinned. {WHEN_PINS_ARRIVE}", False
            case "spend", "":
                return await reports.spend(self.keeper, self.key), False
            case "context", "":
                return await reports.context(self.keeper, self.key), False
            case "snooze", span:
                seconds = snooze_seconds(span or _USUAL_SNOOZE)
                return self._snooze(seconds) if seconds else await self._wake(), False
        return HELP, False

    async def follow_up(self) -> None:
        """Roll over, compact or undo, once the command's own turn has ended, and report to the chat that asked."""
        verb, asked_at = self._verb_and_rest[0], self.keeper.clock()
        for _ in range(_TRIES):  # another /keeper counts as a turn, and may come in between
            try:
                await until_idle(self.keeper, self.key)
                done = self.keeper.journal.newest(self.key, [_RECORDS[verb]])
                if done and done.at > asked_at:  # by a second /keeper, or by a running keeper
                    await tell(self.keeper, self.key, self.route, "That has just been done.")
                    return
                result = await self._perform(verb)
            except KeeperError as error:
                result = Result(None, Outcome.of_error(self.key, error))
            if result.outcome.action != "deferred":
                break
        lines = [_ending(verb, result), *concerns(result.outcome.warnings)]
        await tell(self.keeper, self.key, self.route, mask("\n".join(lines))[0])

    async def _perform(self, verb: str) -> Result:
        if verb == "undo":
            return Result(None, await undo(self.keeper, self.key))
        if verb == "compact":
            return await compact(self.keeper, self.key)
        return await roll_over(self.keeper, self.key)

    async def _undo(self, *, is_confirmed: bool) -> tuple[str, bool]:
        lost = (await preview_undo(self.keeper, self.key)).turns_lost
        if lost and not is_confirmed:
            question = f"The agent would forget the {plural(lost, 'turn')} since the rollover."
            last = self.keeper.journal.newest(self.key, ["rollover", "compaction"])
            if last and last.kind == "compaction":
                question = (
                    f"A compaction cannot be undone, so this would undo the rollover before it. {question}"
                )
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

    def _unpin(self, typed: str) -> str:
        rules = self.keeper.config.rules_for(self.key)
        text = {str(number): each for number, each in enumerate(rules.all_pins, 1)}.get(typed)
        if text is None:
            return f"That is not the number of a pin.\n{reports.pins(self.keeper, self.key)}"
        if text not in rules.pins:
            return "That pin was not made for this chat alone, or is in the config. Remove it on the keeper's machine."
        self.keeper.reconfigure(unpin(self.keeper.config, self.key, int(typed)))
        return f"Removed. The agent keeps it until its next note.\n{reports.pins(self.keeper, self.key)}"

    async def _budget(self, words: str) -> str:
        """Set a budget if the words name one, and list those that then hold."""
        typed = _BUDGET.fullmatch(" ".join(words.lower().split()))
        assert typed is not None  # every part is optional
        if not typed["amount"]:
            return await reports.budgets(self.keeper, self.key)
        period: Period = "monthly" if "month" in typed[0] else "daily"
        self.keeper.reconfigure(set_budget(self.keeper.config, period, typed["amount"]))
        state = "set" if getattr(self.keeper.config.budget, period) else "off"
        return f"The {period} budget is {state}.\n{await reports.budgets(self.keeper, self.key)}"


def complaint(error: KeeperError) -> str:
    """Word an error for a phone. A fix that points to a file is of no use there."""
    fix = error.fix if for_phone(error.fix) == error.fix else ""
    return for_phone(mask(f"{error.cause.rstrip('.')}. {fix}")[0]).strip()


def _ending(verb: str, result: Result) -> str:
    outcome = result.outcome
    if outcome.error:
        what = "compaction" if verb == "compact" else verb
        if outcome.action == "deferred":
            return f"The {what} has not begun: {complaint(outcome.error)} Try again later."
        return f"The {what} has stopped: {complaint(outcome.error)}"
    if outcome.action == "undo":
        return "Undone. The conversation is back, and the keeper leaves it alone until you send: /keeper snooze off"
    size = (
        f" from {reports.size(result.before.count)} tokens"
        if result.before and result.before.count.tokens
        else ""
    )
    if outcome.action == "compact":
        return f"Compacted{size}. The agent has its note and the newest turns."
    way_back = " /keeper undo brings it back." if outcome.can_be_undone else ""
    is_whole = not (outcome.archive and outcome.archive.manifest.outline.faults)
    return f"Rolled over{size}. It is {'all' if is_whole else 'partly'} archived, and the agent has its note.{way_back}"
