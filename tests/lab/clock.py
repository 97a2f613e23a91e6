"""Timeouts that run out without being waited for."""

import asyncio

# Longer than any honest reply takes, and shorter than the 20 s after which a WebSocket gives up on a ping.
TIMEOUT_SECONDS = 15


async def run_out_the_timeout():
    """Moves the clock of this test's event loop on, which is the one that times the keeper's requests."""
    loop = asyncio.get_running_loop()
    time = loop.time
    loop.time = lambda: time() + TIMEOUT_SECONDS
