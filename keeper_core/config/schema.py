"""The tables and keys of config.toml and overrides.toml. config.example.toml explains each."""

from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from keeper_core.base.errors import ConfigError

Tokens = Annotated[int, Meta(ge=1, le=100_000_000)]
Price = Annotated[float, Meta(ge=0, le=1e9)]
Timeout = Annotated[float, Meta(gt=0, le=3600)]
CutoverChoice = Literal["auto", "rewind", "reset"]
MemoryProvider = Literal["auto", "nmem", "openclaw", "none"]


class Table(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    pass


class GatewayTable(Table, frozen=True):
    url: str | None = None
    name: str | None = None
    token_env: str | None = None
    token_file: str | None = None
    password_env: str | None = None
    ca_file: str | None = None
    tls_fingerprint: str | None = None
    allow_plaintext: bool = False
    same_machine: bool | None = None
    timeout_seconds: Timeout = 60


class ThresholdsTable(Table, frozen=True):
    checkpoint_tokens: Tokens | None = None
    rollover_tokens: Tokens | None = None
    emergency_tokens: Tokens | None = None
    max_age_days: Annotated[float, Meta(gt=0, le=36_500)] | None = None
    min_idle_seconds: Annotated[float, Meta(ge=0, le=31_536_000)] | None = None
    economy: bool | None = None


class RolloverTable(Table, frozen=True):
    cutover: CutoverChoice | None = None
    announce: bool | None = None
    drop_model_override: bool | None = None
    accept_incomplete_archive: bool | None = None
    flush_prompt: str | None = None
    brief: bool | None = None


class SessionTable(ThresholdsTable, frozen=True):
    managed: bool | None = None
    label: str | None = None
    project: str | None = None
    query: str | None = None
    pinned: str | None = None
    # Structs cannot inherit from two tables, so these repeat [rollover].
    cutover: CutoverChoice | None = None
    announce: bool | None = None
    drop_model_override: bool | None = None
    accept_incomplete_archive: bool | None = None
    flush_prompt: str | None = None
    brief: bool | None = None


class ListedGateway(GatewayTable, frozen=True):
    profile: str | None = None
    memory: MemoryProvider | None = None
    sessions: dict[str, SessionTable] = field(default_factory=dict)


class NoteTable(Table, frozen=True):
    budget_chars: Annotated[int, Meta(ge=4_000, le=200_000)] | None = None
    recent_messages: Annotated[int, Meta(ge=0, le=200)] | None = None
    workflow_dir: str | None = None


class MemoryTable(Table, frozen=True):
    provider: MemoryProvider = "auto"
    nmem_path: str = "nmem"
    results: Annotated[int, Meta(ge=1, le=50)] = 5
    timeout_seconds: Timeout = 20


class WebhookTable(Table, frozen=True):
    url: str | None = None
    url_env: str | None = None


class Budget(Table, frozen=True):
    daily: Annotated[float, Meta(gt=0, le=1e13)] | None = None
    monthly: Annotated[float, Meta(gt=0, le=1e13)] | None = None


class BudgetTable(Budget, frozen=True):
    unit: str = "USD"
    chat: str | None = None
    turn: Annotated[float, Meta(gt=0, le=1e13)] | None = None
    stop: bool = False
    agents: dict[str, Budget] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.stop and not self.turn:
            raise ConfigError("budget.stop needs a limit.", "Add one under [budget], such as turn = 5.")

    @property
    def has_limit(self) -> bool:
        return bool(self.turn or self.daily or self.monthly or self.agents)


class TierTable(Table, frozen=True):
    above: Tokens
    input: Price
    output: Price
    cached_input: Price | None = None
    cache_write: Price | None = None


class PriceTable(Table, frozen=True):
    input: Price
    output: Price
    cached_input: Price | None = None
    cache_write: Price | None = None
    unit: str = "USD"
    tiers: tuple[TierTable, ...] = ()


class ConfigFile(Table, frozen=True):
    state_dir: str | None = None
    gateway: GatewayTable = GatewayTable()
    gateways: dict[str, ListedGateway] = field(default_factory=dict)
    thresholds: ThresholdsTable = ThresholdsTable()
    rollover: RolloverTable = RolloverTable()
    note: NoteTable = NoteTable()
    memory: MemoryTable = MemoryTable()
    webhook: WebhookTable = WebhookTable()
    budget: BudgetTable = BudgetTable()
    prices: dict[str, PriceTable] = field(default_factory=dict)
    sessions: dict[str, SessionTable] = field(default_factory=dict)


class SessionOverride(SessionTable, frozen=True):
    snoozed_until: float | None = None
    held: bool | None = None
    pins: tuple[str, ...] | None = None


class BudgetOverride(Table, frozen=True):
    """Limits that were set in a chat. 0 turns the config's off."""

    unit: str = "USD"
    daily: Annotated[float, Meta(ge=0, le=1e13)] | None = None
    monthly: Annotated[float, Meta(ge=0, le=1e13)] | None = None


class OverridesFile(Table, frozen=True):
    theme: str | None = None
    sessions: dict[str, SessionOverride] = field(default_factory=dict)
    # These two are by config file and Gateway.
    gateways: dict[str, dict[str, SessionOverride]] = field(default_factory=dict)
    budgets: dict[str, BudgetOverride] = field(default_factory=dict)
