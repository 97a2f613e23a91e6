"""Following what each running turn costs, to tell of one that runs away, and to end it if the user has said so."""

import asyncio
import logging
import math
from collections.abc import Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass, field, replace

from keeper_core.advice.history import History
from keeper_core.base.errors import KeeperError
from keeper_core.base.tasks import Supervisor
from keeper_core.base.text import chat_name
from keeper_core.bill.budget import Alert
from keeper_core.bill.ledger import SessionBill
from keeper_core.bill.runaway import Excess, deeds_of, excess
from keeper_core.bill.turn_costs import turn_spans
from keeper_core.gateway.history import Transcript
from keeper_core.gateway.messages import stop_turn
from keeper_core.gateway.sessions import Session, SessionEvent
from keeper_core.transcript.calls import ModelCall, calls_among
from keeper_core.transcript.messages import Message
from keeper_core.transcript.turns import Turn
from keeper_core.watch.monitor import Monitor

_log = logging.getLogger(__name__)


@dataclass
class _Running:
    """One turn, from the first model call of it that the keeper has heard of."""

    session: Session
    first: Message
    calls: list[ModelCall] = field(default_factory=list)
    earlier: History | None = None  # the session's calls before it, once they are read
    is_over: bool = False
    is_told: bool = False
    is_stopped: bool = False


class Brake:
    """Raises an alert for a turn that costs too much. It follows the Gateway's events, so that it is quick.

    Run it beside `Monitor.run`. Only with `may_stop` does it heed `[budget] stop`.
    """

    def __init__(self, monitor: Monitor, on_alert: Callable[[Alert], object], *, may_stop: bool) -> None:
        self._monitor, self._keeper = monitor, monitor.keeper
        self._on_alert, self._may_stop = on_alert, may_stop
        self._turns: dict[str, _Running] = {}
        self._tasks = Supervisor()

    async def run(self) -> None:
        self._monitor.listeners.append(self._hear)
        try:
            await self._tasks.run(asyncio.Event().wait())
        finally:
            self._monitor.listeners.remove(self._hear)

    def _hear(self, event: SessionEvent) -> None:
        key, row = event.key or "", event.message
        found = self._monitor.sessions.get(key)
        if found is None or event.settled:
            self._turns.pop(key, None)
        elif row and row.is_assistant and row.usage.prompt:
            self._count(found.session, row)

    def _count(self, session: Session, row: Message) -> None:
        turn = self._turns.get(session.key)
        if turn is None or (turn.first.run_id, turn.session.started_at) != (row.run_id, session.started_at):
            turn = self._turns[session.key] = _Running(session, row)
            if row.uses_tools:
                self._tasks.start(self._read_earlier(turn))
        turn.calls += calls_among([row])
        turn.is_over = not row.uses_tools
        self._check(turn)
        if turn.is_over:
            del self._turns[session.key]

    async def _read_earlier(self, turn: _Running) -> None:
        """Find the session's usual turn, and any calls of this one from before the keeper was listening."""
        history = History([], self._keeper.prices)
        with suppress(KeeperError):
            history = (await SessionBill.read(self._keeper, turn.session.key, turn.session, math.inf)).history
        calls = history.calls
        heard = sum(call.at < turn.first.sent_at for call in calls)
        began = next((span.start for span in turn_spans(calls) if span.stop > heard), heard)
        turn.calls[:0] = calls[began:heard]
        turn.earlier = replace(history, calls=calls[:began])
        self._check(turn)

    def _check(self, turn: _Running) -> None:
        keeper, budget = self._keeper, self._keeper.config.budget
        stops = self._may_stop and budget.stop and not turn.is_over
        if self._turns.get(turn.session.key) is not turn or turn.is_stopped or (turn.is_told and not stops):
            return
        found = excess(
            History(turn.calls, keeper.prices), turn.earlier, budget.turn, keeper.sources.budget_unit
        )
        if found is None or (turn.is_over and not found.is_past_limit):
            return
        if (stops and found.is_past_limit) or not turn.is_told:
            turn.is_told, turn.is_stopped = True, stops and found.is_past_limit
            self._tasks.start(self._act(turn, found))

    async def _act(self, turn: _Running, found: Excess) -> None:
        session, name = turn.session, chat_name(self._keeper.names.of(turn.session.key))
        state = "has ended" if turn.is_over else "is still running"
        event, text = "runaway", f"A turn in {name} {state}, and has cost {found.words}."
        if turn.is_stopped:
            try:
                if not await stop_turn(self._keeper.gateway, session, turn.first.run_id):
                    return  # it has ended by itself, or another keeper was quicker
                event, text = (
                    "turn_stopped",
                    f"The keeper stopped a turn in {name}. It had cost {found.words}.",
                )
            except KeeperError as error:
                _log.warning("%s: its turn was not stopped (%s)", session.key, error.code)
                text += " The keeper could not stop it, and will try again."
                turn.is_stopped = False
        stored, is_followed = await self._stored(session) if turn.first.uses_tools else (Turn(), False)
        if event == "turn_stopped" and is_followed:
            text += " A message had just joined that turn. It is stored, and the agent sees it when you write again."
        occasion = turn.first.run_id or (stored.rows[0].id if stored.rows else turn.first.id)
        self._on_alert(Alert(event, f"{event}-{session.key}", occasion, text, deeds_of(stored), session.key))

    async def _stored(self, session: Session) -> tuple[Turn, bool]:
        """Read the newest turn that has used a tool, and whether a later message is left without an answer."""
        is_followed = False
        with suppress(KeeperError):
            is_idle = not (await self._keeper.gateway.status(session.key)).session.running
            async with aclosing(Transcript(self._keeper.gateway, session).turns()) as turns:
                async for turn in turns:
                    if turn.tool_calls:
                        return turn, is_followed
                    is_followed |= is_idle and turn.is_request and not turn.has_spoken
        return Turn(), False
