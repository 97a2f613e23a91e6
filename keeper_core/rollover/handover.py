"""Giving the agent its note exactly once, and its turn to save memory before that."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import replace

from keeper_core.base.cautions import Caution, Notice
from keeper_core.base.errors import BusyError, GatewayError, KeeperError, RefusedError
from keeper_core.base.text import plural
from keeper_core.gateway.activity import read_activity
from keeper_core.gateway.history import Transcript, read_tail
from keeper_core.gateway.messages import abort_turn, announce, start_turn, turn_result
from keeper_core.gateway.sessions import Session, SessionEvent
from keeper_core.keeper import Keeper
from keeper_core.note import amend, leaves_a_request_open
from keeper_core.policy.warnings import kept_context
from keeper_core.rollover.checks import freshly, settle
from keeper_core.rollover.cutover_result import CutoverResult, OvertakenError
from keeper_core.rollover.hold import Hold
from keeper_core.rollover.system_events import pending_events, require_events_taken
from keeper_core.state.archive import Archive
from keeper_core.state.journal import Intent
from keeper_core.transcript.markers import BRIEF_REQUEST, FLUSH_OPENING, marker_of, new_marker
from keeper_core.transcript.messages import Message
from keeper_core.transcript.speech import is_clearing, is_request
from keeper_core.transcript.tools import calls_in
from keeper_core.transcript.turns import turns

TURN_SECONDS = 120
_FLUSH_SECONDS = 300
_POLL_SECONDS, _QUEUE_SECONDS = 0.5, 20
_FIRST_BUDGET = 16_000  # the first release's default


async def flush_memory(keeper: Keeper, session: Session) -> bool:
    """Send the session's flush_prompt and the request for its brief, once a generation. True if sent."""
    gateway, rules = keeper.gateway, keeper.config.rules_for(session.key)
    prompt = "\n\n".join(filter(None, [rules.flush_prompt, BRIEF_REQUEST if rules.brief else ""]))
    birth = (await read_activity(gateway, session)).birth if prompt else None
    if birth is None:
        return False
    await require_events_taken(keeper, session)
    if not keeper.journal.first_time(session.key, "flushed", birth.first_id):
        return False
    run = await start_turn(gateway, session, f"{FLUSH_OPENING}\n{prompt}", new_marker(), may_write=True)
    match await turn_result(gateway, run, _FLUSH_SECONDS):
        case "timeout" | "pending":
            raise BusyError("the agent is still saving its memory")
        case "error":
            raise KeeperError(
                "The agent's memory flush failed.", "The next run goes on without it.", code="flush"
            )
    await settle(gateway, session.key)
    return True


