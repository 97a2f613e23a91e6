"""How a monitor tells its readers of news."""

import asyncio
from dataclasses import dataclass, field


@dataclass(eq=False)
class Changes:
    """One reader's view of what has changed. A burst of events arrives as one set of keys."""

    keys: set[str] = field(default_factory=set)
    arrived: asyncio.Event = field(default_factory=asyncio.Event)

    def add(self, *keys: str) -> None:
        self.keys.update(keys)
        self.arrived.set()

    async def next(self) -> set[str]:
        """Wait for news, and return the keys that changed: none if only the link or the config did."""
        await self.arrived.wait()
        self.arrived.clear()
        keys, self.keys = self.keys, set()
        return keys
