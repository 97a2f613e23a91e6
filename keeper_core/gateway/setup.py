"""What a Gateway's own config means for the keeper: models, prices, resets, compaction and runtimes."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

from keeper_core.base.text import one_line
from keeper_core.gateway.capabilities import Capabilities
from keeper_core.gateway.owners import Owners
from keeper_core.gateway.scope import global_agent
from keeper_core.gateway.sessions import Session
from keeper_core.gateway.wire import Json, Wire, decode

_DEFAULT_COMPACTION_RESERVE = 20_000
PLUGIN = NOTE_PROVIDER = "keeper-tui"  # the companion's name, also as a compaction provider
_DEFAULT_TAIL = 20_000
LEAST_FALLBACK_WINDOW = 100_000  # staying within a smaller one would take too much from every day's context
_LEAST_PROMPT = 8_000
_SERVER_COMPACTION = {"openai": "responses", "anthropic": "anthropic"}  # how its parameters begin
_MINUTES_A_YEAR = 525_600
_SIGN_INS = ("oauth", "token")
_OPENAI = "https://api.openai.com"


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
    default_id: str = "main"
    main_key: str = "main"


class Configuration(Wire, frozen=True):
    config: Json | None = None
    resolved: Json | None = None  # as the user wrote it, without OpenClaw's defaults


class _Listed(Wire, frozen=True):
    id: str
    provider: str = ""
    context_window: int | None = None
    context_tokens: int | None = None


class Models(Wire, frozen=True):
    models: tuple[_Listed, ...] = ()

    @property
    def windows(self) -> dict[str, int]:
        sizes = {
            f"{model.provider}/{model.id}": model.context_tokens or model.context_window
            for model in self.models
        }
        return {name: size for name, size in sizes.items() if size}


class Compaction(NamedTuple):
    """The size at which a session is compacted, and by what."""

    tokens: int
    name: str


@dataclass(frozen=True)
class ResetRule:
    """OpenClaw's own reset of a session: daily at an hour, after some idle minutes, both, or never."""

    at_hour: int | None = None
    idle_minutes: int = 0

    @property
    def words(self) -> str:
        """The rule in words, such as `daily at 04:00`. Empty for one that as good as never applies."""
        if self.at_hour is not None:
            return f"daily at {self.at_hour:02}:00"
        return f"after {self.idle_minutes:,} idle minutes" if 0 < self.idle_minutes < _MINUTES_A_YEAR else ""

    def was_due(self, spoke_at: float, reset_at: float) -> bool:
        """Whether it called for a reset at `reset_at`, when a person had last spoken at `spoke_at`."""
        if self.idle_minutes and reset_at - spoke_at >= self.idle_minutes * 60:
            return True
        if self.at_hour is None:
            return False
        moment = datetime.fromtimestamp(reset_at).astimezone()
        today = moment.replace(hour=self.at_hour, minute=0, second=0, microsecond=0)
        return spoke_at < (today if today <= moment else today - timedelta(days=1)).timestamp()


