"""Asking a session's past a question. The archives are the truth, and the index only points into them."""
