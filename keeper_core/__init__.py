"""The keeper without a screen. `__all__` is the public API, and docs/scripting.md describes it.

Anything that is reached through a submodule may change between releases.
"""

import logging

from keeper_core.base.errors import BusyError, ConfigError, GatewayError, KeeperError
from keeper_core.base.progress import Progress, Step
from keeper_core.base.version import __version__
from keeper_core.config import Config, load_config
from keeper_core.keeper import Keeper
from keeper_core.live.monitor import Monitor
from keeper_core.live.one_pass import Result, run_once
from keeper_core.live.watch import Watcher
from keeper_core.policy.assessment import Assessment
from keeper_core.rollover import Plan, Rollover, Undo, abandon
from keeper_core.rollover.outcome import Outcome
from keeper_core.state.archive import Archive, list_archives

__all__ = [
    "Archive",
    "Assessment",
    "BusyError",
    "Config",
    "ConfigError",
    "GatewayError",
    "Keeper",
    "KeeperError",
    "Monitor",
    "Outcome",
    "Plan",
    "Progress",
    "Result",
    "Rollover",
    "Step",
    "Undo",
    "Watcher",
    "__version__",
    "abandon",
    "list_archives",
    "load_config",
    "run_once",
]

logging.getLogger(__name__).addHandler(logging.NullHandler())  # or Python prints warnings to stderr
