"""Run `keeper-tui --watch` for one user, under systemd or launchd."""

from keeper_core.setup.service.job import Job, require_secrets_in_reach
from keeper_core.setup.service.launchd import Launchd
from keeper_core.setup.service.manager import Manager
from keeper_core.setup.service.systemd import Systemd

MANAGERS: dict[str, type[Manager]] = {"systemd": Systemd, "launchd": Launchd}

__all__ = ["MANAGERS", "Job", "Manager", "require_secrets_in_reach"]
