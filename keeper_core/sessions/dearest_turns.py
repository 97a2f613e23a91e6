"""The dearest turns, each with the start of its prompt. The ledger has no text, so that comes from the transcripts."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

from keeper_core.base.errors import KeeperError
from keeper_core.base.secret_masks import mask
from keeper_core.base.text import one_line, shorten
from keeper_core.bill.ledger import SessionBill
from keeper_core.bill.turn_costs import TurnCost, turn_costs
from keeper_core.keeper import Keeper
from keeper_core.recall.generations import Past
from keeper_core.recall.sources import PastReader

_PROMPT_CHARS, _MASKED_CHARS = 80, 4_000
_WITHOUT_WORDS = {
    "conversation": "(prompt not available)",
    "heartbeat": "(heartbeat)",
    "scheduled": "(scheduled job)",
    "wake": "(woken by OpenClaw)",
    "keeper": "(the keeper's turn)",
}


class NamedTurn(NamedTuple):
    turn: TurnCost
    name: str
    place: str | None = None  # of its first message, as `recall` and `forget` write it


async def dearest_turns(
    keeper: Keeper, bills: Iterable[SessionBill], unit: str, since: float, until: float, named: int
) -> list[NamedTurn]:
    """List a period's turns, dearest first. Only the first `named` have their prompts looked up."""

    def ranked() -> list[TurnCost]:
        turns = (turn for bill in bills for turn in turn_costs(bill.key, bill.history, unit, since, until))
        return sorted(turns, key=lambda turn: -turn.cost)

    turns, by_key = await asyncio.to_thread(ranked), defaultdict(list)
    for turn in turns[:named]:
        if not turn.calls[0].is_metered:  # the others are in no transcript that can be read
            by_key[turn.key].append(turn)
    found: dict[int, NamedTurn] = {}
    for key, wanted in by_key.items():
        with suppress(KeeperError):  # the figures stand without their prompts
            past = await PastReader(keeper.store, keeper.gateway).session(key)
            if past.live:  # or a /new could go unseen
                found |= {id(each.turn): each for each in await asyncio.to_thread(_named, past, wanted)}
    return [found.get(id(turn)) or NamedTurn(turn, _WITHOUT_WORDS[turn.calls[0].cause]) for turn in turns]


def _named(past: Past, turns: Sequence[TurnCost]) -> list[NamedTurn]:
    """Look turns up in the generations that may hold them. What was cleared or forgotten gives no words."""
    waiting, found = {turn.calls[0].id: turn for turn in turns}, []
    ends = {archive.transcript: archive.manifest.outline.newest_at for archive in past.archives}
    for generation in (*past.generations(), *filter(None, [past.current])):
        end = ends[generation.source] if not isinstance(generation.source, bytes) else None
        if generation.mark == "cleared" or all(end and turn.at > end for turn in waiting.values()):
            continue
        for _, stored in generation.turns():
            for turn in filter(None, (waiting.pop(call.id, None) for call in stored.model_calls)):
                first = stored.prompt or stored.rows[0]
                words = "" if first.id in past.forgotten else one_line(mask(stored.words[:_MASKED_CHARS])[0])
                name = shorten(words, _PROMPT_CHARS) or _WITHOUT_WORDS[turn.calls[0].cause]
                found.append(NamedTurn(turn, name, f"{generation.number}:{first.number}"))
    return found
