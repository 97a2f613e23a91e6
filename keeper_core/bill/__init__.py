"""What a Gateway's sessions have cost: collecting the model calls, reconciling them, and budgets."""
