"""Heartbeats that lack something, because 0.3.0 recommended changes without saying all that they give up."""

from collections.abc import Iterator

from keeper_core.base.cautions import Caution, Notice
from keeper_core.keeper import Keeper
from keeper_core.setup.changes import ChangeLog

_LACKS = {
    "lightContext": "run without AGENTS.md, SOUL.md and USER.md, so without your rules, and keep their tools",
    "isolatedSession": "run without the conversation, as do reminders and the follow-up of a background command",
    "every": "run half as often",
}


def weakened_heartbeats(keeper: Keeper) -> Iterator[tuple[str, Notice]]:
    """The name of each such change that still stands, and what it takes from the agent."""
    for made in ChangeLog.load(keeper.store).changes:
        standing = [edit.path[-1] for edit in made.edits if keeper.setup.setting(*edit.path) == edit.after]
        lacks = [words for name, words in _LACKS.items() if name in standing]
        if lacks and not made.was_explained:
            yield made.name, Caution.WEAK_HEARTBEATS.about(lacks=". They also ".join(lacks))
