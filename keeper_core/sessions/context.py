"""What fills a session's prompt, what carrying each part has cost, and what a cut would free."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import NamedTuple

from keeper_core.advice.carrying import Carrying
from keeper_core.advice.history import History
from keeper_core.bill.ledger import SessionBill
from keeper_core.bill.recent import WEEK_DAYS
from keeper_core.gateway.prompt_report import read_prompt_report
from keeper_core.keeper import Keeper
from keeper_core.sessions.prompt_pieces import UNEXPLAINED, Kind, Piece, conversation_pieces, fixed_pieces

_TITLES: dict[Kind, str] = {
    "system": "System prompt",
    "workspace_file": "Workspace files",
    "skills": "Skills",
    "tools": "Tools",
    "note": "The keeper's note",
    "conversation": "Conversation",
    "tool_output": "Tool output",
}
_TOKENISERS = (0.75, 1.4)  # how far a provider's count may be from the estimate of the same text


class Part(NamedTuple):
    """A part of the prompt. Its own `parts` add up to it, largest first."""

    kind: Kind
    name: str
    tokens: int
    cost: float
    parts: tuple["Part", ...] = ()

    def smallest(self) -> Iterator["Part"]:
        """The parts of it that have none of their own."""
        if not self.parts:
            yield self
        for part in self.parts:
            yield from part.smallest()


@dataclass(frozen=True)
class Context:
    """One session's prompt. Costs are those of the last week, in the history's unit."""

    key: str
    name: str
    tokens: int
    parts: tuple[Part, ...]
    history: History
    fixed: int | None  # what every prompt begins with, if the Gateway reports it
    tail: int | None  # what a compaction keeps, where the keeper can make one
    is_estimate: bool  # as its provider has given no count

    @classmethod
    async def read(cls, keeper: Keeper, key: str) -> "Context":
        found, week_start = await keeper.examine(key), keeper.clock() - WEEK_DAYS * 86_400
        session = found.session
        report, said, bill = await asyncio.gather(
            read_prompt_report(keeper.gateway, key),
            conversation_pieces(keeper, session),
            SessionBill.read(keeper, key, session, week_start),
        )
        fixed = list(fixed_pieces(report)) if report else []
        is_estimate = found.count.trust == "estimate" or not found.count.tokens
        size = (
            round(sum(piece.tokens for piece in (*fixed, *said))) if is_estimate else found.count.tokens or 0
        )
        pieces = _fitted(fixed, said, size)
        fixed_tokens = round(sum(piece.tokens for piece in pieces if piece.at is None))
        steps = [step for step in bill.history.steps if step.call.at >= week_start]
        carrying = Carrying(
            steps, fixed_tokens, [(each.at, each.tokens) for each in pieces if each.at is not None]
        )
        tail = None if session.has_own_thread else keeper.setup.tail_tokens
        return cls(
            key,
            found.title,
            size,
            _parts(pieces, carrying),
            bill.history,
            fixed_tokens if report else None,
            tail,
            is_estimate,
        )

    @property
    def freed_by_rollover(self) -> int:
        start = self.history.restart.handover if self.fixed is None else self.fixed + self.history.note_tokens
        return max(0, self.tokens - start)

    @property
    def freed_by_compaction(self) -> int | None:
        return None if self.tail is None else max(0, self.freed_by_rollover - self.tail)

    @property
    def outlook(self) -> str:
        """What a compaction or a rollover would free, and what neither can."""
        freed = f"A rollover would free about {round(self.freed_by_rollover, -2):,} tokens"
        if not self.freed_by_rollover:
            freed = "It is too small for a rollover or a compaction to free much"
        elif self.freed_by_compaction is not None:
            freed += f", and a compaction {round(self.freed_by_compaction, -2):,}"
        if self.is_estimate:
            freed = f"Its size is an estimate. {freed}"
        if self.fixed is None:
            return (
                f"{freed}. The Gateway has no report of its system prompt, so the conversation includes that."
            )
        return f"{freed}. Neither frees the {self.fixed:,} of the system prompt, workspace files, skills and tools."


def _fitted(fixed: list[Piece], said: list[Piece], size: int) -> list[Piece]:
    """Scale the estimates so that they add up to the provider's count."""
    fixed_tokens, said_tokens = (sum(piece.tokens for piece in pieces) for pieces in (fixed, said))
    ratio, (lowest, highest) = size / (fixed_tokens + said_tokens or 1), _TOKENISERS
    if lowest <= ratio <= highest or size <= fixed_tokens:
        return [piece.times(ratio) for piece in (*fixed, *said)]
    if ratio < lowest:  # OpenClaw has left old output or thinking out
        return [*fixed, *(piece.times((size - fixed_tokens) / said_tokens) for piece in said)]
    rest = Piece("conversation", (UNEXPLAINED,), size - fixed_tokens - said_tokens, said[0].at if said else 0)
    return [*fixed, *said, rest]


def _parts(pieces: Sequence[Piece], carrying: Carrying) -> tuple[Part, ...]:
    """Price the pieces, and group them by their paths."""
    edges = map(
        round, accumulate((piece.tokens for piece in pieces), initial=0.0)
    )  # so that no token is lost
    priced = [
        (
            (_TITLES[piece.kind], *piece.path),
            Part(piece.kind, "", end - start, (end - start) * _price(piece, carrying)),
        )
        for piece, (start, end) in zip(pieces, pairwise(edges), strict=True)
        if end > start
    ]
    return _grouped(priced)


def _price(piece: Piece, carrying: Carrying) -> float:
    return carrying.fixed if piece.at is None else carrying.since(piece.at)


def _grouped(priced: Sequence[tuple[tuple[str, ...], Part]]) -> tuple[Part, ...]:
    by_name = defaultdict(list)
    for path, part in priced:
        if path:
            by_name[path[0]].append((path[1:], part))
    parts = (
        Part(
            members[0][1].kind,
            name,
            sum(part.tokens for _, part in members),
            sum(part.cost for _, part in members),
            _grouped(members),
        )
        for name, members in by_name.items()
    )
    return tuple(sorted(parts, key=lambda part: -part.tokens))
