"""The checks that need no Gateway."""

import os
import shlex
import shutil
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from keeper_core.base.errors import BusyError, KeeperError
from keeper_core.config import Config
from keeper_core.note.workflow_ledger import active_tasks
from keeper_core.notify.webhook import webhook_url
from keeper_core.setup.doctor.finding import Finding, Status
from keeper_core.setup.fixes import LocalFix
from keeper_core.setup.service.job import environment_file
from keeper_core.state.archive import own_archives
from keeper_core.state.journal import Journal
from keeper_core.state.store import Store

_TOO_LITTLE_BYTES, _LITTLE_BYTES = 100_000_000, 1_000_000_000  # a long transcript takes about 40 MB
_OTHERS_MAY_USE, _OTHERS_MAY_WRITE = 0o077, 0o022


def check_machine(config: Config) -> Iterator[Finding]:
    for name, check in [
        ("config", _config),
        ("modes", _modes),
        ("disk", _disk),
        ("webhook", _webhook),
        ("ledger", _ledger),
        ("unfinished", _unfinished),
        ("unclaimed", _unclaimed),
    ]:
        try:
            yield from check(config)
        except (KeeperError, OSError) as error:
            yield Finding.from_error(name, KeeperError.of(error), f"Correct it in {config.path}.")


def _config(config: Config) -> Iterator[Finding]:
    if config.path.exists():
        yield Finding("config", "ok", f"{config.path} is valid.")
    else:
        yield Finding("config", "warning", f"There is no {config.path}.", "Write one: keeper-tui init")


def _modes(config: Config) -> Iterator[Finding]:
    secrets = [*config.state_dir.glob("device*.key"), environment_file(config)]
    if token_file := config.file.gateway.token_file:
        secrets.append(config.locate(token_file))
    if config.file.webhook.url:
        secrets.append(config.path)
    # Whoever can write the config chooses where the token goes, and which program is run as nmem.
    settings = [path for path in (config.path, config.overrides_path) if path not in secrets]
    faults = [
        Finding(
            "modes",
            "failed",
            f"{path} {problem}.",
            f"chmod {mode:o} {shlex.quote(str(path))}",
            mend=LocalFix(f"Close {path} to other users.", partial(path.chmod, mode)),
        )
        for paths, forbidden, problem, mode in [
            (secrets, _OTHERS_MAY_USE, "holds a secret, and is open to other users", 0o600),
            ([config.state_dir / "gateways"], _OTHERS_MAY_USE, "lets other users into the archives", 0o700),
            (settings, _OTHERS_MAY_WRITE, "can be changed by other users", 0o600),
        ]
        for path in paths
        if path.exists() and path.stat().st_mode & forbidden
    ]
    yield from faults or [Finding("modes", "ok", "Secrets and archives are closed to other users.")]


def _disk(config: Config) -> Iterator[Finding]:
    place = _nearest_existing(config.state_dir)
    if not (place.is_dir() and os.access(place, os.W_OK | os.X_OK)):
        problem = f"Archives cannot be written, as {place} is not a writable folder."
        yield Finding("disk", "failed", problem, "Make it one, or set state_dir in the config.")
        return
    free = shutil.disk_usage(place).free
    detail = f"{free / 1e9:,.2f} GB are free for {config.state_dir}."
    if free >= _LITTLE_BYTES:
        yield Finding("disk", "ok", detail)
        return
    status: Status = "failed" if free < _TOO_LITTLE_BYTES else "warning"
    yield Finding("disk", status, detail, "Free some space, or set state_dir to a folder on another disk.")


def _nearest_existing(path: Path) -> Path:
    return next(place for place in (path, *path.parents) if place.exists())


def _webhook(config: Config) -> Iterator[Finding]:
    if webhook_url(config):
        yield Finding("webhook", "ok", "Its URL is well formed. It was not called.")


def _ledger(config: Config) -> Iterator[Finding]:
    if typed := config.file.note.workflow_dir:
        active_tasks(config.locate(typed), names=())
        yield Finding("ledger", "ok", f"Every task in {config.locate(typed)} is readable.")


def _unfinished(config: Config) -> Iterator[Finding]:
    store = Store.from_config(config)
    # Until the Gateway has said which it is, what the first release left may be its own.
    journals = map(Journal, [store] if config.gateway_id else store.with_shared)
    findings = [
        _unfinished_rollover(journal, key)
        for journal in journals
        for key in sorted(filter(journal.is_unfinished, journal.unfinished_keys() | config.listed_keys))
    ]
    yield from findings or [Finding("unfinished", "ok", "No rollover is unfinished.")]


def _unclaimed(config: Config) -> Iterator[Finding]:
    shared = Store.from_config(config).shared
    if shared is None:
        return
    if keys := sorted({archive.manifest.key for archive in own_archives(shared)}):
        detail = "Old archives may be another Gateway's, so no note or search uses them."
        fix = "If they are this one's, run `keeper-tui archive claim KEY`. If not, start a keeper for the other."
        yield Finding("unclaimed", "warning", detail, fix, tuple(keys))


def _unfinished_rollover(journal: Journal, key: str) -> Finding:
    quoted = shlex.quote(key)
    fix = (
        f"Finish it with `keeper-tui --run-once --session {quoted}`. "
        f"If that cannot succeed, close it with `keeper-tui abandon {quoted}`."
    )
    try:
        with journal.store.lock(key):
            intent = journal.intent(key)
    except BusyError:
        return Finding("unfinished", "ok", "Another keeper is rolling it over now.", keys=(key,))
    except KeeperError as error:
        return Finding.from_error("unfinished", error, fix, (key,))
    why = intent.error if intent else ""
    return Finding("unfinished", "failed", f"A rollover was left unfinished. {why}".strip(), fix, (key,))
