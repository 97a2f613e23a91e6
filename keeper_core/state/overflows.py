"""The sizes at which providers have refused a request, whatever window their models are said to have."""

import math
from dataclasses import dataclass, field, replace

from keeper_core.gateway.sessions import Session
from keeper_core.state.store import Store, load_readable, save_record

KEPT_DAYS = 30  # a plan or a provider may have changed by then
FILE = "overflows.json"


@dataclass(frozen=True)
class Overflow:
    """A request that a provider refused. Its size is an estimate, as nobody reports that of a refused one."""

    tokens: int
    at: float
    is_lifted: bool = False  # a larger request has worked since


@dataclass
class Overflows:
    by_model: dict[str, Overflow] = field(default_factory=dict)

    @classmethod
    def load(cls, store: Store) -> "Overflows":
        return next((found for _, found in load_readable([store.root / FILE], cls)), cls())

    def limit(self, model: str, now: float) -> int | None:
        known = self.by_model.get(model)
        return known.tokens if known and not known.is_lifted and now - known.at < KEPT_DAYS * 86_400 else None

    def add(self, model: str, overflow: Overflow) -> None:
        """Take note of a refusal. The smallest stands, and one that was lifted does not come back."""
        known = self.by_model.get(model)
        if known and known.at == overflow.at:
            self.by_model[model] = known if known.is_lifted else overflow
        elif not known or (overflow.at > known.at if known.is_lifted else self._is_lower(model, overflow)):
            self.by_model[model] = overflow

    def _is_lower(self, model: str, overflow: Overflow) -> bool:
        return overflow.tokens < (self.limit(model, overflow.at) or math.inf)

    def lift_by(self, session: Session) -> None:
        """Lift its model's limit if the session has since had an answer at a larger size."""
        known = self.by_model.get(session.model)
        worked = session.tokens_fresh and not (session.running or session.failed_ending)
        if known and worked and (session.tokens or 0) >= known.tokens and session.updated_at > known.at:
            self.by_model[session.model] = replace(known, is_lifted=True)

    def save(self, store: Store) -> None:
        """Merge with what other keepers have learnt, and write if there is news."""
        if self.by_model:
            saved = Overflows.load(store)
            for model, overflow in saved.by_model.items():
                self.add(model, overflow)
            if self != saved:
                save_record(store.root / FILE, self)
