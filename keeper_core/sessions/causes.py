"""What makes a bill large, where only the user can change it: a bulky prompt, or a cache that keeps missing."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from keeper_core.advice.cache_misses import cache_waste
from keeper_core.advice.carrying import Carrying
from keeper_core.advice.history import History
from keeper_core.base.text import pasted_command
from keeper_core.bill.ledger import Ledger
from keeper_core.gateway.prompt_report import PromptReport, read_prompt_report
from keeper_core.gateway.sessions import Session
from keeper_core.keeper import Keeper
from keeper_core.prices.rates import dollars_worth, money
from keeper_core.sessions.prompt_pieces import fixed_pieces
from keeper_core.state.names import Names

_LOOKED_AT = 8  # of the sessions, the busiest
_LEAST, _LEAST_SHARE = 0.1, 0.03  # in dollars' worth, and of those sessions' bill
_LARGE = {"workspace_file": 3_000, "tools": 10_000, "skills": 5_000}  # more than stock
_FIXES = {
    "workspace_file": "Move what is seldom needed to a file that the agent reads when it needs it.",
    "tools": "Look for plugins and MCP servers that it does not use, or list some under tools.deny in openclaw.json.",
    "skills": "Turn off those that it does not use.",
}


class Cause(NamedTuple):
    """`kind` is `cache_misses`, or that of a part of the prompt. `key` is the session in which it costs most."""

    kind: str
    key: str
    name: str  # of that session
    amount: float
    unit: str
    summary: str
    is_list_price: bool

    @property
    def figure(self) -> str:
        return money(self.amount, self.unit, is_list_price=self.is_list_price)

    def command(self, gateway: str) -> str:
        """The command that shows it."""
        words = (
            ("spend", self.name, "--by", "turn") if self.kind == "cache_misses" else ("context", self.name)
        )
        return pasted_command(*words, gateway=gateway)


class _Bulk(NamedTuple):
    agent: str
    kind: str
    name: str
    unit: str


async def find_causes(keeper: Keeper, ledger: Ledger) -> list[Cause]:
    """List the causes that are worth money, largest first."""
    histories = {key: bill.history for key, bill in ledger.bills.items() if key and bill.history.bill}
    listed = [key for key in histories if key in ledger.sessions]
    busiest = sorted(listed, key=lambda key: -histories[key].spend.prompt_tokens)[:_LOOKED_AT]
    reports = await asyncio.gather(*(read_prompt_report(keeper.gateway, key) for key in busiest))
    by_key = {key: report for key, report in zip(busiest, reports, strict=True) if report}
    causes = list(_of_prompts(by_key, histories, keeper.names))
    for key, history in histories.items():
        if waste := cache_waste(history):
            name = keeper.names.of(key)
            summary = f"{name}: {waste.words}"
            causes.append(
                Cause("cache_misses", key, name, waste.amount, history.unit, summary, _is_listed(history))
            )
    worthwhile = (cause for cause in causes if cause.amount >= _LEAST * dollars_worth(cause.unit))
    return sorted(worthwhile, key=lambda cause: -cause.amount / dollars_worth(cause.unit))


def _of_prompts(
    reports: dict[str, PromptReport], histories: dict[str, History], names: Names
) -> Iterator[Cause]:
    """An agent's sessions share its files and tools, so their costs are added."""
    costs: dict[_Bulk, dict[str, float]] = {}
    sizes: dict[_Bulk, int] = {}
    for key, report in reports.items():
        history, pieces = histories[key], list(fixed_pieces(report))
        price = Carrying(history.steps, round(sum(piece.tokens for piece in pieces))).fixed
        tokens: Counter[_Bulk] = Counter()
        for piece in pieces:
            if piece.kind in _LARGE:
                name = piece.path[0] if piece.kind == "workspace_file" else f"The list of {piece.kind}"
                tokens[_Bulk(Session(key).agent, piece.kind, name, history.unit)] += round(piece.tokens)
        for bulk, size in tokens.items():
            if size >= _LARGE[bulk.kind]:
                costs.setdefault(bulk, {})[key], sizes[bulk] = size * price, size
    for bulk, by_key in costs.items():
        amount, dearest = sum(by_key.values()), max(by_key, key=by_key.__getitem__)
        if amount >= _LEAST_SHARE * sum(sum(histories[key].paid) for key in by_key):
            summary = (
                f"{bulk.name} adds {round(sizes[bulk], -2):,} tokens to every model call of the agent "
                f"{bulk.agent}. {_FIXES[bulk.kind]}"
            )
            yield Cause(
                bulk.kind,
                dearest,
                names.of(dearest),
                amount,
                bulk.unit,
                summary,
                _is_listed(histories[dearest]),
            )


def _is_listed(history: History) -> bool:
    return history.unit in history.spend.list_priced
