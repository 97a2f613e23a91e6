"""Rolling a session over, and back."""

from keeper_core.rollover.pipeline import Rollover
from keeper_core.rollover.plan import Plan
from keeper_core.rollover.undo import Undo, abandon

__all__ = ["Plan", "Rollover", "Undo", "abandon"]
