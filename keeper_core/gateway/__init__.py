"""Talking to OpenClaw. Only this package knows method names, wire fields and how versions differ."""
