"""What a model call costs: rates, where they come from, and the charge for each call."""
