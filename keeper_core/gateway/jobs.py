"""The scheduled jobs that belong to a session."""

from dataclasses import dataclass
from typing import Any

from keeper_core.base.text import duration
from keeper_core.gateway.client import Gateway
from keeper_core.gateway.sessions import Session


@dataclass(frozen=True)
class Job:
    id: str
    name: str
    schedule: str
    prompt: str

    @classmethod
    def from_wire(cls, job: dict[str, Any]) -> "Job":
        payload = job.get("payload") or {}
        prompt = payload.get("message") or payload.get("text") or ""
        return cls(job["id"], job.get("name", ""), _spelled(job.get("schedule") or {}), prompt)


async def scheduled_jobs(gateway: Gateway, session: Session) -> list[Job]:
    """The enabled ones, by name. 2026.7 cannot filter by session, so they are picked here."""
    if "cron.list" not in gateway.hello.methods:
        return []
    jobs: list[Job] = []
    offset = 0
    while True:
        page = await gateway.connection.read("cron.list", {"offset": offset} if offset else {})
        jobs += [Job.from_wire(job) for job in page["jobs"] if _belongs(job, session)]
        if not page.get("hasMore") or page["nextOffset"] <= offset:
            return sorted(jobs, key=lambda job: (job.name, job.id))
        offset = page["nextOffset"]


def _belongs(job: dict[str, Any], session: Session) -> bool:
    if (job.get("payload") or {}).get("kind") == "heartbeat":
        return False
    target = str(job.get("sessionTarget", "")).lower()
    keys = {str(job.get("sessionKey") or "").lower(), target.removeprefix("session:")}
    if target == "main" and job.get("sessionKey"):
        keys.discard("main")
    agent = job.get("effectiveAgentId") or job.get("agentId") or "main"
    return any(session.key in (key, f"agent:{agent}:{key}") for key in keys - {"isolated", "current"})


def _spelled(schedule: dict[str, Any]) -> str:
    match schedule:
        case {"kind": "every", "everyMs": milliseconds}:
            return f"every {duration(milliseconds / 1000)}"
        case {"kind": "at", "at": moment}:
            return f"once at {moment}"
        case {"kind": "cron", "expr": expression}:
            return f"cron {expression} {schedule.get('tz', '')}".strip()
    return str(schedule.get("kind", "unscheduled"))
