"""All that the policy is told of one session."""

from dataclasses import dataclass

from keeper_core.base.errors import KeeperError
from keeper_core.base.progress import Progress
from keeper_core.config import Rules
from keeper_core.gateway.activity import Activity
from keeper_core.gateway.sessions import Session
from keeper_core.gateway.setup import Setup
from keeper_core.policy.economy import Tuning
from keeper_core.prices.rates import Pricing
from keeper_core.state.manifest import Manifest

NOTE_STALE_AFTER = 86_400  # seconds after which a conversation has moved on without its note


@dataclass(frozen=True)
class Reading:
    """What only a session's transcript tells. It stands until the session has news."""

    activity: Activity
    tuning: Tuning = Tuning()  # noqa: RUF009 - frozen
    ended: Manifest | None = None  # the generation whose rollover began this one
    was_rewound: bool = False  # by that rollover, which can then be undone


@dataclass(frozen=True)
class Facts:
    """One session at one moment. `reading` is None until its transcript has been read."""

    session: Session
    rules: Rules
    reading: Reading | None = None
    pricing: Pricing | None = None
    setup: Setup = Setup()  # noqa: RUF009 - frozen
    overflow_tokens: int | None = None  # about where its model has refused a model call
    last_archive: Manifest | None = None
    is_note_offered: bool = False  # after OpenClaw's own reset
    unfinished: bool = False
    step: Progress | None = None  # at which some keeper is with it now
    error: KeeperError | None = None  # why it cannot be read
    name: str = ""  # of the session
    gateway: str = ""  # its name, where the config lists several
    has_list_price: bool = False  # its `pricing` may not be what the user pays

    @property
    def activity(self) -> Activity | None:
        return self.reading.activity if self.reading else None
