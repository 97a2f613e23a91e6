"""Check all that a rollover depends on, before one is due. No check changes a session."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from dataclasses import replace
from pathlib import Path

from keeper_core.base.errors import KeeperError
from keeper_core.config import load_config
from keeper_core.keeper import locate
from keeper_core.setup.doctor.finding import Finding
from keeper_core.setup.doctor.gateway import check_gateway
from keeper_core.setup.doctor.machine import check_machine
from keeper_core.state.names import Names
from keeper_core.state.store import Store

__all__ = ["Finding", "diagnose"]


async def diagnose(
    config_path: Path | None, env: Mapping[str, str], only: str | None = None
) -> AsyncIterator[Finding]:
    """Findings as they are made. What cannot be checked after a failure is reported as skipped."""
    try:
        whole = load_config(config_path, env)
        configs = await asyncio.gather(*map(locate, [whole.picked(only)] if only else whole.every_gateway))
    except KeeperError as error:
        yield Finding.from_error("config", error, "Correct it. config.example.toml explains every key.")
        yield Finding("gateway", "skipped", "Every other check needs the config.")
        return
    told: set[Finding] = set()
    for config in configs:
        names = Names.load(Store.from_config(config))
        for finding in check_machine(config):
            if finding.keys or finding not in told:  # most of it is the same for every Gateway
                told.add(finding)
                yield replace(finding.named(names), gateway=config.label)
        async for finding in check_gateway(config):
            yield replace(finding, gateway=config.label)
