"""What the policy makes of one session's facts."""

from dataclasses import dataclass, field

from keeper_core.base.cautions import Notice
from keeper_core.base.progress import Progress
from keeper_core.config import Rules
from keeper_core.gateway.activity import Activity
from keeper_core.gateway.sessions import Session
from keeper_core.policy.decision import Decision, decide
from keeper_core.policy.economy import Tuning
from keeper_core.policy.facts import Facts
from keeper_core.policy.limits import Limits, limits_for
from keeper_core.policy.tokens import Count, count_tokens
from keeper_core.policy.warnings import (
    about_health,
    about_setup,
    about_threshold,
    kept_context,
    missing_note,
)
from keeper_core.prices.rates import Pricing


@dataclass(frozen=True)
class Assessment:
    """A session as the policy sees it. `activity` is None until its transcript has been read."""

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
    step: Progress | None  # at which some keeper is with it now
    gateway: str  # its name, where the config lists several
    facts: Facts = field(compare=False, repr=False)

    @property
    def key(self) -> str:
        return self.session.key

    @property
    def title(self) -> str:
        """The session's one name."""
        return self.facts.name

    @property
    def born_at(self) -> float | None:
        return self.activity.birth.at if self.activity and self.activity.birth else None

    @property
    def idle_since(self) -> float | None:
        """When the last turn ended that a person started."""
        return (self.activity and self.activity.spoke_at) or self.born_at

    @property
    def can_be_undone(self) -> bool:
        """Whether the rollover that began this generation can."""
        return self.session.can_undo(by_rewind=bool(self.facts.reading and self.facts.reading.was_rewound))

    @property
    def compacts_from(self) -> int:
        """The size from which economy compacts it. 0 where it does not."""
        reading = self.facts.reading
        return reading.tuning.compacts_from if reading and self.rules.economy else 0

    @property
    def is_about_to_roll_over(self) -> bool:
        """Whether a running keeper rolls it over now, or as soon as it is idle."""
        decision = self.decision
        return decision.action in ("rollover", "deferred") and decision.level in ("rollover", "emergency")


def assess(facts: Facts, now: float) -> Assessment:
    """Decide what a session should get, from its facts and the time alone."""
    session, activity, rules, setup = facts.session, facts.activity, facts.rules, facts.setup
    count = count_tokens(session, activity)
    # A confirmed count beyond the window shows that the row's window is wrong.
    window = None if count.trust == "confirmed" and count.tokens != session.window else session.window
    start = activity.birth.tokens if activity and activity.birth else None
    # A session that works above a learnt limit is not bound by it.
    overflow = facts.overflow_tokens if (count.tokens or 0) < (facts.overflow_tokens or 0) else None
    limits = limits_for(
        rules,
        facts.pricing,
        window,
        start,
        facts.reading.tuning if facts.reading else Tuning(),
        compaction=setup.first_compaction(session, window),
        overflowed_at=overflow,
    )
    kept = kept_context(facts.reading.ended, start, limits, setup) if facts.reading else None
    decision = decide(facts, count, limits, now, kept_context=bool(kept))
    warnings: tuple[Notice, ...] = ()
    if rules.managed:
        warnings = (
            *about_health(facts, decision.state),
            *filter(None, [kept, missing_note(facts, now)]),
            *about_setup(session, setup),
            *about_threshold(session, setup, limits.rollover, window, None if kept else start, overflow),
        )
    return Assessment(
        session=session,
        activity=activity,
        rules=rules,
        count=count,
        pricing=facts.pricing,
        limits=limits,
        decision=decision,
        model_override=setup.model_override(session),
        unfinished=facts.unfinished,
        warnings=warnings,
        step=facts.step,
        gateway=facts.gateway,
        facts=facts,
    )
