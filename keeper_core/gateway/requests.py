"""The requests that a session has made to its model, as its transcript records them."""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from operator import attrgetter
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from keeper_core.base.errors import RefusedError
from keeper_core.gateway.client import Gateway
from keeper_core.gateway.ended import read_ended
from keeper_core.gateway.history import Transcript, read_tail
from keeper_core.gateway.markers import marker_of
from keeper_core.gateway.messages import Message, Usage
from keeper_core.gateway.sessions import Session
from keeper_core.gateway.speech import Ending, Origin, ending_of, is_injected, origin_of
from keeper_core.gateway.usage import read_usage

Cause = Literal["conversation", "heartbeat", "scheduled", "keeper"]
Parts = tuple[float, float, float, float]  # input, output, cache reads, cache writes

RESTART_SHARE = 0.8  # a smaller drop of the prompt is pruning: the conversation goes on
_CAUSES: dict[Origin, Cause] = {
    Origin.HEARTBEAT: "heartbeat",
    Origin.GATEWAY: "scheduled",
    Origin.KEEPER: "keeper",
}
_COST_PARTS = ("input", "output", "cacheRead", "cacheWrite")
_FIRST_LOOK = 60


class Request(Struct, frozen=True, array_like=True, tag="request", gc=False):
    """Stored by position, so a new field goes last and has a default."""

    id: str
    at: float
    model: str
    uncached: int = 0
    output: int = 0
    cached: int = 0
    cache_write: int = 0
    cost: float = 0  # in USD, as the Gateway recorded it; 0 where it knew no price
    parts: Parts | None = None
    cause: Cause = "conversation"
    opens_turn: bool = True
    before: int = 0  # the context that it builds on; 0 at the start of a generation
    note: str = ""  # the marker of the handover note that it is the first to see
    is_metered: bool = False  # known only from the Gateway's metering, so perhaps a sum of several

    @property
    def prompt(self) -> int:
        return self.uncached + self.cached + self.cache_write

    @property
    def usage(self) -> Usage:
        return Usage(self.at, self.uncached, self.cached, self.cache_write, self.output, self.cost)

    @property
    def is_apart(self) -> bool:
        """It says nothing of the conversation's size, as a heartbeat on a lighter context does not."""
        in_background = self.cause in ("heartbeat", "scheduled")
        return (
            not self.prompt
            or self.is_metered
            or (in_background and self.prompt < self.before * RESTART_SHARE)
        )


class _Trace(NamedTuple):
    """The little that is kept of a message while its transcript goes by."""

    id: str
    seq: int
    cause: Cause | None  # of the turn that it starts
    marker: str
    is_reset_row: bool
    ends_turn: bool
    request: Request | None


def requests_in(messages: Iterable[Message]) -> list[Request]:
    """`messages` are one generation, oldest first."""
    return list(_linked(map(_trace, messages), {}))


async def read_requests(gateway: Gateway, session: Session, known: Mapping[str, Request]) -> list[Request]:
    """Reads back to a request that is `known`. A first reading adds what was metered before a reset."""

    def joins(traces: list[_Trace]) -> bool:
        return any(one.request and one.request.id in known for one in traces)

    traces = [_trace(message) for message in await read_tail(gateway, session.key, _FIRST_LOOK)]
    if not (traces and (joins(traces) or traces[0].seq == 1)):
        traces = []
        async for page in Transcript(gateway, session).pages():
            traces[:0] = run = [_trace(message) for message in page]
            if joins(run):
                break
    requests = list(_linked(traces, known))
    if not known and any(one.is_reset_row for one in traces):
        with suppress(RefusedError):
            requests[:0] = map(_metered, await read_usage(gateway, session.key))
    return requests


async def read_last_requests(
    gateway: Gateway, ended: Session, since_id: str, known: Mapping[str, Request]
) -> list[Request]:
    """Those of a generation that has ended, from one that is `known`, where the Gateway still gives them."""
    with suppress(RefusedError):
        return list(_linked(map(_trace, (await read_ended(gateway, ended, since_id)).messages), known))
    return []


def each_once(requests: Iterable[Request]) -> list[Request]:
    """Oldest first. What was only metered gives way from the first request that a transcript holds."""
    ordered = sorted(requests, key=attrgetter("at"))
    start = next((index for index, one in enumerate(ordered) if not one.is_metered), None)
    if start is None or not any(one.is_metered for one in ordered):
        return ordered
    first = ordered[start]  # its own point may be dated a little earlier
    earlier = [one for one in ordered[:start] if (one.prompt, one.output) != (first.prompt, first.output)]
    return earlier + [one for one in ordered[start:] if not one.is_metered]


def _metered(point: Usage) -> Request:
    tokens = point.uncached, point.output, point.cached, point.cache_write
    return Request(f"{point.at}:{point.prompt}", point.at, "", *tokens, _amount(point.cost), is_metered=True)


def _linked(traces: Iterable[_Trace], known: Mapping[str, Request]) -> Iterator[Request]:
    """Each request with what the messages before it say. A gap is the hidden prompt of a heartbeat."""
    cause: Cause = "conversation"
    context, seq, note, opens_turn = 0, 0, "", True
    for trace in traces:
        if trace.is_reset_row:
            context = 0
        if trace.cause:
            cause, note, opens_turn = trace.cause, trace.marker or note, True
        elif opens_turn and 0 < seq < trace.seq - 1:
            cause = "heartbeat"
        if trace.request:
            request = known.get(trace.request.id) or replace(
                trace.request, cause=cause, opens_turn=opens_turn, before=context, note=note
            )
            yield request
            context = request.before if request.is_apart else request.prompt
            cause, note, opens_turn = request.cause, "", trace.ends_turn
        seq = trace.seq or seq


def _trace(message: Message) -> _Trace:
    origin = origin_of(message)
    cause: Cause | None = _CAUSES.get(origin, "conversation") if origin else None
    if cause == "conversation" and message.text.startswith("[cron:"):
        cause = "scheduled"
    is_reply = message.is_assistant and not (origin or is_injected(message) or message.is_imported)
    request = _request(message) if is_reply else None
    marker, ends_turn = marker_of(message) or "", not message.uses_tools
    return _Trace(message.id, message.seq, cause, marker, message.is_reset_row, ends_turn, request)


def _request(reply: Message) -> Request | None:
    """A reply without usage was a request all the same, unless it failed."""
    model = "/".join(str(name) for name in (reply.raw.get("provider"), reply.raw.get("model")) if name)
    model = model.encode(errors="replace").decode()
    usage = found if isinstance(found := reply.raw.get("usage"), dict) else {}
    uncached, output, cached, written = (int(_amount(usage.get(name))) for name in _COST_PARTS)
    cost = found if isinstance(found := usage.get("cost"), dict) else {"total": found}
    on_input, on_output, on_reads, on_writes = (_amount(cost.get(name)) for name in _COST_PARTS)
    split = on_input + on_output + on_reads + on_writes
    total = _amount(cost.get("total")) or split
    if not (uncached or output or cached or written or total) and (
        not model or ending_of(reply) in (Ending.FAILED, Ending.ABORTED)
    ):
        return None
    parts = (on_input, on_output, on_reads, on_writes) if split else None
    name = reply.id or f"{reply.at}:{uncached}:{cached}:{output}"
    return Request(name, reply.at, model, uncached, output, cached, written, total, parts)


def _amount(value: object) -> float:
    """Some routers report a price of -1 for one that they do not know."""
    return value if isinstance(value, int | float) and 0 < value < math.inf else 0
