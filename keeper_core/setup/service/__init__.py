"""Run `keeper-tui --watch` for one user, under systemd or launchd."""