@dataclass(frozen=True)
class Setup:
    default_models: Mapping[str, str] = field(default_factory=dict)
    workspaces: Mapping[str, Path] = field(default_factory=dict)
    prices: Mapping[str, ModelCost] = field(default_factory=dict)
    compaction_reserve: int = _DEFAULT_COMPACTION_RESERVE
    caps_reserve: bool = True  # at a quarter of the window
    list_bars_models: bool = False  # those that are not in agents.defaults.models
    prices_hour_cache: bool = True
    fallbacks: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # by agent
    windows: Mapping[str, int] = field(default_factory=dict)  # by model, where some agent has a fallback
    written: Json = field(default_factory=dict, repr=False)
    owners: Owners = field(default_factory=Owners)
    has_memory: bool = False
    mcp_servers: tuple[str, ...] = ()
    default_agent: str = "main"
    main_key: str = "main"  # how the key of each agent's main session ends
    _resets: Mapping[str, Any] = field(default_factory=dict)
    _config: Json = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, config: Json, listed: Agents, can: Capabilities) -> "Setup":
        agents = listed.agents
        compaction = dig(config, "agents", "defaults", "compaction") or {}
        reserve = compaction.get("reserveTokensFloor", _DEFAULT_COMPACTION_RESERVE)
        default_reset = {"reset": {"mode": "daily"}} if can.resets_daily else {}
        session = config.get("session") or {}
        if "idleMinutes" in session:
            default_reset = {"reset": {"mode": "idle", "idleMinutes": session["idleMinutes"]}}
        plugins = config.get("plugins") or {}
        memory_off = plugins.get("enabled") is False or dig(plugins, "slots", "memory") == "none"
        memory_off |= dig(config, "memory", "search", "enabled") is False
        return cls(
            default_models={agent.id: model for agent in agents if (model := dig(agent.model, "primary"))},
            workspaces={agent.id: Path(agent.workspace) for agent in agents if agent.workspace},
            prices={
                f"{provider}/{model.id}": model.cost
                for provider, table in (dig(config, "models", "providers") or {}).items()
                for model in decode(list[_Model], dig(table, "models") or [], "config.get")
                if model.cost
            },
            compaction_reserve=max(reserve, compaction.get("reserveTokens", 0)),
            caps_reserve=can.caps_compaction_reserve,
            list_bars_models=not can.has_model_policy,
            prices_hour_cache=can.prices_hour_cache,
            fallbacks={agent.id: tuple(dig(agent.model, "fallbacks") or ()) for agent in agents},
            owners=Owners.of(config),
            has_memory=can.memory_search and not memory_off,
            mcp_servers=tuple(dig(config, "mcp", "servers") or ()),
            default_agent=listed.default_id,
            main_key=listed.main_key,
            _resets=default_reset | session,
            _config=config,
        )

    def model_override(self, session: Session) -> str | None:
        """The session's model where it is not its agent's default. On 2026.7 that may be a fallback."""
        default = self.default_models.get(session.agent, session.model)
        return session.model if session.model_source == "user" or session.model != default else None

    @property
    def context_plugin(self) -> str:
        """The plugin that puts each request's context together, in place of OpenClaw."""
        engine = dig(self._config, "plugins", "slots", "contextEngine") or "legacy"
        is_off = engine in ("legacy", "none") or dig(self._config, "plugins", "enabled") is False
        return "" if is_off else one_line(str(engine))

    @property
    def has_companion(self) -> bool:
        """Whether its config turns the companion on."""
        return self.setting("plugins", "entries", PLUGIN, "enabled") is True

    @property
    def has_codex(self) -> bool:
        """Whether its config turns the Codex plugin on."""
        return self.setting("plugins", "entries", "codex", "enabled") is True

    @property
    def compacts_with_note(self) -> bool:
        """Whether it asks the companion for a compaction's text."""
        provider = self.setting("agents", "defaults", "compaction", "provider")
        return provider == NOTE_PROVIDER and not self.context_plugin

    @property
    def other_compactor(self) -> str:
        """A plugin other than the companion that takes part in compactions."""
        provider = one_line(str(self.setting("agents", "defaults", "compaction", "provider") or ""))
        return self.context_plugin or ("" if provider == NOTE_PROVIDER else provider)

    @property
    def tail_tokens(self) -> int:
        """At most about this much of the newest turns outlasts a compaction."""
        return int(self.setting("agents", "defaults", "compaction", "keepRecentTokens") or _DEFAULT_TAIL)

    def is_acp(self, session: Session) -> bool:
        """An outside agent keeps its context, which no cutover is known to clear."""
        is_named = session.name.startswith("acp:") or session.runtime.startswith("acp")
        return is_named or dig(self._agent(session.agent), "runtime", "type") == "acp"

    def heartbeat_setting(self, agent: str, name: str) -> Any:
        return self._for_agent(agent, "heartbeat", name)

    def isolates_heartbeats(self, agent: str) -> bool:
        return bool(self.heartbeat_setting(agent, "isolatedSession"))

    @property
    def beats_by_default(self) -> bool:
        """Whether no agent has a heartbeat table, so that the default agent alone gets heartbeats."""
        tables = [self.setting("agents", "defaults"), *map(self._agent, self.workspaces)]
        return all(dig(table, "heartbeat") is None for table in tables)

    @property
    def keeps_idle_servers(self) -> bool:
        """Whether each session's MCP servers run for as long as the Gateway does."""
        return not self.setting("mcp", "sessionIdleTtlMs")

    @property
    def named_models(self) -> list[str]:
        """The models that its config prices or lists for its agents."""
        return sorted({*self.prices, *(dig(self._config, "agents", "defaults", "models") or ())})

    @property
    def subscriptions(self) -> set[str]:
        """The providers that it signs in to with no API key, and the models that a CLI runs."""
        profiles = (self.setting("auth", "profiles") or {}).values()
        with_key = {dig(profile, "provider") for profile in profiles if dig(profile, "mode") not in _SIGN_INS}
        models = (self.setting("agents", "defaults", "models") or {}).items()
        in_cli = {name for name, table in models if str(dig(table, "agentRuntime", "id")).endswith("-cli")}
        return {
            str(provider) for profile in profiles if (provider := dig(profile, "provider")) not in with_key
        } | in_cli

    def can_set_params(self, model: str) -> bool:
        """Whether this model can get parameters of its own. On 2026.7, adding it to the list would bar the others."""
        return not self.list_bars_models or model in (self.setting("agents", "defaults", "models") or ())

    def params(self, agent: str, model: str) -> Json:
        """The parameters of an agent's calls to a model. A later table wins."""
        defaults, own = self.setting("agents", "defaults"), self._agent(agent)
        tables = (defaults, dig(defaults, "models", model), dig(own, "models", model), own)
        return {name: value for table in tables for name, value in (dig(table, "params") or {}).items()}

    def is_heartbeat_interval_chosen(self, agent: str) -> bool:
        """Whether the user wrote one. OpenClaw fills one in for Anthropic's users."""
        return bool(replace(self, _config=self.written).heartbeat_setting(agent, "every"))

    def setting(self, *path: str) -> Any:
        """One value of its config, with OpenClaw's own defaults filled in. Secrets come redacted."""
        return dig(self._config, *path)

    def searches_no_memory(self, agent: str) -> bool:
        return dig(self._agent(agent), "memory", "search", "enabled") is False

    def is_sandboxed(self, session: Session) -> bool:
        mode = self._for_agent(session.agent, "sandbox", "mode")
        return bool(mode == "all" or (mode == "non-main" and not self.is_main(session)))

    def is_main(self, session: Session) -> bool:
        return bool(global_agent(session.key)) or session.name == self.main_key

    def history_limit(self, session: Session) -> int | None:
        """How many of its latest turns the model is shown, where its channel limits that."""
        channel, *place = session.name.split(":thread:")[0].split(":")
        shared = dig(self._config, "channels", channel)
        account = place[0] if place[1:2] == ["direct"] else session.route and session.route.account_id
        for table in filter(None, (dig(shared, "accounts", account or "default"), shared)):
            limits = [dig(table, "historyLimit")]
            if not session.is_group:
                limits = [dig(table, "dms", *place[-1:], "historyLimit"), dig(table, "dmHistoryLimit")]
            for limit in limits:
                if isinstance(limit, int):
                    return limit or None
        return None

    def provider_compacts_at(self, session: Session, window: int | None) -> int | None:
        """Where the provider's own server compacts the context, unseen by the transcript."""
        if not window or session.has_own_thread or session.provider not in _SERVER_COMPACTION:
            return None
        prefix = _SERVER_COMPACTION[session.provider]
        params = self.params(session.agent, session.model)
        address = dig(self._config, "models", "providers", session.provider, "baseUrl") or _OPENAI
        by_default = session.provider == "openai" and str(address).startswith(_OPENAI)
        if not params.get(f"{prefix}ServerCompaction", by_default):
            return None
        chosen = params.get(f"{prefix}CompactThreshold")
        return chosen if isinstance(chosen, int) and chosen > 0 else window * 7 // 10

    def compacts_at(self, session: Session, window: int | None) -> int:
        """The size at which OpenClaw or the provider first compacts it on its own model. 0 where that is unknown."""
        own = self._own_compaction(window or 0)
        return min(own, self.provider_compacts_at(session, window) or own)

    def first_compaction(self, session: Session, window: int | None) -> Compaction | None:
        """The first compaction that it may meet, also on a fallback model that is not tiny."""
        found = [
            Compaction(self.provider_compacts_at(session, window) or 0, "the provider's own compaction"),
            Compaction(self._own_compaction(window or 0), "OpenClaw's own compaction"),
        ]
        for model, size in self.smaller_fallbacks(session, window).items():
            if size >= LEAST_FALLBACK_WINDOW:
                found.append(Compaction(self._own_compaction(size), f"a compaction on its fallback {model}"))
        return min((compaction for compaction in found if compaction.tokens), default=None)

    def smaller_fallbacks(self, session: Session, window: int | None) -> dict[str, int]:
        """The windows of the smaller models that OpenClaw may fall back to. It never does from the user's choice."""
        if session.model_source == "user" or not window:
            return {}
        windows = {model: self.windows.get(model, window) for model in self.fallbacks.get(session.agent, ())}
        return {one_line(model): size for model, size in windows.items() if size < window}

    def _own_compaction(self, window: int) -> int:
        reserve = min(self.compaction_reserve, window // 4) if self.caps_reserve else self.compaction_reserve
        return max(window - reserve, min(_LEAST_PROMPT, window // 2))

    def _agent(self, agent: str) -> Any:
        """Find an agent's own table. 2026.7 has a list of agents, and later releases a table."""
        listed = (entry for entry in dig(self._config, "agents", "list") or () if dig(entry, "id") == agent)
        return dig(self._config, "agents", "entries", agent) or next(listed, None)

    def _for_agent(self, agent: str, *names: str) -> Any:
        return dig(self._agent(agent), *names) or dig(self._config, "agents", "defaults", *names)

    def reset_rule(self, session: Session) -> ResetRule:
        """When OpenClaw resets this session by itself, which drops the note."""
        kind = "group" if ":group:" in session.key or ":channel:" in session.key else "direct"
        kind = "thread" if ":thread:" in session.key or ":topic:" in session.key else kind
        by_channel = dig(self._resets, "resetByChannel", session.route.channel) if session.route else None
        rule = by_channel or {
            **self._resets.get("reset", {}),
            **(dig(self._resets, "resetByType", kind) or {}),
        }
        if (mode := rule.get("mode", "daily" if rule else "none")) == "none":
            return ResetRule()
        return ResetRule(rule.get("atHour", 4) if mode == "daily" else None, rule.get("idleMinutes") or 0)


def dig(table: Any, *names: str) -> Any:
    """Follow names into nested tables. None where one is missing."""
    for name in names:
        table = table.get(name) if isinstance(table, Mapping) else None
    return table
