"""Sessions as people meet them: finding one by name, what comes next for it, and what it could save."""
