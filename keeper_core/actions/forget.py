"""Making the keeper forget some messages, or all that it stores about a session."""

import re
import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import islice

from keeper_core.base.errors import BusyError, ConfigError, GatewayError, KeeperError, NoSessionError
from keeper_core.config import Config
from keeper_core.gateway.client import Gateway
from keeper_core.gateway.labels import is_label_from, is_named_by_id, label_from
from keeper_core.gateway.sessions import Session
from keeper_core.gateway.settings import set_label
from keeper_core.note.earlier import kept_beside, remove_from
from keeper_core.note.quotes import harmless
from keeper_core.recall.generations import Past
from keeper_core.recall.index import drop_index
from keeper_core.recall.passages import Passage
from keeper_core.state.archive import discard, own_archives
from keeper_core.state.compaction_notes import erase_notes
from keeper_core.state.forgotten import FORGOTTEN, add_forgotten
from keeper_core.state.journal import Journal
from keeper_core.state.ledger import count_archives, erase_job_name
from keeper_core.state.ledger_file import DamagedLedgerError
from keeper_core.state.names import erase_label
from keeper_core.state.store import LOCK, Store
from keeper_core.transcript.messages import moment_of
from keeper_core.transcript.speech import is_request, words_of

_OPENCLAWS_OWN = (
    "OpenClaw's own store, which the agent's sessions_search tool reads, and OpenClaw's memory files"
)
WHAT_STAYS = (
    f"The exact archive still has it, and so may {_OPENCLAWS_OWN}. Until the next rollover it may be "
    "in the agent's context. So is any pin, file or answer that repeats it."
)
WHAT_STAYS_OF_ALL = (
    f"The conversation stays in {_OPENCLAWS_OWN}, and the agent has its context and its live note, "
    "which after a compaction is now the short one. "
    "What it cost stays in the ledger, which holds no words."
)
_LABEL_UNCHECKED = (
    "The session's label could not be checked. If it quotes the message, rename it in OpenClaw."
)
_PLACE = re.compile(r"(\d{1,9}):#?(\d{1,9})(?:\+\d{1,9})?")
_SHOWN_CHARS = 200
_REQUESTS_TRIED = 20  # commands and forgotten messages may come before the one that named it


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
                f"The session has no message at {number}:{seq}, so nothing was forgotten.",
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


async def forget(store: Store, gateway: Gateway | None, key: str, ids: Collection[str]) -> list[str]:
    """Keep these messages out of every later note and recall, and delete what was derived from them.

    Returns warnings. `gateway` is None where it does not answer.
    """
    with store.lock(key):
        _require_finished(store, key)
        openings = [text for name, text in _first_requests(store, key) if name in ids]
        add_forgotten(store, key, ids)
        remove_from(own_archives(store, key), ids)
        drop_index(store.folder(key))
        (store.folder(key) / "lasting.json").unlink(missing_ok=True)  # format 2's copy of old requests
        erase_label(store, key)
        return await _drop_label(gateway, key, openings)


async def forget_all(config: Config, gateway: Gateway | None, key: str) -> list[str]:
    """Delete a session's archives, history and pins. Its spend and its other choices stay: they hold no words."""
    store = Store.from_config(config)
    with store.lock(key):
        _require_finished(store, key)
        warnings = await _drop_label(gateway, key, [text for _, text in _first_requests(store, key)])
        chosen = config.choices.get(key)
        if chosen and (chosen.pins or chosen.pinned):
            config.with_override(key, pins=None, pinned=None)
        with suppress(OSError, DamagedLedgerError):  # a full disk is no reason to keep the words
            count_archives(store, key)
        erase_notes(store, key)
        erase_label(store, key)
        for archive in own_archives(store, key):
            discard(archive)
        # The list of forgotten messages stays throughout, or those in the live session would come back.
        for path in store.folder(key).iterdir():
            if path.is_dir():
                shutil.rmtree(path)
            elif path.name not in (FORGOTTEN, LOCK):
                path.unlink()
        try:
            erase_job_name(store, key)
        except (OSError, DamagedLedgerError) as error:
            warnings.append(
                f"All else is deleted, but the ledger may still name its job. {KeeperError.of(error)}"
            )
        return warnings


def _first_requests(store: Store, key: str) -> Iterator[tuple[str, str]]:
    """The id and the words of each message that the keeper may have named the session after."""
    if not is_named_by_id(Session(key)):
        return
    for archive in own_archives(store, key):
        with suppress(OSError):
            rows = filter(is_request, archive.messages(on_damage=lambda number: None))
            yield from ((row.id, harmless(words_of(row))) for row in islice(rows, _REQUESTS_TRIED))
        yield from ((said.ids[0], said.text) for said in kept_beside(archive) if said.ids)


async def _drop_label(gateway: Gateway | None, key: str, openings: Sequence[str]) -> list[str]:
    """Replace a label that the keeper made from one of these messages."""
    if not openings:
        return []
    if gateway is None:
        return [_LABEL_UNCHECKED]
    try:
        session = await gateway.session(key)
        if any(is_label_from(session.label, text) for text in openings):
            await set_label(gateway, key, label_from(session.name))
    except NoSessionError:
        pass
    except GatewayError:
        return [_LABEL_UNCHECKED]
    return []


def _require_finished(store: Store, key: str) -> None:
    if Journal(store).is_unfinished(key):
        raise BusyError("a rollover is unfinished, and its note is written: finish or abandon it first")
