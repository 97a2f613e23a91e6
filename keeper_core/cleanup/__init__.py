"""Deleting what the keeper has stored: for disk space, or because the user wants it forgotten."""
