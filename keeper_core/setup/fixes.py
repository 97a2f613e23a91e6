"""What `init`, `doctor --fix`, `advise --apply` and the dashboard can put right, once the user agrees."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from keeper_core.advice.savings import Saving
from keeper_core.base.errors import KeeperError
from keeper_core.config import Config
from keeper_core.gateway.config_patch import ConfigPath
from keeper_core.keeper import Keeper
from keeper_core.setup.changes import Change
from keeper_core.setup.service import MANAGERS, SERVICE_NAME, USUAL_MANAGER
from keeper_core.setup.service.job import ServiceSpec, places, require_secrets_in_reach
from keeper_core.transcript.markers import RECALL_SERVER

_IDLE_SERVER_MS = 600_000
_TEN_YEARS = 5_256_000  # in minutes


@dataclass(frozen=True)
class LocalFix:
    """A repair on this machine, where a `Change` is one in OpenClaw's config."""

    purpose: str
    do: Callable[[], object]


def has_service_manager(config: Config) -> bool:
    return MANAGERS[USUAL_MANAGER](SERVICE_NAME, config.env).is_available()


def service(config: Config) -> LocalFix:
    """One service watches every Gateway of the config."""
    config = config.whole or config

    def install() -> None:
        spec = ServiceSpec.watching(config)
        require_secrets_in_reach(spec, config)
        MANAGERS[USUAL_MANAGER](SERVICE_NAME, config.env).install(spec)

    return LocalFix("Run the keeper as a service, now and at every login, so that rollovers happen.", install)


def server_environment(config: Config) -> dict[str, str]:
    """The variables that lead a program which OpenClaw starts to the same Gateway and state. None is a secret."""
    home = {"HOME": config.env["HOME"]} if config.env.get("HOME") else {}
    return home | {name: value for name, value in places(config).items() if name != "PATH"}


def keeper_command(config: Config, *words: str) -> list[str]:
    """The command that runs this keeper on this Gateway, whatever the PATH."""
    return [
        sys.executable,
        "-m",
        "keeper_tui",
        *words,
        *replace(config, is_picked=bool(config.label)).arguments,
    ]


def recall_tool(keeper: Keeper) -> Change:
    (program, *arguments), server = keeper_command(keeper.config, "mcp"), ("mcp", "servers", RECALL_SERVER)
    # In the Gateway's own folder, Python would import whatever modules lie there.
    how = {"command": program, "args": arguments, "cwd": "/"}
    values: dict[ConfigPath, Any] = {(*server, name): value for name, value in how.items()}
    values |= {(*server, "env", name): value for name, value in server_environment(keeper.config).items()}
    if keeper.setup.keeps_idle_servers:
        values |= idle_servers().values
    return Change("recall", "Give the agent a tool that searches what was rolled over.", values)


def idle_servers() -> Change:
    purpose = "Stop each MCP server after ten idle minutes. It starts again when it is needed."
    return Change("idle servers", purpose, {("mcp", "sessionIdleTtlMs"): _IDLE_SERVER_MS})


def no_own_reset(keeper: Keeper) -> Change:
    never = (
        {"mode": "idle", "idleMinutes": _TEN_YEARS} if keeper.gateway.can.resets_daily else {"mode": "none"}
    )
    values: dict[ConfigPath, Any] = {("session", "reset", name): value for name, value in never.items()}
    values |= {("session", "resetByType"): None, ("session", "resetByChannel"): None}
    purpose = (
        "Turn off OpenClaw's own resets, which end a conversation without a note. "
        "Sessions that are not managed then grow until OpenClaw compacts them."
    )
    return Change("resets", purpose, values)


def for_saving(keeper: Keeper, saving: Saving) -> Change:
    """The change to OpenClaw's config that takes a saving. Economy needs none."""
    defaults = ("agents", "defaults")
    values: dict[ConfigPath, Any] = {}
    if saving.kind == "long_cache":
        values |= {(*defaults, "models", saving.detail, "params", "cacheRetention"): "long"}
    else:
        by_kind: dict[str, dict[str, Any]] = {
            "heartbeats": {"isolatedSession": True},
            "heartbeat_interval": {"every": "1h"},
            "heartbeat_model": {"model": saving.detail},
        }
        settings = _same_agents(keeper) | by_kind[saving.kind]
        values |= {(*defaults, "heartbeat", name): value for name, value in settings.items()}
    return Change(saving.kind, f"{saving.summary} {saving.gives_up}", values)


def _same_agents(keeper: Keeper) -> dict[str, Any]:
    """A first heartbeat table under `defaults` would turn heartbeats on for every agent, unless it names one."""
    setup = keeper.setup
    if len(setup.workspaces) < 2 or not setup.beats_by_default:
        return {}
    agent = setup.setting("agents", "defaults", "systemAgent", "agentId") or setup.default_agent
    if not keeper.gateway.can.names_heartbeat_agent:
        raise KeeperError(
            "On this OpenClaw, that setting would turn heartbeats on for every agent.",
            f"Give the agent {agent} an empty heartbeat table in openclaw.json, then try again.",
        )
    return {"agentId": agent}
