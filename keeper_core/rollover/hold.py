"""Holding a session's incoming messages from the last check until the note is in. It takes the companion."""

import asyncio
from collections.abc import AsyncIterator, Awaitable
from contextlib import asynccontextmanager, suppress

from keeper_core.base.errors import GatewayError
from keeper_core.gateway.client import Gateway
from keeper_core.gateway.companion import ask_companion, hold_messages

_RENEW_SECONDS = 5  # the companion ends a hold that has not been renewed for 30 s
_STALL_SECONDS = 2


async def is_holdable(gateway: Gateway, key: str) -> bool:
    return bool(await ask_companion(gateway)) and (await gateway.session(key)).can_be_held


class Hold:
    """Holds one session's messages. Where the companion is missing or cannot, `is_on` stays False."""

    def __init__(self, gateway: Gateway, key: str) -> None:
        self.gateway, self.key = gateway, key
        self.cut_off: list[str] = []  # the texts of held messages that a reset aborted
        self._marker, self._was_taken = "", False
        self._asking = asyncio.Lock()  # or a renewal could overtake the release

    @property
    def is_on(self) -> bool:
        return bool(self._marker)

    @asynccontextmanager
    async def taken(self, marker: str) -> AsyncIterator[None]:
        """Hold messages until the block ends, or until `release`. Only the first such block counts."""
        is_first, self._was_taken = not self._was_taken, True
        can_hold = is_first and await is_holdable(self.gateway, self.key)
        if not can_hold or await hold_messages(self.gateway, self.key, marker) is None:
            yield
            return
        self._marker, renewing = marker, asyncio.create_task(self._keep_renewing())
        try:
            yield
        finally:
            renewing.cancel()
            await self.release()

    async def waiting(self) -> tuple[str, ...]:
        """Renew the hold, and return the texts that it holds."""
        async with self._asking:
            return (self.is_on and await hold_messages(self.gateway, self.key, self._marker)) or ()

    async def release(self) -> None:
        async with self._asking:
            was_on, self._marker = self.is_on, ""
            with suppress(GatewayError):  # it then ends by itself
                if was_on:
                    await hold_messages(self.gateway, self.key, "")

    async def through_reset(self, cutover: Awaitable[None]) -> None:
        """Wait for a reset. It aborts a message that got in just before it, and stalls while that is held."""
        task = asyncio.ensure_future(cutover)
        try:
            while self.is_on and not (await asyncio.wait([task], timeout=_STALL_SECONDS))[0]:
                async with self._asking:
                    texts = await hold_messages(self.gateway, self.key, self._marker)
                    if texts and not task.done():
                        self.cut_off += texts
                        await hold_messages(self.gateway, self.key, self._marker, drop=True)
            await task
        finally:
            task.cancel()

    async def _keep_renewing(self) -> None:
        while True:
            await asyncio.sleep(_RENEW_SECONDS)
            with suppress(GatewayError):
                await self.waiting()
