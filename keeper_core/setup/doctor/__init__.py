"""Check all that a rollover depends on, before one is due. No check changes a session."""

from collections.abc import AsyncIterator, Mapping
from pathlib import Path

from keeper_core.base.errors import KeeperError
from keeper_core.config import load_config
from keeper_core.keeper import locate
from keeper_core.setup.doctor.finding import Finding
from keeper_core.setup.doctor.gateway import check_gateway
from keeper_core.setup.doctor.machine import check_machine

__all__ = ["Finding", "diagnose"]


async def diagnose(config_path: Path | None, env: Mapping[str, str]) -> AsyncIterator[Finding]:
    """Findings as they are made. What cannot be checked after a failure is reported as skipped."""
    try:
        config = await locate(load_config(config_path, env))
    except KeeperError as error:
        yield Finding.from_error("config", error, "Correct it. config.example.toml explains every key.")
        yield Finding("gateway", "skipped", "Every other check needs the config.")
        return
    for finding in check_machine(config):
        yield finding
    async for finding in check_gateway(config):
        yield finding
