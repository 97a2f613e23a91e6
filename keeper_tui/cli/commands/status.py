"""`keeper-tui status`: who is watching, and each session's size, threshold and next step."""

import asyncio
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from typing import Any

from keeper_core.advice.savings import Saving
from keeper_core.base.errors import KeeperError
from keeper_core.base.secret_masks import mask
from keeper_core.base.tasks import timeout
from keeper_core.base.text import iso_stamp, one_line, pasted_command, text_gauge
from keeper_core.bill.budget import Standing, alerts, misses_most, standings
from keeper_core.bill.quota import ON_DEMAND, Window, quota_alerts, read_quota, with_heaviest
from keeper_core.bill.recent import RecentSpend
from keeper_core.config import Config, normal_key
from keeper_core.keeper import Keeper
from keeper_core.policy.assessment import Assessment
from keeper_core.policy.reasons import describe_task
from keeper_core.policy.warnings import unwatched
from keeper_core.rollover.outcome import Result
from keeper_core.sessions.forecast import Forecast, forecast
from keeper_core.sessions.savings import missed_in_a_week, missed_savings, read_recent
from keeper_core.setup.heartbeats import weakened_heartbeats
from keeper_core.state.presence import KeeperStatus
from keeper_core.watch.one_pass import run_once
from keeper_tui.cli.output import add_json_flag, print_json, say, say_wrapped, show, tell
from keeper_tui.cli.results import each_once, error_fields, first_failure
from keeper_tui.cli.runner import at_gateway, on_each, run_until_stopped

_UNMANAGED_SHOWN = 15
_SPEND_SECONDS = 20
_STYLES = {"quiet": "", "busy": "cyan", "waiting": "yellow", "alarm": "bold red"}


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "It changes nothing. A session that needs you, or that nobody watches, does not fail it."
    parser.add_argument("key", metavar="KEY", type=normal_key, nargs="?", help="only this session, in detail")
    add_json_flag(parser)


@dataclass
class _Look:
    """One Gateway. Who watches it is known even while it is down."""

    keeper: Keeper
    results: list[Result] = field(default_factory=list)
    error: KeeperError | None = None
    recent: list[RecentSpend] = field(default_factory=list)
    quota: list[Window] = field(default_factory=list)

    @property
    def savings(self) -> list[Saving]:
        return missed_savings(self.recent)

    @property
    def budgets(self) -> list[Standing]:
        if not self.recent and (self.error or self.results):  # the spend is unknown, and not nothing
            return []
        return list(standings(self.keeper.config.budget, self.recent, self.keeper.clock()))

    @property
    def alerts(self) -> list[str]:
        budget, now = self.keeper.config.budget, self.keeper.clock()
        return [alert.text for alert in (*alerts(budget, self.recent, now), *quota_alerts(self.quota, now))]

    @property
    def name(self) -> str:
        config = self.keeper.config
        return config.label or config.file.gateway.name or self.keeper.gateway.connection.endpoint.url

    @property
    def sessions(self) -> list[Assessment]:
        found = (result.before for result in self.results if result.before)
        return sorted(
            found, key=lambda entry: (not entry.rules.managed, self.next_for(entry).tone != "alarm")
        )

    def next_for(self, assessment: Assessment) -> Forecast:
        now = self.keeper.clock()
        return forecast(assessment, now, is_watched=self.keeper.presence.protects(now))

    def warnings(self) -> Iterator[str]:
        managed = sum(result.before.rules.managed for result in self.results if result.before)
        managed = self.keeper.config.manages_any if self.error else managed
        if notice := unwatched(self.keeper.presence, managed, self.keeper.clock()):
            yield notice
        with suppress(KeeperError):  # `doctor` names a damaged record
            yield from (lack for _, lack in weakened_heartbeats(self.keeper))
        if idle_budget := misses_most(self.keeper.config.budget, self.recent):
            yield idle_budget
        if self.results and not self.recent:
            yield "Budgets and savings are left out, as the spend is not all read yet. Run: keeper-tui spend"
        yield from each_once(
            (result.name, fault)
            for result in self.results
            for fault in (result.before.warnings if result.before else [result.outcome.reason])
        )


def run(args: Namespace, config: Config) -> int:
    key, printed = args.key, count()

    async def report(gateway: Config) -> _Look:
        """Print one Gateway as soon as it answers, so that one that hangs holds up no other."""
        look = await _look(gateway, key)
        if not args.json:
            _print(look, in_detail=bool(key), is_first=not next(printed))
        return look

    found = [look for _, look in run_until_stopped(on_each(config, report))]
    looks = [look for look in found if isinstance(look, _Look)]
    errors = list(filter(None, (look.error if isinstance(look, _Look) else look for look in found)))
    if args.json:
        print_json(
            ok=not errors,
            gateways=list(map(_gateway_fields, looks)),
            sessions=[_session_fields(look, assessment) for look in looks for assessment in look.sessions],
            **first_failure(errors),
        )
    for error in errors:
        tell(f"keeper-tui: {error}")
    return max((error.exit_status for error in errors), default=0)


async def _look(config: Config, key: str | None) -> _Look:
    look = _Look(Keeper(config))
    try:
        async with look.keeper as keeper:
            look.results = await run_once(keeper, only=key, dry_run=True, also_read=_UNMANAGED_SHOWN)
            quota, look.recent = await asyncio.gather(
                read_quota(keeper, keeper.clock(), ON_DEMAND), _recent(keeper, look.results)
            )
            look.quota = with_heaviest(keeper, quota)
    except KeeperError as error:
        look.error = at_gateway(config, error)
    if key and look.results and look.results[0].outcome.error:
        raise look.results[0].outcome.error
    look.keeper.read_presence()
    return look


