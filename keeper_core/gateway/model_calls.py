"""Reading a session's model calls from the Gateway."""

from contextlib import suppress

from keeper_core.base.errors import RefusedError
from keeper_core.gateway.client import Gateway
from keeper_core.gateway.ended import read_ended
from keeper_core.gateway.history import Transcript, read_tail
from keeper_core.gateway.sessions import Session
from keeper_core.transcript.calls import Known, ModelCall, calls_among, model_calls
from keeper_core.transcript.turns import TurnBill, turns

_FIRST_LOOK = 60


async def read_calls(gateway: Gateway, session: Session, known: Known) -> tuple[list[ModelCall], float]:
    """Read back to a call that is `known`. Also gives the time before which a fork's calls are its parent's."""

    def joins(bill: TurnBill) -> bool:
        return any(known(call.id) for call in bill.calls)

    tail = await read_tail(gateway, session.key, _FIRST_LOOK)
    bills = [turn.bill for turn in turns(tail)]
    if not (tail and (tail[0].seq == 1 or any(map(joins, bills)))):
        bills = []
        async for turn in Transcript(gateway, session).turns():
            bills.append(turn.bill)
            if joins(bills[-1]):
                break
        bills.reverse()
    # 2026.7 does not say when a fork was made, but a subagent's own turns begin with its task.
    tasked_at = next((bill.tasked_at for bill in bills if bill.tasked_at), 0)
    return list(model_calls(bills, known)), (session.created_at or tasked_at) if session.is_fork else 0


async def read_last_calls(gateway: Gateway, ended: Session, since_id: str, known: Known) -> list[ModelCall]:
    """Read the calls of a generation that has ended, from one that is `known`, if the Gateway still has them."""
    with suppress(RefusedError):
        return calls_among((await read_ended(gateway, ended, since_id)).messages(), known)
    return []