class Handover:
    """Delivers one note. `tolerating` gives a context in which a failure is kept until the note is in."""

    def __init__(
        self,
        keeper: Keeper,
        intent: Intent,
        archive: Archive,
        after: CutoverResult,
        tolerating: Callable[[], AbstractContextManager[None]],
        hold: Hold,
    ) -> None:
        self.keeper, self.intent, self.archive, self._after = keeper, intent, archive, after
        self.gateway, self.key, self._tolerating = keeper.gateway, intent.key, tolerating
        self._messages: list[Message] = []
        self._session, self._busy, self._hold = after.session, False, hold

    async def deliver(self) -> list[Notice]:
        """Send the note unless it is there, read it back, and return what the user should know."""
        await self._look()
        # An earlier run may have left the note queued, and the Gateway forgets a send within minutes.
        if self.intent.sent:
            await self._look_until(lambda: bool(self._copies) or not self._busy)
        result = "ok" if self._copies else await self._send()
        return list(self._observations(result))

    async def _send(self) -> str:
        intent, journal = self.intent, self.keeper.journal
        text, self.intent = intent.note, replace(intent, sent=True)
        with self._tolerating():
            text = self._amended()
            self.archive = self.archive.with_note(text, intent.marker)
        with self._tolerating():
            journal.save(self.intent)
        try:
            result = await self._take_turn(text, once=f"{intent.marker}-{intent.attempt}")
        except RefusedError:
            if not intent.sent:
                raise
            result = "error"  # 2026.9 refuses for ever to repeat a send that a restart interrupted
        await self._hold.release()
        if result != "timeout":
            await settle(self.gateway, self.key)
        await self._look()
        if result != "timeout":
            await self._wait_for_note()
        if self._copies:
            return result
        self._require_same_generation(await self._generation())
        if self._busy:
            raise self._not_there_yet()
        self.intent = journal.save(replace(self.intent, attempt=intent.attempt + 1))
        if intent.sent:  # the Gateway took this for a repeat of a send that came to nothing
            self.intent = replace(self.intent, sent=False)
            return await self._send()
        raise KeeperError(
            "The Gateway took the note, but it is not in the history.",
            "See `openclaw logs`.",
            code="handover",
        )

    def _amended(self) -> str:
        """The note, with what has happened since it was written."""
        intent = self.intent
        return amend(
            intent.note.replace(intent.sha256, self.archive.sha256),
            caught=[Message(raw) for raw in intent.caught],
            generation=self.archive.manifest.generation,
            overtaken=self._busy or any(turn.prompt and not turn.is_aside for turn in turns(self._messages)),
            budget=intent.budget or self.keeper.config.file.note.budget_chars or _FIRST_BUDGET,
        )

    async def _take_turn(self, text: str, once: str) -> str:
        """Send the note and wait for its turn to end. It is stopped if the agent starts to change things."""
        works = asyncio.Event()

        def watch(event: SessionEvent) -> None:
            calls = calls_in(event.message) if event.message and event.message.run_id == once else []
            if not all(call.only_looks for call in calls):
                works.set()

        async def stop_at_work(run: str) -> None:
            await works.wait()
            with suppress(GatewayError):  # the user is told of its work either way
                if self._hold.is_on or not await self._has_company():
                    await abort_turn(self.gateway, self.key, run)

        async with self.gateway.events(watch):
            # An event may have fallen due since the last check, and is not the note's to take.
            directly = self._hold.is_on or bool(await pending_events(self.keeper, self._session))
            self._require_same_generation(await freshly(self._generation))
            run = await start_turn(self.gateway, self._session, text, once, directly=directly)
            stopper = asyncio.create_task(stop_at_work(run))
            try:
                return await turn_result(self.gateway, run, TURN_SECONDS)
            finally:
                stopper.cancel()

    async def _has_company(self) -> bool:
        """Whether somebody has written since. OpenClaw steers that into the note's turn, which must then answer it."""
        status, tail = await asyncio.gather(self.gateway.status(self.key), read_tail(self.gateway, self.key))
        known = {message.id for message in self._messages}
        return bool(status.queued) or any(is_request(message) and message.id not in known for message in tail)

    async def _wait_for_note(self) -> None:
        """Wait while the note may be queued. Behind a chat's turn no call shows it, and it starts seconds later."""
        for _ in range(int(_QUEUE_SECONDS / _POLL_SECONDS)):
            await self._look_until(lambda: bool(self._copies) or not self._busy)
            if self._copies or not any(map(is_request, self._messages)):
                return
            await asyncio.sleep(_POLL_SECONDS)
            await self._look()

    async def _look_until(self, is_over: Callable[[], bool]) -> None:
        for _ in range(int(TURN_SECONDS / _POLL_SECONDS)):
            if is_over():
                return
            await asyncio.sleep(_POLL_SECONDS)
            await self._look()
        raise self._not_there_yet()

    async def _look(self) -> None:
        status = await self.gateway.status(self.key)
        self._session, is_working = status.session, status.session.running or bool(status.queued)
        self._busy = is_working and not await self._hold.waiting()  # a held message counts as a turn
        self._messages = await Transcript(self.gateway, status.session).read_all()

    async def _generation(self) -> tuple[Session, list[Message]]:
        return await asyncio.gather(self.gateway.session(self.key), read_tail(self.gateway, self.key))

    def _require_same_generation(self, now: tuple[Session, list[Message]]) -> None:
        """The note would create a deleted session again, or bring back what the user has just cleared."""
        (session, messages), after = now, self._after
        known = {message.id for message in (*after.old, *after.new)}
        news = [message for message in messages if message.id not in known]
        if session.session_id != after.session.session_id or any(message.is_reset_row for message in news):
            raise OvertakenError(Caution.CLEARED if any(map(is_clearing, news)) else Caution.NOT_OURS)

    @property
    def _copies(self) -> list[int]:
        return [
            index for index, message in enumerate(self._messages) if marker_of(message) == self.intent.marker
        ]

    def _not_there_yet(self) -> KeeperError:
        return KeeperError("The note is queued behind a turn that is still running.", code="handover")

    def _observations(self, result: str) -> Iterator[Notice]:
        position, *repeats = self._copies
        if spoken := sum(map(is_request, self._messages[:position])):
            yield Caution.SPOKE_FIRST.about(messages=plural(spoken, "message"))
        if repeats:
            yield Caution.NOTE_REPEATED.about(times=len(repeats) + 1)
        turn = next(turns(self._messages[position:]))
        after = next((call.usage.prompt for call in turn.model_calls if call.usage.prompt), None)
        limits = self.keeper.assess(self._session).limits
        if kept := kept_context(self.archive.manifest, after, limits, self.keeper.setup):
            yield kept
        if not all(call.only_looks for call in turn.tool_calls):
            yield Caution.NOTE_WORKED_ON.about()
        elif result == "timeout":
            yield Caution.NOTE_UNANSWERED.about(seconds=TURN_SECONDS)
        elif result == "error":
            yield Caution.NOTE_CALL_FAILED.about()

    async def announce(self, session: Session) -> list[Notice]:
        """Send one line to the session's chat, if that is wanted or a message of the chat was cut off.

        After a crash, a plain announcement may be missing, and word of a lost message may come twice.
        """
        is_wanted = self.keeper.config.rules_for(self.key).announce
        is_cut_off = leaves_a_request_open(map(Message, self.intent.caught))
        if self.intent.announced or not (is_wanted or is_cut_off):
            return []
        if session.route is None:
            return [Caution.NO_CHAT.about()] if is_wanted else []
        self.intent = self.keeper.journal.save(replace(self.intent, announced=not is_cut_off))
        line = "keeper-tui archived this conversation. The agent carries on from a handover note."
        if is_cut_off:
            line += " The message that you sent just now was cut off. Please send it again."
        try:
            await announce(
                self.gateway, session.route, session.agent, line, once=f"{self.intent.marker}-announce"
            )
        except GatewayError as error:
            return [Caution.NOT_ANNOUNCED.about(channel=session.route.channel, error=error)]
        self.intent = self.keeper.journal.save(replace(self.intent, announced=True))
        return []
