"""When a compaction between turns pays. Economy follows this rule, and a replay tries it."""

from dataclasses import dataclass

from keeper_core.advice.history import History, Move, ReplayStep

_LEAST_DROPPED = 15_000  # tokens, for which it is worth taking old context from the agent


@dataclass(frozen=True)
class CompactionRule:
    """Compact once the cache has expired, or once the part that could go has cost enough to carry."""

    kept: int  # the system prompt, the note and the tail
    system: int  # which stays cached
    rereading: int
    lowest: int  # no smaller context is compacted
    cache_seconds: float
    inside_turns_at: int = 0  # where OpenClaw compacts without waiting for a turn to end

    @classmethod
    def of(cls, history: History, cache_seconds: float) -> "CompactionRule":
        after = history.after_compaction
        system = max(0, history.restart.handover - history.note_tokens)
        # One usual turn must not make it due again, nor may an unusually large tail.
        last = history.calls[history.compactions[-1]].prompt if history.compactions else 0
        lowest = (
            max(after.handover, last) + after.rereading + max(_LEAST_DROPPED, 3 * history.usual_turn // 2)
        )
        return cls(after.handover, min(system, after.handover), after.rereading, lowest, cache_seconds)

    def carrying(self, step: ReplayStep, prompt: float, cached: float) -> float:
        """What one call pays for the part of its prompt that a compaction would have dropped."""
        droppable = prompt - self.kept - self.rereading
        return step.cost(droppable, droppable * cached / prompt, 0) if droppable > 0 else 0

    def is_overdue(self, step: ReplayStep, carried: float) -> bool:
        """Whether carrying has cost as much as the rewriting and the rereading after a compaction will."""
        return carried >= step.cost(self.kept - self.system + self.rereading, 0, 0) > 0

    def is_due(self, step: ReplayStep, context: float, carried: float) -> bool:
        """Whether the context is compacted before this step."""
        if self.inside_turns_at and context >= self.inside_turns_at:
            return True
        if not step.call.opens_turn or context < self.lowest:
            return False
        return step.pause >= self.cache_seconds or self.is_overdue(step, carried)

    def is_overdue_in(self, history: History) -> bool:
        """Whether the calls since its context last shrank have carried enough."""
        carried = 0.0
        for step in reversed(history.steps):
            if step.move is not Move.NONE:
                carried += self.carrying(step, step.call.prompt, step.call.cached)
            if step.move in (Move.BEGAN, Move.SHRANK) or step.before < 0:
                break
        return bool(history.steps) and self.is_overdue(history.steps[-1], carried)
