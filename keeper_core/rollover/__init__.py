"""Rolling a session over, and back."""

from keeper_core.rollover.plan import Plan
from keeper_core.rollover.recovery import abandon
from keeper_core.rollover.rollover import Rollover
from keeper_core.rollover.undo import Undo

__all__ = ["Plan", "Rollover", "Undo", "abandon"]
