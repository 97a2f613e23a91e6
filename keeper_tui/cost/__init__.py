"""The Cost tab."""

from keeper_tui.cost.panel import CostPanel

__all__ = ["CostPanel"]
