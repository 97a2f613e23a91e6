"""What a Gateway's own config means for the keeper: default models, prices, resets and compaction."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from keeper_core.gateway.capabilities import Capabilities
from keeper_core.gateway.sessions import Session
from keeper_core.gateway.wire import Json, Wire, decode

_DEFAULT_COMPACTION_RESERVE = 20_000


class ModelCost(Wire, frozen=True):
    """Prices per million tokens. OpenClaw fills in zeros for those that nobody gave."""

    input: float = 0
    output: float = 0
    cache_read: float = 0
    cache_write: float = 0
    range: tuple[int, ...] = (0,)  # of prompt sizes, for one of the tiers
    tiered_pricing: "tuple[ModelCost, ...]" = ()


class _Model(Wire, frozen=True):
    id: str
    cost: ModelCost | None = None


class _Agent(Wire, frozen=True):
    id: str
    model: Any = None
    workspace: str | None = None


class Agents(Wire, frozen=True):
    agents: list[_Agent]


class Configuration(Wire, frozen=True):
    config: Json | None = None


@dataclass(frozen=True)
class Setup:
    default_models: Mapping[str, str] = field(default_factory=dict)
    workspaces: Mapping[str, Path] = field(default_factory=dict)
    prices: Mapping[str, ModelCost] = field(default_factory=dict)
    compaction_reserve: int = _DEFAULT_COMPACTION_RESERVE
    has_memory: bool = False
    mcp_servers: tuple[str, ...] = ()
    _resets: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, config: Json, agents: list[_Agent], can: Capabilities) -> "Setup":
        compaction = _dig(config, "agents", "defaults", "compaction") or {}
        reserve = compaction.get("reserveTokensFloor", _DEFAULT_COMPACTION_RESERVE)
        default_reset = {"reset": {"mode": "daily"}} if can.resets_daily else {}
        session = config.get("session") or {}
        if "idleMinutes" in session:
            default_reset = {"reset": {"mode": "idle", "idleMinutes": session["idleMinutes"]}}
        plugins = config.get("plugins") or {}
        memory_off = plugins.get("enabled") is False or _dig(plugins, "slots", "memory") == "none"
        memory_off |= _dig(config, "memory", "search", "enabled") is False
        return cls(
            default_models={agent.id: model for agent in agents if (model := _dig(agent.model, "primary"))},
            workspaces={agent.id: Path(agent.workspace) for agent in agents if agent.workspace},
            prices={
                f"{provider}/{model.id}": model.cost
                for provider, table in (_dig(config, "models", "providers") or {}).items()
                for model in decode(list[_Model], _dig(table, "models") or [], "config.get")
                if model.cost
            },
            compaction_reserve=max(reserve, compaction.get("reserveTokens", 0)),
            has_memory=can.memory_search and not memory_off,
            mcp_servers=tuple(_dig(config, "mcp", "servers") or ()),
            _resets=default_reset | session,
        )

    def model_override(self, session: Session) -> str | None:
        """The session's model where it is not its agent's default. On 2026.7 that may be a fallback."""
        default = self.default_models.get(session.agent, session.model)
        return session.model if session.model_source == "user" or session.model != default else None

    def own_reset(self, session: Session) -> str | None:
        """When OpenClaw resets this session by itself, which drops the note; None if it never does."""
        kind = "group" if ":group:" in session.key or ":channel:" in session.key else "direct"
        kind = "thread" if ":thread:" in session.key or ":topic:" in session.key else kind
        by_channel = _dig(self._resets, "resetByChannel", session.route.channel) if session.route else None
        rule = by_channel or {
            **self._resets.get("reset", {}),
            **(_dig(self._resets, "resetByType", kind) or {}),
        }
        mode, idle_minutes = rule.get("mode", "daily" if rule else "none"), rule.get("idleMinutes")
        if mode == "daily":
            return f"daily at {rule.get('atHour', 4):02}:00"
        a_year = 525_600
        if mode == "idle" and 0 < (idle_minutes or 0) < a_year:
            return f"after {idle_minutes:,} idle minutes"
        return None


def _dig(table: Any, *names: str) -> Any:
    for name in names:
        table = table.get(name) if isinstance(table, Mapping) else None
    return table
