"""The session that a person means: by its key, its label, or the end of its key."""

import asyncio
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from difflib import get_close_matches

from keeper_core.base.errors import ConfigError, KeeperError, NoSessionError
from keeper_core.base.secret_masks import mask
from keeper_core.base.text import one_line
from keeper_core.config import Config
from keeper_core.config.keys import is_glob, is_whole_key, matches_glob
from keeper_core.gateway.sessions import Session
from keeper_core.keeper import answering
from keeper_core.state.ledger import remembered_keys
from keeper_core.state.store import Store

_PATIENCE_SECONDS = 5
_CANDIDATES_LISTED = 10


@dataclass(frozen=True)
class Known:
    """The sessions of one Gateway. `listed` is None while that is down."""

    config: Config
    listed: list[Session] | None
    remembered: list[Session]

    @classmethod
    async def of(cls, config: Config, patience: float = _PATIENCE_SECONDS) -> "Known":
        listed = None
        with suppress(KeeperError):
            async with answering(config, seconds=patience) as keeper:
                config, listed = keeper.config, await keeper.gateway.sessions()
        live = {session.key for session in listed or ()}
        keys = {key for key in (*config.file.sessions, *config.choices) if not is_glob(key)}
        store = Store.from_config(config)
        if os.path.isdir(store.root):
            with suppress(OSError, KeeperError):
                keys |= remembered_keys(store)
        return cls(config, listed, [Session(key) for key in sorted(keys - live)])


def named(typed: str, sessions: Iterable[Session], config: Config) -> list[Session]:
    """The sessions that answer to a name. A whole key names that session alone, whatever another is labelled."""
    sessions = list(sessions)
    exact = [session for session in sessions if session.key == typed]
    if exact or is_whole_key(typed):
        return exact

    def answers_to(session: Session) -> bool:
        labels = labels_of(session, config)
        return _folded(typed) in map(_folded, labels) or session.key.casefold().endswith(f":{_folded(typed)}")

    return list(filter(answers_to, sessions))


async def find_session(config: Config, typed: str, *, must_exist: bool = False) -> tuple[Config, str]:
    """Resolve a name to its Gateway's config and its key.

    With `must_exist`, a whole key is looked up too, and a glob must match. Without, it passes as typed.
    """
    configs = config.every_gateway
    if len(configs) == 1 and is_whole_key(typed) and not must_exist:
        return config, typed
    gateways = await asyncio.gather(*map(Known.of, configs))
    # What only the keeper remembers gives way to a live session, unless its Gateway cannot say.
    present = [
        (known.config, known.remembered if known.listed is None else known.listed) for known in gateways
    ]
    for pools in (present, [(known.config, known.remembered) for known in gateways]):
        found = [(where, session) for where, pool in pools for session in named(typed, pool, where)]
        if not found and must_exist:  # a glob stands for itself, on each Gateway where it matches
            found = [
                (where, Session(typed))
                for where, pool in pools
                if any(matches_glob(session.key, typed) for session in pool)
            ]
        if len(found) > 1:
            raise ambiguity(typed, found)
        if found:
            return found[0][0], found[0][1].key
    down = ", ".join(known.config.label for known in gateways if known.listed is None)
    if down and len(configs) > 1:
        fix = f"If it is on one that is offline ({down}), add --gateway NAME."
        raise KeeperError(f"No Gateway that answers has a session {typed!r}.", fix, code="no_session")
    is_unchecked = gateways[0].listed is None or typed in gateways[0].config.choices
    if is_unchecked or (is_whole_key(typed) and not must_exist):
        return gateways[0].config, typed
    raise NoSessionError(typed, meant=likely_key(typed, [session for _, pool in present for session in pool]))


def labels_of(session: Session, config: Config) -> list[str]:
    """The labels that a session answers to. The first is the one that is shown."""
    labels = (config.rules_for(session.key).label, session.label, session.display_name)
    return [label for label in labels if label]


def likely_key(typed: str, sessions: Iterable[Session]) -> str:
    """The key of the session whose key, label or short name is nearly what was typed; empty if none is."""
    keys = {
        _folded(name): session.key
        for session in sessions
        for name in (session.title, session.name, session.key)
    }
    close = get_close_matches(_folded(typed), keys, n=1, cutoff=0.9 if is_whole_key(typed) else 0.7)
    return keys[close[0]] if close else ""


def ambiguity(typed: str, found: list[tuple[Config, Session]]) -> ConfigError:
    def choice(where: Config, session: Session) -> str:
        label = mask(next(iter(labels_of(session, where)), ""))[0]
        words = one_line(session.key) + (where.label and f" --gateway {where.label}")
        return words + (label and f"  # {one_line(label)}")

    choices = sorted(choice(*match) for match in found)
    more = [f"and {len(choices) - _CANDIDATES_LISTED:,} more"] if choices[_CANDIDATES_LISTED:] else []
    fix = "\n  ".join(["Name one of them:", *choices[:_CANDIDATES_LISTED], *more])
    return ConfigError(f"{typed!r} could mean {len(found):,} sessions.", fix, code="ambiguous")


def _folded(name: str) -> str:
    return " ".join(name.casefold().split())
