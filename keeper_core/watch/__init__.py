"""The policy at work: one pass over the sessions, or a monitor and a watcher that follow events."""
