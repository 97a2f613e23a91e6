"""All that a user or the watcher can do to a session. Every front end calls these, and they notify."""
