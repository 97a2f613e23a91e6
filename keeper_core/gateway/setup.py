"""What a Gateway's own config means for the keeper: default models, prices, resets and compaction."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from keeper_core.cost.pricing import Pricing, Rates, Tier
from keeper_core.gateway.sessions import Session

_DEFAULT_COMPACTION_RESERVE = 20_000


@dataclass(frozen=True)
class Setup:
    default_models: Mapping[str, str] = field(default_factory=dict)
    workspaces: Mapping[str, Path] = field(default_factory=dict)
    prices: Mapping[str, Pricing] = field(default_factory=dict)
    compaction_reserve: int = _DEFAULT_COMPACTION_RESERVE
    has_memory: bool = False
    _resets: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def from_wire(
        cls, config: dict[str, Any], agents: list[dict[str, Any]], methods: frozenset[str]
    ) -> "Setup":
        compaction = _dig(config, "agents", "defaults", "compaction") or {}
        reserve = compaction.get("reserveTokensFloor", _DEFAULT_COMPACTION_RESERVE)
        # Gateways from before rewind reset every session daily unless told otherwise.
        default_reset = {} if "sessions.rewind" in methods else {"reset": {"mode": "daily"}}
        session = config.get("session") or {}
        if "idleMinutes" in session:
            default_reset = {"reset": {"mode": "idle", "idleMinutes": session["idleMinutes"]}}
        plugins = config.get("plugins") or {}
        memory_off = plugins.get("enabled") is False or _dig(plugins, "slots", "memory") == "none"
        memory_off |= _dig(config, "memory", "search", "enabled") is False
        return cls(
            default_models={
                agent["id"]: model for agent in agents if (model := _dig(agent, "model", "primary"))
            },
            workspaces={agent["id"]: Path(agent["workspace"]) for agent in agents if agent.get("workspace")},
            prices=_prices(_dig(config, "models", "providers") or {}),
            compaction_reserve=max(reserve, compaction.get("reserveTokens", 0)),
            has_memory="memory.search" in methods and not memory_off,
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


def _prices(providers: dict[str, Any]) -> dict[str, Pricing]:
    prices = {}
    for provider, table in providers.items():
        for model in table.get("models") or []:
            cost = model.get("cost") or {}
            bands = sorted(cost.get("tieredPricing") or [], key=lambda band: band["range"][0])
            base = _rates(bands[0] if bands and bands[0]["range"][0] == 0 else cost)
            tiers = tuple(Tier(band["range"][0] - 1, _rates(band)) for band in bands if band["range"][0] > 0)
            if base.input or base.output:  # OpenClaw fills in zeros for a price that nobody gave
                prices[f"{provider}/{model['id']}"] = Pricing(base, tiers, source="the Gateway's config")
    return prices


def _rates(cost: dict[str, Any]) -> Rates:
    return Rates(
        cost.get("input", 0), cost.get("cacheRead", 0), cost.get("output", 0), cost.get("cacheWrite") or None
    )
