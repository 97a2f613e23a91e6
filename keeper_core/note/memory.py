"""Long-term memory. A provider that is down, degraded or slow is an error; one that finds nothing is not."""

import asyncio
import json
import os
import shutil
import signal
from contextlib import suppress
from subprocess import DEVNULL, PIPE
from typing import Any

from keeper_core.base.errors import KeeperError, RefusedError
from keeper_core.base.tasks import timeout
from keeper_core.config import Config
from keeper_core.gateway.client import Gateway
from keeper_core.gateway.memory import Memory, search_memory
from keeper_core.gateway.setup import Setup
from keeper_core.note.quotes import phrase

_FIXES = {
    "nmem": "Check that Nowledge Mem runs: nmem status",
    "openclaw": "Check it on the Gateway's machine: openclaw memory status",
}


def provider_for(config: Config, setup: Setup, agent: str = "") -> str:
    """Choose the memory provider.

    `nmem`, `openclaw` or `none`. `auto` never picks nmem, whose memories may not be meant for this Gateway.
    """
    provider: str = config.file.memory.provider
    if provider == "auto":
        provider = "openclaw" if setup.has_memory else "none"
    return "none" if provider == "openclaw" and setup.searches_no_memory(agent) else provider


async def find_memories(
    gateway: Gateway, setup: Setup, config: Config, agent: str, query: str
) -> list[Memory]:
    provider, table = provider_for(config, setup, agent), config.file.memory
    if provider == "none":
        return []
    search = (
        _ask_nmem(config, query)
        if provider == "nmem"
        else _ask_openclaw(gateway, setup, config, agent, query)
    )
    try:
        async with timeout(table.timeout_seconds):
            return (await search)[: table.results]
    except asyncio.TimeoutError:
        problem = f"gave no answer within {table.timeout_seconds:g} s (timeout_seconds)"
        raise _failure(provider, problem) from None


async def _ask_openclaw(
    gateway: Gateway, setup: Setup, config: Config, agent: str, query: str
) -> list[Memory]:
    if not setup.has_memory:
        raise _failure(
            "openclaw", "is not offered by this Gateway", "Turn on memory search in OpenClaw 2026.9"
        )
    try:
        return await search_memory(gateway, agent, query, config.file.memory.results)
    except RefusedError as refusal:
        raise _failure("openclaw", f"failed ({phrase(refusal.reason, 200)})") from None


async def _ask_nmem(config: Config, query: str) -> list[Memory]:
    match await _run_nmem(config, "status"):
        case {"status": "ok", "database": True}:
            pass
        case {"status": status, **health}:
            state = phrase(f"status {status}, database {health.get('database')}", 100)
            raise _failure("nmem", f"is degraded ({state})")
        case _:
            raise _failure("nmem", "gave no status")
    match await _run_nmem(config, "m", "search", "-n", str(config.file.memory.results), "--", query):
        case {"memories": list(hits)} if all(isinstance(hit, dict) for hit in hits):
            return [Memory(str(hit.get("title") or ""), str(hit.get("content") or "")) for hit in hits]
    raise _failure("nmem", "gave no list of memories")


def nmem_program(config: Config) -> str | None:
    typed = config.file.memory.nmem_path
    return shutil.which(str(config.locate(typed)) if "/" in typed else typed, path=config.env.get("PATH", ""))


async def _run_nmem(config: Config, *arguments: str) -> Any:
    if (program := nmem_program(config)) is None:
        raise _failure("nmem", "is not installed", "Install nmem-cli, or set nmem_path")
    try:
        process = await asyncio.create_subprocess_exec(
            *(program, "--json", *arguments),
            env=_nmem_environment(config),
            stdin=DEVNULL,
            stdout=PIPE,
            stderr=PIPE,
            start_new_session=True,
        )
    except OSError as error:
        raise _failure("nmem", f"cannot be started ({error.strerror})", f"Check {program}") from None
    try:
        output, complaint = await process.communicate()
    except asyncio.CancelledError:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)  # the group, as nmem_path may be a wrapper script
        await process.wait()
        raise
    if process.returncode:
        reason = phrase((complaint or output).decode(errors="replace"), 200)
        raise _failure("nmem", f"failed ({reason or f'exit status {process.returncode}'})")
    try:
        return json.loads(output)
    except (ValueError, RecursionError):
        raise _failure("nmem", "did not answer in JSON", f"Check that {program} is from nmem-cli") from None


def _nmem_environment(config: Config) -> dict[str, str]:
    """The keeper's own, without the Gateway's credentials."""
    file = (config.whole or config).file
    named = (
        name
        for gateway_table in (file.gateway, *file.gateways.values())
        for name in (gateway_table.token_env, gateway_table.password_env)
    )
    private = {"OPENCLAW_GATEWAY_TOKEN", "OPENCLAW_GATEWAY_PASSWORD", *named}
    shared = {name: value for name, value in config.env.items() if name not in private}
    return shared | {"NMEM_NO_UPDATE_NOTICE": "1"}


def _failure(provider: str, problem: str, fix: str = "") -> KeeperError:
    return KeeperError(
        f"The memory provider {provider} {problem}.",
        f'{fix or _FIXES[provider]}. To do without memory, set provider = "none" under [memory].',
        code="memory",
    )
