"""The sizes at which providers have refused a request, whatever window their models are said to have."""

from dataclasses import dataclass, field

from keeper_core.state.store import Store, load_readable, save_record

KEPT_DAYS = 30  # a plan or a provider may have changed by then
FILE = "overflows.json"


@dataclass(frozen=True)
class Overflow:
    tokens: int
    at: float


@dataclass(frozen=True)
class Overflows:
    by_model: dict[str, Overflow] = field(default_factory=dict)

    @classmethod
    def load(cls, store: Store) -> "Overflows":
        return next((found for _, found in load_readable([store.root / FILE], cls)), cls())

    def limit(self, model: str, now: float) -> int | None:
        known = self.by_model.get(model)
        return known.tokens if known and now - known.at < KEPT_DAYS * 86_400 else None

    def with_one(self, model: str, overflow: Overflow) -> "Overflows":
        """The smallest stands."""
        known = self.limit(model, overflow.at)
        return self if known and known <= overflow.tokens else Overflows({**self.by_model, model: overflow})

    def save(self, store: Store) -> None:
        save_record(store.root / FILE, self)
