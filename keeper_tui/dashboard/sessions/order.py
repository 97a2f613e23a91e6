"""Which sessions the table lists, and in which order."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from keeper_core.bill.recent import RecentSpend
from keeper_core.policy.assessment import Assessment
from keeper_core.policy.reasons import State

Rank = tuple[Any, ...]


def is_due(assessment: Assessment) -> bool:
    return assessment.decision.level in ("rollover", "emergency") and assessment.decision.state not in (
        State.SNOOZED,
        State.HELD,
    )


def is_failing(assessment: Assessment) -> bool:
    return assessment.decision.state in (State.FAILING, State.STUCK) and not assessment.session.is_background


def is_left_unfinished(assessment: Assessment) -> bool:
    """Whether its rollover is unfinished, and no keeper is at it."""
    return assessment.decision.state is State.UNFINISHED


def _urgency(assessment: Assessment) -> Rank:
    tokens = 0 if assessment.count.trust == "suspect" else assessment.count.tokens or 0
    due = is_due(assessment)
    needs = due or is_failing(assessment)
    return (
        not assessment.unfinished,
        not (needs and assessment.rules.managed),
        not needs,
        -tokens / assessment.limits.rollover,
    )


def _dearest(recent: RecentSpend, cost: float) -> Rank:
    return not cost, recent.unit != "USD", recent.unit or "", -cost


class Sort(NamedTuple):
    name: str
    column: str
    rank: Callable[[Assessment, RecentSpend], Rank]


# None needs a quiet session's transcript, or sorting would have to read them all.
SORTS = (
    Sort("urgency", "Next", lambda assessment, _: _urgency(assessment)),
    Sort("size", "Tokens", lambda assessment, _: (-(assessment.count.tokens or 0),)),
    Sort("last activity", "Idle", lambda assessment, _: (-assessment.session.updated_at,)),
    Sort("name", "Session", lambda assessment, _: (assessment.title.casefold(),)),
    Sort(
        "agent",
        "Agent",
        lambda assessment, _: (assessment.gateway, assessment.session.agent, assessment.title.casefold()),
    ),
    Sort("model", "Model", lambda assessment, _: (not assessment.model_override, assessment.session.model)),
    Sort("spend today", "Today", lambda _, recent: _dearest(recent, recent.today)),
    Sort("spend this week", "Week", lambda _, recent: _dearest(recent, recent.week)),
)
_UNREAD = RecentSpend()


class SessionOrder:
    """Keeps the listed rows in order.

    Call `update` with the keys that changed, or `rebuild` after changing `sort`, `words` or `folded`.
    """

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
            assessment = self._sessions.get(key)
            if assessment is None or not self._is_listed(assessment):
                removed |= ranks.pop(key, None) is not None
            elif (rank := (*self.sort.rank(assessment, self._recent.get(key, _UNREAD)), key)) != ranks.get(
                key
            ):
                added += [] if key in ranks else [key]
                ranks[key], moved = rank, True
        if removed or moved:
            kept = [key for key in self.keys if key in ranks] if removed else self.keys
            self.keys = sorted(kept + added, key=ranks.__getitem__)  # nearly in order, so this is linear

    def _is_listed(self, assessment: Assessment) -> bool:
        if self.folded and assessment.session.is_background and not assessment.unfinished:
            return False
        if not self.words:
            return True
        managed = "is:managed" if assessment.rules.managed else "is:unmanaged"
        due = "is:due" if is_due(assessment) else ""
        session, state = assessment.session, assessment.decision.state
        text = " ".join(
            [assessment.title, session.key, assessment.gateway, session.channel, session.model, state]
        )
        return all(word in (managed, due) or word in text.casefold() for word in self.words)
