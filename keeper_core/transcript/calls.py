"""Model calls as the ledger keeps them: what was billed, what for, and which context each built on."""

from collections.abc import Callable, Iterable, Iterator
from typing import Literal

from msgspec import Struct

from keeper_core.transcript.messages import Message
from keeper_core.transcript.speech import Cause
from keeper_core.transcript.turns import TurnBill, turns
from keeper_core.transcript.usage import Parts

Purpose = Literal["conversation", "heartbeat", "scheduled", "wake", "keeper"]

RULES = 3  # raise it when rows come to mean other calls, and all that is still at hand is counted again
RESTART_SHARE = 0.8  # a smaller drop of the prompt is pruning: the conversation goes on
_COMPACTED = "compaction:"
_PURPOSES: dict[Cause, Purpose] = {
    Cause.HEARTBEAT: "heartbeat",
    Cause.GATEWAY: "wake",
    Cause.KEEPER: "keeper",
}


class ModelCall(Struct, frozen=True, array_like=True, tag="request", gc=False):
    """One request to the provider. Formats 2 and 3 stored it by position, so the order stays."""

    id: str
    at: float
    model: str
    uncached: int = 0
    output: int = 0
    cached: int = 0
    cache_write: int = 0
    cost: float = 0  # in USD, as the Gateway recorded it; 0 where it knew no price
    parts: Parts | None = None
    cause: Purpose = "conversation"
    opens_turn: bool = True
    before: int = 0  # the context that it builds on; 0 at the start of a generation
    note: str = ""  # what it is the first to see: a handover note, by its marker, or a compaction
    is_metered: bool = False  # known only from the Gateway's totals, so its size and time are estimates
    rules: int = 1  # the RULES by which it was counted
    seconds: float = 0  # that it took. `at` is its end, and the Gateway's totals may go by its start

    @property
    def prompt(self) -> int:
        return self.uncached + self.cached + self.cache_write

    @property
    def compaction(self) -> str:
        """The id of the compaction that it is the first to follow, if any."""
        return self.note.removeprefix(_COMPACTED) if self.note.startswith(_COMPACTED) else ""

    @property
    def is_apart(self) -> bool:
        """Whether it says nothing of the conversation's size, like a heartbeat on a lighter context."""
        in_background = self.cause in ("heartbeat", "scheduled", "wake") and not self.compaction
        return (
            not self.prompt
            or self.is_metered
            or (in_background and self.prompt < self.before * RESTART_SHARE)
        )


Known = Callable[[str], ModelCall | None]  # finds a call that is on record, by its id


def model_calls(bills: Iterable[TurnBill], known: Known) -> Iterator[ModelCall]:
    """The calls of one generation's turns. Those that are `known` stay as they are, and link the next ones."""
    context, note, compactions = 0, "", list[tuple[float, str]]()
    for turn in bills:
        context = 0 if turn.is_reset else context
        purpose, note = _PURPOSES.get(turn.cause, "conversation"), turn.marker or note
        if turn.is_job:
            purpose = "scheduled"
        compactions += turn.compactions
        for index, (name, at, model, usage, seconds) in enumerate(turn.calls):
            while compactions and compactions[0][0] <= at:
                note = _COMPACTED + compactions.pop(0)[1]
            call = known(name) or ModelCall(
                name, at, model, *usage[:6], purpose, index == 0, context, note, rules=RULES, seconds=seconds
            )
            yield call
            context, purpose, note = call.before if call.is_apart else call.prompt, call.cause, ""


def calls_among(rows: Iterable[Message], known: Known = lambda name: None) -> list[ModelCall]:
    """The model calls in one generation's rows, which come oldest first."""
    return list(model_calls((turn.bill for turn in turns(rows)), known))
