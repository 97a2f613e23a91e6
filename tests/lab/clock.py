"""Request timeouts that run out when a test says so, however fast or slow the machine is."""

import asyncio
from contextlib import asynccontextmanager

from keeper_core.base.tasks import timeout


def timeouts_on_demand(monkeypatch):
    """Return a relay hook that times out the requests which are waiting for a reply."""
    waiting, timed_out = set(), set()

    @asynccontextmanager
    async def on_demand(seconds):
        waiting.add(task := asyncio.current_task())
        try:
            async with timeout(seconds):
                yield
        except asyncio.CancelledError:
            if task not in timed_out:
                raise
            timed_out.remove(task)
            raise asyncio.TimeoutError from None
        finally:
            waiting.discard(task)

    async def run_out():
        timed_out.update(waiting)
        for task in waiting:
            task.cancel()

    monkeypatch.setattr("keeper_core.gateway.connection.timeout", on_demand)
    return run_out
