"""`keeper-tui doctor`: check the set-up, with a fix for each fault."""

import shutil
import sys
import textwrap
from argparse import ArgumentParser, Namespace
from collections import Counter

from keeper_core.base.text import one_line, plural
from keeper_core.config import Config
from keeper_core.setup.doctor import Finding, diagnose
from keeper_tui.output import add_json_flag, print_json, say, show
from keeper_tui.running import run_until_stopped

_STYLES = {"ok": "green", "warning": "bold yellow", "failed": "bold red", "skipped": "dim"}
_INDENT = " " * 21


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = (
        "It checks the config, file modes, the disk, the Gateway, memory and each managed session, and changes "
        "no session. Exit status: 0 nothing failed, whatever the warnings; 1 a check failed; 2 bad config; "
        "3 Gateway unreachable or refusing."
    )
    add_json_flag(parser)


def run(args: Namespace, config: Config) -> int:
    findings = run_until_stopped(_collect(args, config))
    failures = [finding for finding in findings if finding.status == "failed"]
    worst = max(failures, key=lambda finding: finding.exit_status, default=None)
    if args.json:
        failure = {"error": {"code": worst.check, "message": f"{worst.detail} {worst.fix}"}} if worst else {}
        print_json(ok=not worst, checks=[_fields(finding) for finding in findings], **failure)
    else:
        counts = Counter(finding.status for finding in findings)
        say(f"\n{counts['ok']} ok, {plural(counts['warning'], 'warning')}, {counts['failed']} failed.")
    return worst.exit_status if worst else 0


async def _collect(args: Namespace, config: Config) -> list[Finding]:
    findings: list[Finding] = []
    async for finding in diagnose(
        config.path if args.config or args.demo else None, config.env, args.gateway
    ):
        if not args.json:
            if finding.gateway != (findings[-1].gateway if findings else ""):
                say("\n" * bool(findings) + f"Gateway {finding.gateway}")
            _show(finding)
        findings.append(finding)
    return findings


def _fields(finding: Finding) -> dict[str, object]:
    names = ("check", "status", "detail", "fix", "keys")
    return {name: getattr(finding, name) for name in names} | {"gateway": finding.gateway or None}


def _show(finding: Finding) -> None:
    from rich.text import Text  # JSON output should not pay for this import

    status = (f"{finding.status:<9}", _STYLES[finding.status])
    about = f"{', '.join(finding.keys)}: " if finding.keys else ""
    show(Text.assemble(status, f"{finding.check:<12}{_wrapped(about + finding.detail)}"))
    if finding.fix:
        has_command = " mcp set " in finding.fix  # which must stay one line to be pasted
        say(f"{'fix':>12}{'':9}{finding.fix if has_command else _wrapped(finding.fix)}")


def _wrapped(text: str) -> str:
    """Paths and keys stay whole, and a pipe gets one line."""
    width = max(40, shutil.get_terminal_size().columns - len(_INDENT)) if sys.stdout.isatty() else sys.maxsize
    lines = textwrap.wrap(one_line(text), width, break_long_words=False, break_on_hyphens=False)
    return f"\n{_INDENT}".join(lines)
