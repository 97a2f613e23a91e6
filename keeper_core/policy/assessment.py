"""All that is known of one session, and what the policy makes of it."""

from dataclasses import dataclass

from keeper_core.base.cautions import Notice
from keeper_core.base.progress import Progress
from keeper_core.config import Rules
from keeper_core.cost.pricing import Pricing
from keeper_core.gateway.activity import Activity
from keeper_core.gateway.sessions import Session
from keeper_core.policy.decision import Decision
from keeper_core.policy.limits import Limits
from keeper_core.policy.tokens import Count


@dataclass(frozen=True)
class Assessment:
    """`activity` is None until its transcript has been looked at."""

    session: Session
    activity: Activity | None
    rules: Rules
    count: Count
    pricing: Pricing | None
    limits: Limits
    decision: Decision
    model_override: str | None
    unfinished: bool
    warnings: tuple[Notice, ...]
    step: Progress | None = None  # at which some keeper is with it now
    gateway: str = ""  # its name, where the config lists several

    @property
    def key(self) -> str:
        return self.session.key

    @property
    def title(self) -> str:
        return self.rules.label or self.session.title

    @property
    def born_at(self) -> float | None:
        return self.activity.birth.at if self.activity and self.activity.birth else None

    @property
    def idle_since(self) -> float | None:
        """Only a turn that a person started moves it."""
        return (self.activity and self.activity.spoke_at) or self.born_at
