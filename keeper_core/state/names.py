"""The one name of each session, as every screen, command and chat shows it.

The names are kept in a file, so that they are the same while the Gateway is down.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

from keeper_core.base.secret_masks import mask
from keeper_core.base.text import one_line, shorten
from keeper_core.config import Config, Rules
from keeper_core.config.keys import is_whole_key
from keeper_core.gateway.labels import is_label_from, is_named_by_id
from keeper_core.gateway.scope import global_agent
from keeper_core.gateway.sessions import Session
from keeper_core.state.store import Store, load_readable, save_record

NAMES = "names.json"
_LONGEST, _KEY_END = 60, 5
_SENDERS_ID = re.compile(r" id:\S+$")


@dataclass
class Names:
    """The names of one Gateway's sessions. No two are alike, and every command takes them.

    A session goes by its label. Without one, or where that is not enough, it goes by its short key.
    """

    default_agent: str = "main"
    main_key: str = "main"
    labels: dict[str, str] = field(default_factory=dict)  # by key; empty for a session that has none

    @classmethod
    def load(cls, store: Store) -> "Names":
        return next((names for _, names in load_readable([store.root / NAMES], cls)), cls())

    def save(self, store: Store) -> None:
        """Write them if they have changed. A first dry run writes nothing, and a full disk may cost them."""
        with suppress(OSError):
            if store.root.is_dir() and self != Names.load(store):
                save_record(store.root / NAMES, self)

    def of(self, key: str) -> str:
        return self._by_label.get(key) or self.short_key(key)

    def without_quote(self, key: str) -> str:
        """A name for those who may not read the conversation. That of a web chat or a subagent may quote it."""
        session = Session(key)
        may_quote = is_named_by_id(session) and not session.name.startswith("cron:")
        return self.short_key(key) if may_quote else self.of(key)

    def short_key(self, key: str) -> str:
        """`main` for the default agent's `agent:AGENT:main`, and `ops:main` for that of the agent ops."""
        short = key.removeprefix(f"agent:{self.default_agent}:")
        return one_line(short.removeprefix("agent:") if short == key else short)

    def learn(self, session: Session, rules: Rules) -> None:
        label = self._label_of(session, rules)
        if self.labels.get(session.key) != label:
            self.relabel(session.key, label)

    def relabel(self, key: str, label: str) -> None:
        self.labels = {**self.labels, key: _as_name(label)}  # never in place, as a thread may be reading it
        self._start_over()

    def learn_all(self, sessions: Iterable[Session], config: Config) -> None:
        """Take a whole list of sessions, in place of those that were known."""
        self.labels = {
            session.key: self._label_of(session, config.rules_for(session.key)) for session in sessions
        }
        self._start_over()

    def learn_agents(self, default_agent: str, main_key: str) -> None:
        self.default_agent, self.main_key = default_agent, main_key
        self._start_over()

    def _start_over(self) -> None:
        self.__dict__.pop("_by_label", None)

    def _label_of(self, session: Session, rules: Rules) -> str:
        return _as_name(rules.label or self._label_in_openclaw(session))

    def _label_in_openclaw(self, session: Session) -> str:
        if session.name == f"{self.main_key}:heartbeat":
            return f"Heartbeats of {session.agent}"
        if session.job:
            return f"Job: {session.job}"
        if is_label_from(session.label or session.display_name, session.name):  # which would hide the agent
            return ""
        if session.label:
            return session.label
        # OpenClaw calls a shared session after whoever wrote last.
        is_shared = session.name == self.main_key or global_agent(session.key)
        return "" if is_shared else _SENDERS_ID.sub("", session.display_name)

    @cached_property
    def _by_label(self) -> dict[str, str]:
        """The names that come from labels. Equal ones get their agent, unless it is the default, or their key's end."""
        wanted = {key: label for key, label in self.labels.items() if label}
        for key in self._clashing(wanted):
            agent = Session(key).agent
            if agent != self.default_agent:
                wanted[key] += f" ({agent})"
        for key in self._clashing(wanted):
            wanted[key] = f"{self.labels[key]} ({one_line(key.rpartition(':')[2][-_KEY_END:])})"
        clashing = self._clashing(wanted)
        return {key: name for key, name in wanted.items() if key not in clashing}

    def _clashing(self, wanted: dict[str, str]) -> set[str]:
        """The keys whose wanted name is also another session's, or the end of another's key."""
        claims = defaultdict(set)
        claims["main"].add(f"agent:{self.default_agent}:main")
        for key in self.labels:
            claims[self.short_key(key).casefold()].add(key)
            claims[Session(key).name.casefold()].add(key)
        for key, name in wanted.items():
            claims[name.casefold()].add(key)
        return {key for key, name in wanted.items() if len(claims[name.casefold()]) > 1}


def erase_label(store: Store, key: str) -> None:
    """Remove a label from the file, as it may quote what the user wants forgotten."""
    names = Names.load(store)
    names.labels.pop(key, None)
    names.save(store)


@lru_cache(maxsize=10_000)
def _as_name(label: str) -> str:
    """A label as it is safe to show, and as a command takes it: not as a flag, and not as a key."""
    name = shorten(one_line(mask(label)[0]).lstrip("- "), _LONGEST)
    return "" if is_whole_key(name.casefold()) else name
