"""`keeper-tui doctor`: check the set-up, with a fix for each fault."""

from argparse import ArgumentParser, Namespace
from collections import Counter

from keeper_core.base.errors import ConfigError, KeeperError
from keeper_core.base.text import plural
from keeper_core.config import Config
from keeper_core.setup.doctor import Finding, diagnose
from keeper_core.setup.fixes import LocalFix
from keeper_tui.cli.offers import offer, take_back
from keeper_tui.cli.output import add_json_flag, print_json, say, say_wrapped, show, tell, wrapped
from keeper_tui.cli.questions import add_yes_flag
from keeper_tui.cli.runner import loaded_config, run_until_stopped

_STYLES = {"ok": "green", "warning": "bold yellow", "failed": "bold red", "skipped": "dim"}
_INDENT = " " * 21


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = (
        "It checks the config, file modes, the disk, the Gateway, memory and each managed session, and changes "
        "no session. Exit status: 0 nothing failed, whatever the warnings; 1 a check failed; 2 bad config; "
        "3 Gateway unreachable or refusing."
    )
    mode = parser.add_mutually_exclusive_group().add_argument
    mode("--fix", action="store_true", help="mend what it can: each change is shown first, and needs a yes")
    mode(
        "--take-back",
        action="store_true",
        help="undo the keeper's changes to OpenClaw's config, one at a time",
    )
    add_yes_flag(parser, "with --fix or --take-back: do not ask")
    add_json_flag(parser)


def run(args: Namespace, config: Config) -> int:
    if args.yes and not (args.fix or args.take_back):
        raise ConfigError("--yes needs --fix or --take-back.", code="usage")
    if args.take_back:
        return _take_back(args, config)
    findings = run_until_stopped(_collect(args, config))
    is_changed, errors = _mend(args, config, findings) if args.fix else (False, [])
    if is_changed:
        tell("\nChecking again.")
        findings = run_until_stopped(_collect(args, config))
    findings += [Finding.from_error("fix", error, "") for error in errors]
    failures = [finding for finding in findings if finding.status == "failed"]
    worst = max(failures, key=lambda finding: finding.exit_status, default=None)
    if args.json:
        failure = {"error": {"code": worst.check, "message": f"{worst.detail} {worst.fix}"}} if worst else {}
        print_json(ok=not worst, checks=[_fields(finding) for finding in findings], **failure)
    else:
        counts = Counter(finding.status for finding in findings)
        say(f"\n{counts['ok']} ok, {plural(counts['warning'], 'warning')}, {counts['failed']} failed.")
        count = sum(1 for finding in findings if finding.mend)
        if count and not args.fix:
            say(f"`keeper-tui doctor --fix` can mend {count} of these.")
    return worst.exit_status if worst else 0


def _mend(args: Namespace, config: Config, findings: list[Finding]) -> tuple[bool, list[KeeperError]]:
    """Offer each mend once, and return whether any was made, and why others failed."""
    offers = {
        (finding.mend.purpose, "" if isinstance(finding.mend, LocalFix) else finding.gateway): (
            finding.gateway,
            finding.mend,
        )
        for finding in findings
        if finding.mend and not (args.demo and isinstance(finding.mend, LocalFix))
    }
    is_changed, errors = False, []
    for label, mend in offers.values():
        try:
            loaded = loaded_config(args, config)
            is_changed |= offer(args, loaded.picked(label) if label else loaded, mend)
        except KeeperError as error:
            tell(f"keeper-tui: {error}")
            errors.append(error)
    return is_changed, errors


def _take_back(args: Namespace, config: Config) -> int:
    found = sum(take_back(args, gateway) for gateway in loaded_config(args, config).every_gateway)
    if args.json:
        print_json(ok=True, changes=found)
    elif not found:
        say("The keeper has made no change to OpenClaw's config that still stands.")
    return 0


async def _collect(args: Namespace, config: Config) -> list[Finding]:
    findings: list[Finding] = []
    async for finding in diagnose(
        config.path if args.config or args.demo else None, config.env, args.gateway
    ):
        if not args.json:
            if finding.gateway != (findings[-1].gateway if findings else ""):
                if findings:
                    say("")
                say(f"Gateway {finding.gateway}")
            _show(finding)
        findings.append(finding)
    return findings


def _fields(finding: Finding) -> dict[str, object]:
    names = ("check", "status", "detail", "fix", "keys")
    return {name: getattr(finding, name) for name in names} | {"gateway": finding.gateway or None}


def _show(finding: Finding) -> None:
    from rich.text import Text  # JSON output should not pay for this import

    status = (f"{finding.status:<9}", _STYLES[finding.status])
    about = f"{', '.join(finding.names)}: " if finding.keys else ""
    first, *rest = wrapped(about + finding.detail, len(_INDENT))
    show(Text.assemble(status, f"\n{_INDENT}".join([f"{finding.check:<12}{first}", *rest])))
    if finding.fix:
        say_wrapped(finding.fix, lead=f"{'fix':>12}{'':9}")
