"""Results as scripts see them: JSON fields and exit statuses."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from keeper_core.base.cautions import concerns
from keeper_core.base.errors import AccessError, BusyError, KeeperError, UnreachableError
from keeper_core.rollover.outcome import Outcome, Result
from keeper_core.state.archive import Archive
from keeper_tui.cli.output import print_json, say, tell


def result_fields(result: Result, gateway: str = "", *, dry_run: bool = False) -> dict[str, Any]:
    before, outcome = result.before, result.outcome
    archive, note = outcome.archive, outcome.note
    fields: dict[str, Any] = {
        "key": outcome.key,
        "gateway": gateway or None,
        "managed": before.rules.managed if before else result.listed,
        "tokens": before.count.tokens if before else None,
        "action": outcome.action,
        "reason": outcome.reason,
        "archive": archive_fields(archive) if archive else None,
        "tokens_trust": before.count.trust if before else "unknown",
        "level": before.decision.level if before else None,
        "state": before.decision.state if before else None,
        "rollover_tokens": before.limits.rollover if before else None,
        "rollover_why": before.limits.why if before else None,
        "cutover": outcome.cutover,
        "memory": note.memory_provider if note else None,
        "warnings": warnings_of(result),
    }
    if outcome.action == "stopped" and outcome.error:
        fields["error"] = error_fields(outcome.error)
    if dry_run and note:
        fields["note"] = note.text
    return fields


def warnings_of(result: Result) -> list[str]:
    return [*result.outcome.warnings, *(result.before.warnings if result.before else ())]


def each_once(warnings: Iterable[tuple[str, str]]) -> list[str]:
    """Word pairs of a session's name and a warning so that a warning which many sessions share takes one line."""
    names: dict[str, list[str]] = defaultdict(list)
    for name, warning in warnings:
        names[warning].append(name)
    return [
        (", ".join(named) if len(named) < 3 else f"{named[0]} and {len(named) - 1:,} others") + f": {warning}"
        for warning, named in names.items()
    ]


def archive_fields(archive: Archive) -> dict[str, str]:
    return {"path": str(archive.transcript), "sha256": archive.sha256}


def error_fields(error: KeeperError) -> dict[str, str]:
    return {"code": error.code, "message": str(error)}


def first_failure(errors: list[KeeperError]) -> dict[str, dict[str, str]]:
    """The `error` of a command that went on after its errors, if it had any."""
    return {"error": error_fields(errors[0])} if errors else {}


def status_of_stop(error: KeeperError) -> int:
    """Within a step, only a Gateway that is gone or shuts the keeper out is more than a failed step."""
    return error.exit_status if isinstance(error, UnreachableError | AccessError) else KeeperError.exit_status


def report(outcome: Outcome, name: str, describe: Callable[[Archive], str], *, as_json: bool) -> int:
    """Print the outcome of a command on one session, and return the exit status."""
    if outcome.error:
        tell(f"keeper-tui: {name} {outcome.action}. {outcome.error}")
        if as_json:
            print_json(ok=False, key=outcome.key, error=error_fields(outcome.error))
        return BusyError.exit_status if outcome.action == "deferred" else status_of_stop(outcome.error)
    assert outcome.archive is not None
    if as_json:
        print_json(
            ok=True, key=outcome.key, archive=archive_fields(outcome.archive), warnings=outcome.warnings
        )
    else:
        say(f"{name}: {describe(outcome.archive)}")
    for warning in concerns(outcome.warnings):
        tell(f"warning: {warning}")
    return 0
