"""The public names. `keeper_core` loads them at the first use, so that a command imports only what it needs."""

from keeper_core.base.errors import BusyError, ConfigError, GatewayError, KeeperError
from keeper_core.base.progress import Progress, Step
from keeper_core.base.version import __version__
from keeper_core.config import Config, load_config
from keeper_core.keeper import Keeper
from keeper_core.policy.assessment import Assessment
from keeper_core.rollover.outcome import Outcome, Result
from keeper_core.rollover.plan import Plan
from keeper_core.rollover.recovery import abandon
from keeper_core.rollover.rollover import Rollover
from keeper_core.rollover.undo import Undo
from keeper_core.state.archive import Archive, list_archives
from keeper_core.watch.monitor import Monitor
from keeper_core.watch.one_pass import run_once
from keeper_core.watch.watcher import Watcher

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
