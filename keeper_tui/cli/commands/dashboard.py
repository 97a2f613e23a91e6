"""`keeper-tui` with no command: the dashboard."""

import asyncio
import io
import signal
import sys
from argparse import Namespace
from typing import Any

from keeper_core.base.errors import ConfigError
from keeper_core.config import Config, load_config
from keeper_core.keeper import Keeper
from keeper_core.notify.webhook import webhook_url
from keeper_tui.cli.garbage import calm_for_frames
from keeper_tui.cli.main import main
from keeper_tui.cli.output import tell
from keeper_tui.cli.questions import read_answer
from keeper_tui.dashboard.app import KeeperApp
from keeper_tui.dashboard.fleet import row_name


class _Terminal(io.FileIO):
    """The terminal, as a file whose writes never fail.

    Textual's writer dies when the terminal has closed, and the app then blocks on its next frames.
    """

    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except OSError:
            return len(data)


def run(args: Namespace, config: Config) -> int:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise ConfigError(
            "The dashboard needs a terminal. From a script, use `keeper-tui --run-once` (add --dry-run to "
            "change nothing) or `keeper-tui --watch`.",
            code="usage",
        )
    if args.auto:
        webhook_url(config)  # a bad one should fail now, and not at the first rollover
    calm_for_frames()
    terminal = io.BufferedWriter(_Terminal(2, "w", closefd=False))
    sys.__stderr__ = io.TextIOWrapper(terminal, "utf-8", "replace")  # type: ignore[misc]  # Textual draws there
    keepers = [Keeper(gateway, read_only=args.read_only) for gateway in config.every_gateway]
    app = KeeperApp(
        *keepers, auto=args.auto, select=args.session and row_name(args.session_gateway, args.session)
    )
    if (wish := asyncio.run(_show(app))) == "init":
        main(["init", *(["--config", str(config.path)] if args.config else [])])
        read_answer("\nEnter goes back to the dashboard. ")
        return run(args, load_config(args.config))
    if wish == "demo":
        from keeper_core.demo import running_demo

        with running_demo(with_past=True) as demo_config:
            return run(Namespace(**{**vars(args), "session": None}), demo_config)
    if app.crash:
        raise app.crash
    for keeper in keepers:
        for key in sorted(keeper.journal.unfinished_keys() - keeper.presence.steps.keys()):
            tell(
                f"The rollover of {keeper.names.of(key)} is unfinished. `keeper-tui --run-once` finishes it."
            )
    return app.return_code or 0


async def _show(app: KeeperApp) -> str | None:
    """A closed terminal or a SIGTERM quits as `q` does, so a handover is not cut short."""
    for stop in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(stop, app.call_later, app.action_quit)
    return await app.run_async()
