"""The session that a person means: by its name, its key, a label, or the end of its key."""

import asyncio
import os
import shlex
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches
from typing import NamedTuple

from keeper_core.base.errors import ConfigError, KeeperError, NoSessionError
from keeper_core.config import Config
from keeper_core.config.keys import is_glob, is_whole_key, matches_glob
from keeper_core.gateway.sessions import Session
from keeper_core.gateway.setup import Agents
from keeper_core.keeper import answering
from keeper_core.state.ledger import remembered_keys
from keeper_core.state.names import Names
from keeper_core.state.store import Store

_PATIENCE_SECONDS = 5
_CANDIDATES_LISTED = 10


@dataclass(frozen=True)
class Known:
    """The sessions of one Gateway. `listed` is None while that is down."""

    config: Config
    listed: list[Session] | None
    remembered: list[Session]
    names: Names

    @classmethod
    async def of(cls, config: Config, patience: float = _PATIENCE_SECONDS) -> "Known":
        listed, names = None, None
        with suppress(KeeperError):
            async with answering(config, seconds=patience) as keeper:
                agents = await keeper.gateway.read(Agents, "agents.list")
                keeper.names.learn_agents(agents.default_id, agents.main_key)
                config, listed, names = keeper.config, await keeper.sessions(), keeper.names
        live = {session.key for session in listed or ()}
        keys = {key for key in (*config.file.sessions, *config.choices) if not is_glob(key)}
        store = Store.from_config(config)
        if os.path.isdir(store.root):
            with suppress(OSError, KeeperError):
                keys |= remembered_keys(store)
        return cls(config, listed, [Session(key) for key in sorted(keys - live)], names or Names.load(store))


class Match(NamedTuple):
    """A session that answers to what was typed, and the config of its Gateway."""

    config: Config
    key: str
    name: str


def named(typed: str, sessions: Iterable[Session], config: Config, names: Names) -> list[Match]:
    """Find the sessions that answer to what was typed. A key goes before a name, and a name before the rest."""
    sessions, wanted = list(sessions), _folded(typed)

    def is_called_so(session: Session) -> bool:
        return wanted in (_folded(names.short_key(session.key)), _folded(names.of(session.key)))

    def answers_to(session: Session) -> bool:
        labels = (config.rules_for(session.key).label, session.label, session.display_name)
        return wanted in map(_folded, filter(None, labels)) or session.key.casefold().endswith(f":{wanted}")

    found = [session for session in sessions if session.key == typed]
    if not (found or is_whole_key(typed)):
        found = list(filter(is_called_so, sessions))
        if not found and wanted != "main":  # which is never another agent's
            found = list(filter(answers_to, sessions))
    return [Match(config, session.key, names.of(session.key)) for session in found]


async def find_session(config: Config, typed: str, *, must_exist: bool = False) -> Match:
    """Find the one session that is meant, on any Gateway.

    With `must_exist`, a whole key is looked up too, and a glob must match. Without, it passes as typed.
    """
    configs = config.every_gateway
    if len(configs) == 1 and is_whole_key(typed) and not must_exist:
        return Match(config, typed, Names.load(Store.from_config(config)).of(typed))
    gateways = await asyncio.gather(*map(Known.of, configs))
    # What only the keeper remembers gives way to a live session, unless its Gateway cannot say.
    present = [(known, known.remembered if known.listed is None else known.listed) for known in gateways]
    for pools in (present, [(known, known.remembered) for known in gateways]):
        found = [match for known, pool in pools for match in named(typed, pool, known.config, known.names)]
        if not found and must_exist:  # a glob stands for itself, on each Gateway where it matches
            found = [
                Match(known.config, typed, typed)
                for known, pool in pools
                if any(matches_glob(session.key, typed) for session in pool)
            ]
        if len(found) > 1:
            raise ambiguity(typed, found)
        if found:
            return found[0]
    down = ", ".join(known.config.label for known in gateways if known.listed is None)
    if down and len(configs) > 1:
        fix = f"If it is on one that is offline ({down}), add --gateway NAME."
        raise KeeperError(f"No Gateway that answers has a session {typed!r}.", fix, code="no_session")
    first = gateways[0]
    if first.listed is None or typed in first.config.choices or (is_whole_key(typed) and not must_exist):
        return Match(first.config, typed, first.names.of(typed))
    likely = (likely_name(typed, pool, known.names) for known, pool in present)
    raise NoSessionError(typed, meant=next(filter(None, likely), ""))


def likely_name(typed: str, sessions: Iterable[Session], names: Names) -> str:
    """The name of the session that was probably meant, or its key if a key was typed. Empty if there is none."""
    key = likely_key(typed, sessions)
    return key if is_whole_key(typed) else names.of(key)


def likely_key(typed: str, sessions: Iterable[Session]) -> str:
    """The key of the session whose key, label or short name is nearly what was typed; empty if none is."""
    keys = {
        _folded(name): session.key
        for session in sessions
        for name in (session.title, session.name, session.key)
    }
    close = get_close_matches(_folded(typed), keys, n=1, cutoff=0.9 if is_whole_key(typed) else 0.7)
    return keys[close[0]] if close else ""


def ambiguity(typed: str, found: list[Match]) -> ConfigError:
    choices = sorted(
        shlex.quote(match.name) + (match.config.label and f" --gateway {match.config.label}")
        for match in found
    )
    more = [f"and {len(choices) - _CANDIDATES_LISTED:,} more"] if choices[_CANDIDATES_LISTED:] else []
    fix = "\n  ".join(["Name one of them:", *choices[:_CANDIDATES_LISTED], *more])
    return ConfigError(f"{typed!r} could mean {len(found):,} sessions.", fix, code="ambiguous")


def _folded(name: str) -> str:
    return " ".join(name.casefold().split())
