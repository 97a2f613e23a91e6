"""Making the keeper forget some messages, or all that it stores about a session."""

import re
import shutil
from collections.abc import Collection, Iterator, Sequence

from keeper_core.base.errors import BusyError, ConfigError
from keeper_core.config import Config
from keeper_core.note.earlier import kept_beside, remove_from
from keeper_core.recall.generations import Past
from keeper_core.recall.index import drop_index
from keeper_core.recall.passages import Passage
from keeper_core.state.archive import own_archives
from keeper_core.state.forgotten import add_forgotten, forgotten_ids
from keeper_core.state.journal import Journal
from keeper_core.state.meter import Meter
from keeper_core.state.store import Store
from keeper_core.transcript.messages import moment_of

WHAT_STAYS = (
    "The exact archive still has it, as do OpenClaw's own store and, until the next rollover, the agent's context and "
    "its live note. So does any pin, file or answer that repeats it."
)
WHAT_STAYS_OF_ALL = (
    "OpenClaw's own store still has the conversation, and the agent has its context and its live note."
)
_PLACE = re.compile(r"(\d{1,9}):#?(\d{1,9})(?:\+\d{1,9})?")
_SHOWN_CHARS = 200


def messages_at(past: Past, places: Sequence[str]) -> list[Passage]:
    """Find the message at each place, also in what remains of a pruned generation."""
    found = []
    for place in places:
        if not (typed := _PLACE.fullmatch(place.strip())):
            raise ConfigError(f"{place[:40]!r} is not a place.", "Write it like 3:41.", code="usage")
        number, seq = map(int, typed.groups())
        passage = next(_candidates(past, number, seq), None)
        if passage is None:
            raise ConfigError(
                f"{past.key} has no message at {number}:{seq}, so nothing was forgotten.",
                "Take the place from `keeper-tui recall`, or from a note.",
                code="usage",
            )
        found.append(passage)
    return found


def _candidates(past: Past, number: int, seq: int) -> Iterator[Passage]:
    generations = [*filter(None, [past.current]), *past.generations()]
    for generation in sorted(generations, key=lambda generation: bool(generation.mark)):
        for _, entry in generation.entries(with_forgotten=True) if generation.number == number else ():
            if entry.seq == seq:
                yield entry.passage(generation, 0, _SHOWN_CHARS)
    for said in (said for archive in past.archives for said in kept_beside(archive)):
        if said.place == f"{number}:{seq}" and said.ids:
            text, at = said.text[:_SHOWN_CHARS], moment_of(said.at)
            yield Passage(
                past.key, number, seq, said.ids[0], "", said.speaker, at, text, 0, len(text), len(said.text)
            )


def forget(store: Store, key: str, ids: Collection[str]) -> None:
    """Keep these messages out of every later note and recall, and delete what was derived from them."""
    with store.lock(key):
        _require_finished(store, key)
        add_forgotten(store, key, ids)
        for archive in own_archives(store, key):
            remove_from(archive, ids)
        drop_index(store.folder(key))
        (store.folder(key) / "lasting.json").unlink(missing_ok=True)  # format 2's copy of old requests


def forget_all(config: Config, key: str) -> None:
    """Delete a session's archives, history, spend and pins. Its other choices stay, as they say nothing of it."""
    store = Store.from_config(config)
    with store.lock(key):
        _require_finished(store, key)
        if (chosen := config.choices.get(key)) and (chosen.pins or chosen.pinned):
            config.with_override(key, pins=None, pinned=None)
        Meter(store.folder(key), key).path.unlink(missing_ok=True)
        forgotten = forgotten_ids(store, key)
        shutil.rmtree(store.folder(key))
        if forgotten:  # or those still in the live session would come back
            add_forgotten(store, key, forgotten)


def _require_finished(store: Store, key: str) -> None:
    if Journal(store).is_unfinished(key):
        raise BusyError("a rollover is unfinished, and its note is written: finish or abandon it first")
