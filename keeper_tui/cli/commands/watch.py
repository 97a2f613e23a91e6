"""`keeper-tui --watch`: the policy, continuously, with one line per decision."""

import asyncio
from argparse import Namespace
from contextlib import suppress
from datetime import datetime
from typing import Any

from keeper_core.base.cautions import concerns
from keeper_core.base.tasks import Supervisor
from keeper_core.base.text import one_line, plural
from keeper_core.bill.budget import Alert
from keeper_core.config import Config
from keeper_core.keeper import Keeper
from keeper_core.notify.webhook import webhook_url
from keeper_core.rollover.outcome import Result
from keeper_core.watch.monitor import Monitor
from keeper_core.watch.watcher import Watcher
from keeper_tui.cli.garbage import collect_promptly
from keeper_tui.cli.output import print_json, reader_left, say
from keeper_tui.cli.results import result_fields
from keeper_tui.cli.runner import run_until_stopped


class Reporter:
    def __init__(self, gateway: str = "", *, as_json: bool) -> None:
        self.gateway, self.as_json = gateway, as_json
        self.unread = asyncio.Event()
        self._warned: dict[str, tuple[str, ...]] = {}

    def line(self, event: str, message: str, **fields: Any) -> None:
        now = datetime.now().astimezone().isoformat(timespec="seconds")
        if self.as_json:
            print_json(time=now, event=event, message=message, **{"gateway": self.gateway or None, **fields})
        else:
            say(" ".join(filter(None, [now, self.gateway and f"[{self.gateway}]", one_line(message)])))
        if reader_left.is_set():
            self.unread.set()

    async def end_when_unread(self) -> None:
        """End the watch when its reader leaves, as in `--watch | head`."""
        await self.unread.wait()
        raise BrokenPipeError

    def alert(self, alert: Alert) -> None:
        self.line("alert", alert.for_owner, kind=alert.event)

    def result(self, result: Result) -> None:
        outcome = result.outcome
        standing = result.before.warnings if result.before else ()
        warnings = [
            *concerns(outcome.warnings),
            *(standing if standing != self._warned.get(outcome.key) else ()),
        ]
        self._warned[outcome.key] = standing
        archive = f" (archive {outcome.archive.folder.name})" if outcome.archive else ""
        session = outcome.key if self.as_json else result.name
        message = " Warning: ".join([f"{session} {outcome.action}: {outcome.reason}{archive}", *warnings])
        self.line("decision", message, **result_fields(result, self.gateway))


def run(args: Namespace, config: Config) -> int:
    collect_promptly()
    webhook_url(config)  # a bad one should fail now, and not at the first rollover
    keepers = [Keeper(gateway) for gateway in config.every_gateway]
    with suppress(KeyboardInterrupt, BrokenPipeError):
        run_until_stopped(Supervisor().run(*(_watch(keeper, as_json=args.json) for keeper in keepers)))
    Reporter(as_json=args.json).line("stopped", "stopped")
    return 0


async def _watch(keeper: Keeper, *, as_json: bool) -> None:
    reporter = Reporter(keeper.config.label, as_json=as_json)
    monitor = Monitor(keeper)
    try:
        await Supervisor().run(
            Watcher(monitor, reporter.result, on_alert=reporter.alert).run(),
            _report_conditions(monitor, reporter),
            monitor.run(),
            reporter.end_when_unread(),
        )
    finally:
        await keeper.close()


async def _report_conditions(monitor: Monitor, reporter: Reporter) -> None:
    """The link, the config and absent sessions, each when it changes."""
    changes, keeper = monitor.changes(), monitor.keeper
    told = {"config": ""}
    config = keeper.config.file
    while True:
        await changes.next()
        conditions = {
            "config": f"{monitor.config_error} The old config stays in use." if monitor.config_error else ""
        }
        if monitor.link == "live":
            gateway = keeper.gateway
            conditions["link"] = (
                f"connected to OpenClaw {gateway.hello.version} at {gateway.connection.endpoint.url}"
            )
            missing = ", ".join(sorted(monitor.missing))
            conditions["missing"] = missing and f"listed in the config, but not on the Gateway: {missing}"
            managed = sum(assessment.rules.managed for assessment in monitor.sessions.values())
            advice = "" if managed else "; list some in the config, or run `keeper-tui init`"
            conditions["managed"] = f"managing {plural(managed, 'session')}{advice}"
        elif monitor.error and monitor.error.code == "other_gateway":
            raise monitor.error  # a service manager then starts it anew, with that Gateway's own state
        elif monitor.error:
            conditions["link"] = str(monitor.error)
        if keeper.config.file != config or (told["config"] and not monitor.config_error):
            config = keeper.config.file
            reporter.line("config", f"reloaded {keeper.config.path}")
        for event, message in conditions.items():
            if message and message != told.get(event):
                reporter.line(event, message)
        told |= conditions
