"""The Spend tab."""
