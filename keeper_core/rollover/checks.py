"""The conditions under which a session may be cut over."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar

from keeper_core.base.errors import BusyError
from keeper_core.base.text import plural
from keeper_core.gateway.client import Gateway
from keeper_core.gateway.sessions import Status
from keeper_core.gateway.wire import Task
from keeper_core.policy.reasons import describe_age, describe_task

T = TypeVar("T")

_FRESH_SECONDS = 1
_TASKS_NAMED = 3
_SETTLE_PAUSES = (0.05, 0.1, 0.2, 0.4, 0.8, 1.5)


@dataclass(frozen=True)
class Check:
    """One of the conditions for a cutover. `finding` says what was found instead, or is empty."""

    name: str
    finding: str = ""

    @property
    def passed(self) -> bool:
        return not self.finding


def idle_checks(status: Status) -> tuple[Check, ...]:
    session, queued = status.session, len(status.queued)
    subagents = [task for task in status.tasks if task.kind == "subagent"]
    tasks = [task for task in status.tasks if task.kind != "subagent" and not task.is_process]

    def running(noun: str, found: list[Task]) -> str:
        named = ", ".join(describe_task(task, status.at) for task in found[:_TASKS_NAMED])
        return named and f"{plural(len(found), noun)} running ({named})"

    turn = f"a turn is running{describe_age(session.started_at, status.at)}"
    unlisted = "1 subagent running" if session.subagent_running else ""
    return (
        Check("the session exists"),
        Check("no turn is running", turn if session.running else ""),
        Check("no input is queued", f"{plural(queued, 'message')} queued" if queued else ""),
        Check("no subagent is running", running("subagent", subagents) or unlisted),
        Check("no task is running", running("task", tasks)),
    )


def require(checks: tuple[Check, ...]) -> None:
    if findings := [check.finding for check in checks if not check.passed]:
        raise BusyError(", ".join(findings))


async def settle(gateway: Gateway, key: str) -> None:
    """A turn, and the task that 2026.9 lists for it, count as running for a moment after its reported end."""
    for pause in _SETTLE_PAUSES:
        if all(check.passed for check in idle_checks(await gateway.status(key))):
            return
        await asyncio.sleep(pause)


async def freshly(look: Callable[[], Awaitable[T]]) -> T:
    """Looks again if time went by meanwhile, as when the machine slept. A slow Gateway gets three tries."""
    for _ in range(3):
        began = time.time()  # the monotonic clock stands still in sleep
        found = await look()
        if time.time() - began < _FRESH_SECONDS:
            break
    return found
