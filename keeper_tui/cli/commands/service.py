"""`keeper-tui service`: run --watch under systemd or launchd."""

import re
import shlex
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Sequence

from keeper_core.base.errors import ConfigError, KeeperError
from keeper_core.config import Config
from keeper_core.gateway.identity import paired_devices
from keeper_core.setup.changes import standing_changes
from keeper_core.setup.service import MANAGERS, SERVICE_NAME, USUAL_MANAGER
from keeper_core.setup.service.job import ServiceSpec, require_secrets_in_reach
from keeper_core.setup.service.manager import Manager, run_program
from keeper_core.state.store import Store
from keeper_tui.cli.offers import take_back
from keeper_tui.cli.output import say, tell
from keeper_tui.cli.questions import add_yes_flag
from keeper_tui.cli.runner import loaded_config, located

_TAKE_BACK = "Before you uninstall keeper-tui, undo them: keeper-tui doctor --take-back"


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = (
        "The service runs as you, and its file holds no secret: it reads those from service.env beside the "
        "config. With --demo, the commands are shown and not run."
    )
    parser.set_defaults(act=_status, name=SERVICE_NAME, manager=USUAL_MANAGER, yes=False)
    actions = parser.add_subparsers(metavar="ACTION", title="actions")
    for name, act, summary in [
        ("install", _install, "write the service file, start it now and at every login"),
        ("status", _status, "say whether it runs; exit 1 if it does not (the default)"),
        (
            "uninstall",
            _uninstall,
            "stop it, and offer to undo the keeper's changes to OpenClaw; the archives stay",
        ),
        ("print", _print, "print the service file, and change nothing"),
    ]:
        action = actions.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        action.set_defaults(act=act)
        if act is _uninstall:
            add_yes_flag(action, "also take back the keeper's changes to OpenClaw's config, without asking")
        action.add_argument(
            "--manager", choices=MANAGERS, default=SUPPRESS, help="default: launchd on macOS, else systemd"
        )
        action.add_argument(
            "--name",
            type=_read_name,
            default=SUPPRESS,
            help=f"a second service needs its own (default: {SERVICE_NAME})",
        )


def _read_name(typed: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}", typed):
        raise ArgumentTypeError("use up to 64 letters, digits, dots and dashes, such as keeper-tui-work")
    return typed


def run(args: Namespace, config: Config) -> int:
    manager = MANAGERS[args.manager](args.name, config.env, _pretend if args.demo else run_program)
    return int(args.act(args, config, manager))


def _pretend(command: Sequence[str]) -> str:
    say(f"The demo does not run: {shlex.join(command)}")
    return ""


def _install(args: Namespace, config: Config, manager: Manager) -> int:
    config = loaded_config(args, config)
    spec = ServiceSpec.watching(config)
    if not args.demo:
        require_secrets_in_reach(spec, config)
    manager.install(spec)
    if args.demo:
        say("Nothing was installed. See the file with: keeper-tui service print")
        return 0
    say("\n".join([f"Installed {manager.path}, and started it.", *manager.advice(spec)]))
    if not any(gateway.manages_any for gateway in config.every_gateway):
        tell(
            "warning: no session is managed yet. Press `a` on one in the dashboard; the service will notice."
        )
    return 0


def _status(args: Namespace, config: Config, manager: Manager) -> int:
    state = manager.state()
    say(f"{manager.name} is {state.description}.")
    if not manager.path.exists():
        say("Install it with: keeper-tui service install")
    else:
        spec = ServiceSpec.watching(loaded_config(args, config))
        say("\n".join([f"Its file: {manager.path}", *manager.advice(spec)]))
    return 0 if state.is_running else 1


def _uninstall(args: Namespace, config: Config, manager: Manager) -> int:
    if manager.uninstall():
        say(f"Stopped {manager.name} and removed {manager.path}. The config and the archives stay.")
    else:
        say(f"The service {manager.name} is not installed.")
    try:
        _leave(args, loaded_config(args, config))
    except KeeperError as error:
        tell(f"warning: OpenClaw's config may still have changes that the keeper made. {_TAKE_BACK}")
        if not isinstance(error, ConfigError):  # a broken config is no reason to keep the service
            raise
    return 0


def _leave(args: Namespace, config: Config) -> None:
    """Offer to undo the keeper's changes to OpenClaw's config, and say what is then left to do."""
    for gateway in config.every_gateway:
        take_back(args, gateway)
    if any(standing_changes(Store.from_config(located(gateway))) for gateway in config.every_gateway):
        tell(f"warning: OpenClaw's config still has changes that the keeper made. {_TAKE_BACK}")
    elif devices := paired_devices(config.state_dir):
        say("\nTo leave for good, uninstall keeper-tui, and on the Gateway's machine run:")
        say("\n".join(f"  openclaw devices remove {device.id}" for device in devices))
        say(f"Your archives stay in {config.state_dir}")


def _print(args: Namespace, config: Config, manager: Manager) -> int:
    config = loaded_config(args, config)
    spec = ServiceSpec.watching(config)
    say(manager.render(spec).rstrip())
    try:
        if not args.demo:
            require_secrets_in_reach(spec, config)
    except ConfigError as error:
        tell(f"warning: {error}")
    return 0
