"""Request timeouts that run out when a test says so, however fast or slow the machine is."""

import asyncio
import sys
from contextlib import suppress

from keeper_core.base.tasks import timeout


def timeouts_on_demand(monkeypatch):
    """Return a relay hook that times out the requests which are waiting for a reply."""
    deadlines = []

    def remembered(seconds):
        deadlines.append(deadline := timeout(seconds))
        return deadline

    async def run_out():
        for deadline in deadlines:
            with suppress(RuntimeError):  # that request has had its reply
                move = deadline.reschedule if sys.version_info >= (3, 11) else deadline.update
                move(asyncio.get_running_loop().time())

    monkeypatch.setattr("keeper_core.gateway.connection.timeout", remembered)
    return run_out
