"""How much of each subscription's quota is used, and by which sessions."""

import asyncio
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

from keeper_core.base.errors import KeeperError
from keeper_core.base.tasks import timeout
from keeper_core.base.text import chat_name, duration, one_line, parse_duration
from keeper_core.bill.budget import Alert, level_of
from keeper_core.bill.ledger import Source
from keeper_core.gateway.plans import read_plans
from keeper_core.prices.charges import day_of
from keeper_core.prices.rates import TOKENS, money
from keeper_core.state.ledger import open_ledger
from keeper_core.state.ledger_file import DamagedLedgerError
from keeper_core.state.ledger_rows import tokens_by_session
from keeper_core.state.store import load_readable, save_record

IN_BACKGROUND, ON_DEMAND = 300, 60  # seconds for which an answer stands, as the Gateway asks the provider
_RECORD, _PATIENCE_SECONDS, _HEAVIEST = "quota.json", 8, 3
_DRIFT_SECONDS = 900
_SPANS = {"day": "1d", "daily": "1d", "week": "7d", "weekly": "7d", "month": "30d", "monthly": "30d"}
_OTHER_NAMES = {"anthropic": ("claude-cli",), "openai": ("openai-codex", "codex")}  # in a model's name


class User(NamedTuple):
    """A session, and the tokens that it has used in a window."""

    key: str
    name: str
    tokens: int


@dataclass(frozen=True)
class Window:
    """One period of a plan. `heaviest` has the sessions that used the most tokens in it, where its start is known."""

    provider: str
    plan: str | None
    name: str
    used_percent: float
    resets_at: float | None
    heaviest: tuple[User, ...] = ()

    @property
    def title(self) -> str:
        return one_line(f"{self.provider} {self.plan or ''} {self.name}")

    @property
    def began_at(self) -> float | None:
        spans = (parse_duration(_SPANS.get(word, word)) for word in re.findall(r"\w+", self.name.lower()))
        seconds = next(filter(None, spans), None)
        return self.resets_at - seconds if self.resets_at and seconds else None

    @property
    def users(self) -> str:
        return ", ".join(f"{chat_name(user.name)} ({money(user.tokens, TOKENS)})" for user in self.heaviest)

    def figures(self, now: float) -> str:
        resets = f", resets in {duration(self.resets_at - now)}" if self.resets_at else ""
        return f"{self.used_percent:.0f}% used{resets}"


@dataclass(frozen=True)
class _Answer:
    at: float
    windows: list[Window]


async def read_quota(source: Source, now: float, max_age: float) -> list[Window]:
    """List the windows that have not reset yet. All keepers share one answer, which also stands if asking fails."""
    path = source.store.root / _RECORD
    answer = next((answer for _, answer in load_readable([path], _Answer)), _Answer(0, []))
    if not 0 <= now - answer.at < max_age:
        answer = replace(answer, at=now)
        with suppress(KeeperError, asyncio.TimeoutError):
            async with timeout(_PATIENCE_SECONDS):
                answer = _Answer(now, [_steadied(window, answer.windows) for window in await _ask(source)])
        with suppress(OSError):
            save_record(path, answer)
    return [window for window in answer.windows if not window.resets_at or window.resets_at > now]


async def _ask(source: Source) -> list[Window]:
    return [
        Window(
            plan.provider, plan.plan, part.label, part.used_percent, part.reset_at and part.reset_at / 1000
        )
        for plan in await read_plans(source.gateway)
        for part in plan.windows
    ]


def _steadied(window: Window, earlier: list[Window]) -> Window:
    """Keep the time of a reset that has hardly moved. Some providers work it out afresh for each answer."""
    for known in earlier:
        if (
            known.title == window.title
            and abs((known.resets_at or 0) - (window.resets_at or 0)) < _DRIFT_SECONDS
        ):
            return replace(window, resets_at=known.resets_at)
    return window


def with_heaviest(source: Source, windows: list[Window]) -> list[Window]:
    """Add the sessions that used the most in each window, as far as the ledger has them."""
    with suppress(OSError, DamagedLedgerError):
        return [replace(window, heaviest=_heaviest(source, window)) for window in windows]
    return windows


def _heaviest(source: Source, window: Window) -> tuple[User, ...]:
    if window.began_at is None:
        return ()
    providers = (window.provider, *_OTHER_NAMES.get(window.provider, ()))
    with open_ledger(source.store, read_only=True) as file:
        heaviest = tokens_by_session(file, window.began_at, providers)[:_HEAVIEST]
    return tuple(User(key, source.names.of(key), tokens) for key, tokens in heaviest)


def quota_alerts(windows: Iterable[Window], now: float) -> Iterator[Alert]:
    for window in windows:
        if level := level_of(window.used_percent / 100):
            text = f"The quota of {chat_name(window.title)} is {window.figures(now)}."
            key = window.heaviest[0].key if window.heaviest else ""
            if key:
                text += f" {chat_name(window.heaviest[0].name)} used the most."
            occasion = str(window.resets_at) if window.resets_at else day_of(now)
            yield Alert("quota", f"quota-{window.provider}-{window.name}-{level}", occasion, text, key=key)
