"""Prices, and what rolling over saves."""
