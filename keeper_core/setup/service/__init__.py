"""Running `keeper-tui --watch` under the user's service manager."""

import sys

from keeper_core.setup.service.launchd import Launchd
from keeper_core.setup.service.manager import Manager
from keeper_core.setup.service.systemd import Systemd

SERVICE_NAME = "keeper-tui"
MANAGERS: dict[str, type[Manager]] = {"systemd": Systemd, "launchd": Launchd}
USUAL_MANAGER = "launchd" if sys.platform == "darwin" else "systemd"
