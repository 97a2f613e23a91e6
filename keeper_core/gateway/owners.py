"""Who a Gateway's owner is, by its config, and how to reach them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from keeper_core.gateway.sessions import Session
from keeper_core.gateway.wire import Json, Route
from keeper_core.transcript.usage import table

_ENTRY = re.compile(r"(?:(?!user:)(?P<channel>[a-z][\w-]*):)?(?:user:)?(?P<id>.*)", re.I | re.S)
_NAMES_USERS = ("discord", "slack")  # where a bare id could also be a channel's


class Person(NamedTuple):
    channel: str  # empty where the config names none
    id: str


@dataclass(frozen=True)
class Owners:
    """Those in `commands.ownerAllowFrom`. Where that is unset, the only person who may write is the owner."""

    people: tuple[Person, ...] = ()
    are_named: bool = False

    @classmethod
    def of(cls, config: Json) -> "Owners":
        listed = table(config.get("commands")).get("ownerAllowFrom") or ()
        if named := tuple(_person(entry) for entry in listed if entry != "*"):
            return cls(named, are_named=True)
        allowed = set(_allowed(table(config.get("channels"))))
        is_sole = len(allowed) == 1 and all(person.id != "*" for person in allowed)
        return cls(tuple(allowed)) if is_sole else cls()

    @property
    def unnamed(self) -> Person | None:
        """The only person who may write, while the config does not name them. OpenClaw then refuses them /keeper."""
        return self.people[0] if self.people and not self.are_named else None

    def id_in(self, session: Session) -> str:
        """The owner's id in this session. OpenClaw marks what they wrote before they were named as a stranger's."""
        last_writer = _person(session.route.to).id if session.route else ""
        ranked = sorted(
            self.people, key=lambda each: (each.id != last_writer, each.channel != session.channel)
        )
        return ranked[0].id if ranked else ""

    def route_for(self, session: Session) -> Route | None:
        """The owner's own chat: the session's if it is that, as it goes to whoever wrote last, and else another."""
        route = session.route or Route()
        if not self.people:
            is_one_persons = ":direct:" in session.key
            return session.route if is_one_persons else None
        here = [person for person in self.people if person.channel in (route.channel, "") and route.channel]
        if not session.is_group and any(person.id == _person(route.to).id for person in here):
            return route
        for person in (*here, *self.people):
            if person.channel:
                to = f"user:{person.id}" if person.channel in _NAMES_USERS else person.id
                return Route(person.channel, to, route.account_id if person in here else None)
        return None


def _person(entry: object) -> Person:
    """Read an entry such as `telegram:11`, `discord:user:7`, `matrix:@ada:example.org` or `11`."""
    found = _ENTRY.fullmatch(str(entry).strip())
    assert found is not None  # every part but the id is optional
    channel = (found["channel"] or "").lower()
    return Person("telegram" if channel == "tg" else channel, found["id"])


def _allowed(channels: dict[str, Any]) -> Iterator[Person]:
    """Everyone who may write to the agent directly. `*` stands for people whom the config does not list."""
    for channel, shared in channels.items():
        if table(shared).get("enabled") is False:
            continue
        for settings in map(table, (shared, *table(table(shared).get("accounts")).values())):
            policy = settings.get("dmPolicy")
            if policy == "open" or (policy == "pairing" and not settings.get("allowFrom")):
                yield Person(channel, "*")
            yield from (Person(channel, _person(entry).id) for entry in settings.get("allowFrom") or ())