async def _recent(keeper: Keeper, results: list[Result]) -> list[RecentSpend]:
    with suppress(KeeperError, asyncio.TimeoutError):  # the sessions are worth showing without it
        async with timeout(_SPEND_SECONDS):
            return await read_recent(keeper, with_savings=[result.outcome.key for result in results])
    return []


def _gateway_fields(look: _Look) -> dict[str, Any]:
    presence, connection, now = look.keeper.presence, look.keeper.gateway.connection, look.keeper.clock()

    def watcher(sign: KeeperStatus) -> dict[str, Any]:
        return {
            "mode": sign.mode,
            "pid": sign.pid,
            "seen_at": iso_stamp(sign.at),
            "connected": sign.is_connected,
        }

    return {
        "name": look.keeper.config.label or None,
        "url": connection.endpoint.url,
        "version": connection.hello.version if connection.hello else None,
        "watched": presence.protects(now),
        "watchers": list(map(watcher, presence.watchers)),
        "last_run_once": iso_stamp(presence.last_pass.at) if presence.last_pass else None,
        "warnings": list(look.warnings()),
        "alerts": look.alerts,
        "budgets": [budget._asdict() for budget in look.budgets],
        "quota": [
            {
                "provider": window.provider,
                "plan": window.plan,
                "window": window.name,
                "used_percent": window.used_percent,
                "resets_at": iso_stamp(window.resets_at) if window.resets_at else None,
                "sessions": [user._asdict() for user in window.heaviest],
            }
            for window in look.quota
        ],
        "missed_savings": [
            {
                "kind": saving.kind,
                "key": saving.key,
                "amount": saving.recent,
                "unit": saving.unit,
                "command": saving.command(look.keeper.config.label),
            }
            for saving in look.savings
        ],
        "error": error_fields(look.error) if look.error else None,
    }


def _session_fields(look: _Look, assessment: Assessment) -> dict[str, Any]:
    return {
        "key": assessment.key,
        "gateway": assessment.gateway or None,
        "name": assessment.title,
        "label": mask(assessment.rules.label or assessment.session.title)[0],
        "agent": assessment.session.agent,
        "channel": assessment.session.channel or None,
        "model": assessment.session.model,
        "managed": assessment.rules.managed,
        "tokens": assessment.count.tokens,
        "tokens_trust": assessment.count.trust,
        "rollover_tokens": assessment.limits.rollover,
        "rollover_why": assessment.limits.why,
        "state": assessment.decision.state,
        "step": assessment.step.step.value if assessment.step else None,
        "next": look.next_for(assessment).words,
        "reason": assessment.decision.reason,
        "warnings": assessment.warnings,
    }


def _print(look: _Look, *, in_detail: bool, is_first: bool) -> None:
    hello, keeper = look.keeper.gateway.connection.hello, look.keeper
    link = f"OpenClaw {hello.version}" if hello and not look.error else "offline"
    if not is_first:
        say("")
    say(f"Gateway  {one_line(look.name)}, {link}")
    say(f"Keeper   {keeper.presence.describe(keeper.clock())}")
    for budget in look.budgets:
        say(f"Budget   {budget.figures}, {budget.name}{budget.agent and f' for {budget.agent}'}")
    for window in look.quota:
        say(
            f"Quota    {text_gauge(window.used_percent / 100)} {window.title}: {window.figures(keeper.clock())}"
        )
        if window.heaviest:
            say_wrapped(f"most by {window.users}", lead=" " * 20)
    if in_detail and look.sessions:
        _print_session(look, look.sessions[0])
    elif look.sessions:
        _print_table(look)
    elif not look.error:
        say("It has no sessions yet.")
    if savings := look.savings:
        say("")
        say_wrapped(f"{missed_in_a_week(savings)} The largest part: {savings[0].words}")
        say(f"To take it: {savings[0].command(keeper.config.label)}")
        if len(savings) > 1:
            say(f"To see all: {pasted_command('advise', gateway=keeper.config.label)}")
    for alert in look.alerts:
        tell(f"alert: {alert}")
    for warning in look.warnings():
        tell(f"warning: {warning}")


def _print_session(look: _Look, assessment: Assessment) -> None:
    tasks = assessment.activity.tasks if assessment.activity else ()
    facts = [
        ("Session", assessment.title),
        ("Key", assessment.key),
        ("Model", assessment.session.model),
        ("Size", f"{assessment.count} tokens"),
        ("Due at", f"{assessment.limits.rollover:,} tokens ({assessment.limits.why})"),
        ("Next", look.next_for(assessment).words),
        ("Why", assessment.decision.reason),
        *(("Running", describe_task(task, look.keeper.clock())) for task in tasks),
    ]
    say("\n".join(f"{name:<9}{one_line(value)}" for name, value in facts))


def _print_table(look: _Look) -> None:
    from rich.table import Column, Table  # JSON output should not pay for these imports
    from rich.text import Text

    figures = (Column(title, justify="right", no_wrap=True) for title in ("Tokens", "Due at"))
    table = Table(Column("Session", overflow="fold"), "Agent", *figures, "Next", box=None, pad_edge=False)
    sessions = look.sessions
    shown = sessions[: sum(assessment.rules.managed for assessment in sessions) + _UNMANAGED_SHOWN]
    for assessment in shown:
        coming = look.next_for(assessment)
        table.add_row(
            assessment.title,
            one_line(assessment.session.agent),
            str(assessment.count),
            f"{assessment.limits.rollover:,}",
            Text(coming.words, _STYLES[coming.tone]),
        )
    say("")
    show(table)
    if more := len(sessions) - len(shown):
        say(f"and {more:,} more, which --json lists")
