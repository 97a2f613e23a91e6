"""The scheduled jobs that belong to a session."""

from msgspec import field

from keeper_core.base.text import duration
from keeper_core.config import normal_key
from keeper_core.gateway.client import Gateway
from keeper_core.gateway.scope import GLOBAL, global_key
from keeper_core.gateway.sessions import Session
from keeper_core.gateway.wire import Json, Wire


class Job(Wire, frozen=True):
    id: str
    name: str = ""
    timing: Json = field(name="schedule", default_factory=dict)
    payload: Json = field(default_factory=dict)
    session_target: str = ""
    session_key: str | None = None
    agent_id: str | None = None
    effective_agent_id: str | None = None

    @property
    def prompt(self) -> str:
        return str(self.payload.get("message") or self.payload.get("text") or "")

    @property
    def schedule(self) -> str:
        match self.timing:
            case {"kind": "every", "everyMs": int(milliseconds)}:
                return f"every {duration(milliseconds / 1000)}"
            case {"kind": "at", "at": moment}:
                return f"once at {moment}"
            case {"kind": "cron", "expr": expression}:
                return f"cron {expression} {self.timing.get('tz', '')}".strip()
        return str(self.timing.get("kind", "unscheduled"))

    def belongs_to(self, session: Session) -> bool:
        target = normal_key(self.session_target.removeprefix("session:"))
        keys = {normal_key(self.session_key or ""), target} - {"isolated", "current"}
        if self.session_target.lower() == "main" and self.session_key:
            keys.discard("main")
        agent = self.effective_agent_id or self.agent_id or "main"
        is_named = any(session.key in (key, f"agent:{agent}:{key}") for key in keys - {GLOBAL})
        is_named |= session.key == global_key(agent) and not keys.isdisjoint((GLOBAL, "main"))
        return is_named and self.payload.get("kind") != "heartbeat"


class _Jobs(Wire, frozen=True):
    jobs: list[Job]
    has_more: bool = False
    next_offset: int | None = None


async def scheduled_jobs(gateway: Gateway, session: Session) -> list[Job]:
    """The enabled ones, by name. 2026.7 cannot filter by session, so they are picked here."""
    jobs: list[Job] = []
    offset = 0
    while gateway.can.scheduled_jobs:
        page = await gateway.read(_Jobs, "cron.list", **({"offset": offset} if offset else {}))
        jobs += [job for job in page.jobs if job.belongs_to(session)]
        end = page.next_offset or 0
        if not page.has_more or end <= offset:
            break
        offset = end
    return sorted(jobs, key=lambda job: (job.name, job.id))
