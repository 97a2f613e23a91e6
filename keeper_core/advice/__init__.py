"""What a session would have cost otherwise: the replay, thresholds, savings and the smooth scenario."""
