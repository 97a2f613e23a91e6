"""A session's dearest turns in one period, and why each was dear."""

import math
import time
from collections.abc import Sequence
from typing import ClassVar, NamedTuple

from textual import on, work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import Screen
from textual.widgets import Footer, Static

from keeper_core.base.errors import KeeperError
from keeper_core.base.text import local_time, plural
from keeper_core.bill.breakdown import Family
from keeper_core.bill.ledger import SessionBill
from keeper_core.prices.charges import Bill
from keeper_core.sessions.dearest_turns import NamedTurn, dearest_turns
from keeper_tui.dashboard.services import Services
from keeper_tui.dashboard.widgets.facts import Fact, Facts
from keeper_tui.dashboard.widgets.spans import BOLD, MUTED, WARNING, Line, content, line, safe_line, sentence
from keeper_tui.dashboard.widgets.table import Column, Table

_TURNS_SHOWN = 100


class Period(NamedTuple):
    name: str
    since: float
    until: float


class TurnTable(Table):
    """A row's key is its place."""

    def __init__(self, bill: Bill, period: Period) -> None:
        super().__init__()
        self._time_format = "%H:%M" if math.isfinite(period.until) else "%m-%d %H:%M"
        self.bill = bill
        self.turns: Sequence[NamedTurn] = ()

    def columns_for(self, width: int) -> list[Column]:
        return [
            Column("When", len(time.strftime(self._time_format))),
            Column("Cost", 11, True),
            Column("Prompt", width * 3 // 10),
            Column("Why", 0),
        ]

    def cells(self, key: str, columns: Sequence[Column]) -> tuple[Line, ...]:
        turn, name, _ = self.turns[int(key)]
        return (
            line((time.strftime(self._time_format, time.localtime(turn.at)), MUTED)),
            line(safe_line(self.bill.money(turn.cost))),
            line(safe_line(name)),
            line((turn.why, WARNING)),
        )


class TurnsScreen(Screen[None]):
    DEFAULT_CSS = """
    TurnsScreen {
        & > #heading { padding: 0 1; background: $panel; }
        & > TurnTable { height: 1fr; }
        & > Facts { height: 7; padding: 0 1; border-top: solid $foreground 25%; }
    }
    """
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss", "Back")]

    def __init__(self, services: Services, family: Family, name: str, period: Period, bill: Bill) -> None:
        super().__init__()
        self._services, self._family, self._period = services, family, period
        self._words = (safe_line(f"Dearest turns of {name}, {period.name}"), BOLD)
        self._heading, self.table, self._facts = Static(id="heading"), TurnTable(bill, period), Facts()
        self.table.when_empty = "Reading its turns…"

    def compose(self) -> ComposeResult:
        yield from (self._heading, self.table, self._facts, Footer(compact=True))

    @work
    async def on_mount(self) -> None:
        self._heading.update(content(self._words))
        try:
            turns = await self._read()
        except KeeperError as error:
            self.table.when_empty = safe_line(str(error))
            self.table.repaint()
            return
        cost = self.table.bill.money(sum(each.turn.cost for each in turns))
        self._heading.update(
            content(self._words, (f"  {safe_line(cost)} in {plural(len(turns), 'turn')}", MUTED))
        )
        self.table.turns, self.table.when_empty = turns[:_TURNS_SHOWN], "No turn has a cost in this unit."
        self.table.show([str(place) for place in range(len(self.table.turns))])

    async def _read(self) -> list[NamedTurn]:
        keeper, sessions, (_, since, until) = (
            self._services.keeper,
            self._services.monitor.sessions,
            self._period,
        )
        keys = [account.key for account in (self._family.head, *self._family.subagents)]
        bills = [
            await SessionBill.read(keeper, key, sessions[key].session if key in sessions else None, since)
            for key in keys
        ]
        return await dearest_turns(keeper, bills, self.table.bill.unit, since, until, _TURNS_SHOWN)

    @on(Table.Moved)
    def _describe(self) -> None:
        if self.table.selected is None:
            return
        turn, name, place = self.table.turns[int(self.table.selected)]
        about = [local_time(turn.at), plural(len(turn.calls), "model call"), place and f"message {place}"]
        about += ["in a subagent"] if turn.key != self._family.head.key else []
        facts: list[Fact] = [
            ("Prompt", line(safe_line(name))),
            ("Why", line(sentence(turn.why) if turn.why else ("Nothing unusual.", MUTED))),
            ("Turn", line((", ".join(filter(None, about)), MUTED))),
        ]
        self._facts.show(facts)
