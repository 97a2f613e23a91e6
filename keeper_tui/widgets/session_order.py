"""Which sessions the table lists, and in which order."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from keeper_core.live.spending import RecentSpend
from keeper_core.policy.assessment import Assessment
from keeper_core.policy.wording import State

Rank = tuple[Any, ...]


def is_due(one: Assessment) -> bool:
    return one.decision.level in ("rollover", "emergency") and one.decision.state not in (
        State.SNOOZED,
        State.HELD,
    )


def is_failing(one: Assessment) -> bool:
    return one.decision.state in (State.FAILING, State.STUCK) and not one.session.is_background


def is_left_unfinished(one: Assessment) -> bool:
    """Its rollover is unfinished, and no keeper is at it."""
    return one.decision.state is State.UNFINISHED


def _urgency(one: Assessment) -> Rank:
    tokens = 0 if one.count.trust == "suspect" else one.count.tokens or 0
    due = is_due(one)
    needs = due or is_failing(one)
    return not one.unfinished, not (needs and one.rules.managed), not needs, -tokens / one.limits.rollover


def _dearest(recent: RecentSpend, cost: float) -> Rank:
    return not cost, recent.unit != "USD", recent.unit or "", -cost


class Sort(NamedTuple):
    name: str
    column: str
    rank: Callable[[Assessment, RecentSpend], Rank]


# None needs a quiet session's transcript, or sorting would have to read them all.
SORTS = (
    Sort("urgency", "Next", lambda one, _: _urgency(one)),
    Sort("size", "Tokens", lambda one, _: (-(one.count.tokens or 0),)),
    Sort("last activity", "Idle", lambda one, _: (-one.session.updated_at,)),
    Sort("name", "Session", lambda one, _: (one.title.casefold(),)),
    Sort("agent", "Agent", lambda one, _: (one.gateway, one.session.agent, one.title.casefold())),
    Sort("model", "Model", lambda one, _: (not one.model_override, one.session.model)),
    Sort("spend today", "Today", lambda _, recent: _dearest(recent, recent.today)),
    Sort("spend this week", "Week", lambda _, recent: _dearest(recent, recent.week)),
)
_UNREAD = RecentSpend()


class SessionOrder:
    """Call `update` with the keys that changed, or `rebuild` after changing `sort`, `words` or `folded`."""

    def __init__(self, sessions: Mapping[str, Assessment], recent: Mapping[str, RecentSpend]) -> None:
        self.sort = SORTS[0]
        self.words: list[str] = []
        self.folded = False
        self.keys: list[str] = []
        self._sessions, self._recent = sessions, recent
        self._ranks: dict[str, Rank] = {}

    def rebuild(self) -> None:
        self._ranks.clear()
        self.keys = []
        self.update(self._sessions)

    def update(self, changed: Iterable[str]) -> None:
        ranks, added, removed, moved = self._ranks, [], False, False
        for key in changed:
            one = self._sessions.get(key)
            if one is None or not self._is_listed(one):
                removed |= ranks.pop(key, None) is not None
            elif (rank := (*self.sort.rank(one, self._recent.get(key, _UNREAD)), key)) != ranks.get(key):
                added += [] if key in ranks else [key]
                ranks[key], moved = rank, True
        if removed or moved:
            kept = [key for key in self.keys if key in ranks] if removed else self.keys
            self.keys = sorted(kept + added, key=ranks.__getitem__)  # nearly in order, so this is linear

    def _is_listed(self, one: Assessment) -> bool:
        if self.folded and one.session.is_background and not one.unfinished:
            return False
        if not self.words:
            return True
        managed = "is:managed" if one.rules.managed else "is:unmanaged"
        due = "is:due" if is_due(one) else ""
        text = f"{one.title} {one.key} {one.gateway} {one.session.channel} {one.session.model} {one.decision.state}"
        return all(word in (managed, due) or word in text.casefold() for word in self.words)
