"""The checks of the Gateway itself: can the keeper get in, and what may it do there."""

from collections.abc import AsyncIterator, Iterator

from keeper_core.base.errors import KeeperError
from keeper_core.config import Config
from keeper_core.gateway.capabilities import TESTED_VERSIONS, is_newer_than_tested, is_tested
from keeper_core.gateway.client import Gateway
from keeper_core.gateway.handshake import ALL_SCOPES
from keeper_core.gateway.readiness import Readiness, readiness
from keeper_core.keeper import Keeper
from keeper_core.rollover.cutover import Rewind, best_cutover
from keeper_core.setup.doctor.finding import Finding
from keeper_core.setup.doctor.sessions import check_sessions

_CHECK_BY_ERROR = {"pairing": "pairing", "scope": "scopes", "too_old": "version"}
_ASK_OPENCLAW = "On the Gateway's host, run: openclaw gateway status"


async def check_gateway(config: Config) -> AsyncIterator[Finding]:
    try:
        keeper = Keeper(config)
        probe = await readiness(keeper.gateway.connection.endpoint)
        if probe:
            yield _readiness(probe)
        async with keeper:
            if not probe:
                fix = "If a proxy stands before the Gateway, let it pass GET /readyz."
                yield Finding("ready", "warning", "The Gateway gives no answer at /readyz.", fix)
            for finding in _connected(keeper.gateway):
                yield finding
            async for finding in check_sessions(keeper):
                yield finding.named(keeper.names)
    except KeeperError as error:
        yield Finding.from_error(_CHECK_BY_ERROR.get(error.code, "gateway"), error, _ASK_OPENCLAW)
        yield Finding("sessions", "skipped", "Sessions and memory cannot be checked without the Gateway.")


def _readiness(probe: Readiness) -> Finding:
    """Report what `/readyz` said.

    Only a warning: one broken chat channel is enough for a no, and rollovers work without it.
    """
    if probe.is_ready:
        return Finding("ready", "ok", "The Gateway reports that it is ready.")
    failing = f" Failing: {', '.join(probe.failing)}." if probe.failing else ""
    return Finding("ready", "warning", f"The Gateway reports that it is not ready.{failing}", _ASK_OPENCLAW)


def _connected(gateway: Gateway) -> Iterator[Finding]:
    device = gateway.connection.device.id[:12]
    yield Finding("gateway", "ok", f"Connected to {gateway.connection.endpoint.url}.")
    yield _version(gateway.hello.version)
    yield Finding("pairing", "ok", f"This device ({device}) is paired.")
    if missing := [scope for scope in ALL_SCOPES if scope not in gateway.hello.scopes]:
        fix = f"On the Gateway's host, find {device} with `openclaw devices list`, and approve it for them."
        yield Finding(
            "scopes", "failed", f"A rollover needs scopes that are missing: {', '.join(missing)}.", fix
        )
    else:
        yield Finding("scopes", "ok", f"Granted: {', '.join(ALL_SCOPES)}.")
    cutover = best_cutover(gateway)
    fix = "" if cutover is Rewind else f"Upgrade OpenClaw to {TESTED_VERSIONS[-1]}, which can rewind."
    detail = f"By {cutover.method}. {cutover.guarantee} It {'cannot' if fix else 'can'} be undone."
    yield Finding("cutover", "warning" if fix else "ok", detail, fix)
    if gateway.is_on_this_machine:
        yield Finding("host", "ok", "The Gateway runs on this machine, so the agent can read the archives.")
    else:
        fix = "Run the keeper on the Gateway's host. If both see the same files, set same_machine = true."
        yield Finding(
            "host", "warning", "The Gateway runs elsewhere, so the agent cannot read the archives.", fix
        )


def _version(version: str) -> Finding:
    oldest, newest = TESTED_VERSIONS
    if is_tested(version):
        return Finding("version", "ok", f"OpenClaw {version}.")
    place = "newer than" if is_newer_than_tested(version) else "not among"
    detail = f"OpenClaw {version} is {place} the releases that the keeper is tested on, {oldest} to {newest}."
    fix = "Try it on a session that you can spare: keeper-tui rollover KEY"
    return Finding("version", "warning", detail, fix)
