"""One Gateway, wired to its config and its stored state."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import replace

from keeper_core.base.errors import KeeperError, UnreachableError
from keeper_core.base.tasks import timeout
from keeper_core.config import Config
from keeper_core.format_1 import claim_proven
from keeper_core.gateway.client import Gateway
from keeper_core.gateway.discovery import discover
from keeper_core.gateway.identity import key_path
from keeper_core.gateway.sessions import Session
from keeper_core.gateway.setup import Setup
from keeper_core.policy.assessment import Assessment, assess
from keeper_core.policy.facts import Reading
from keeper_core.prices.book import PriceBook
from keeper_core.sources import Sources
from keeper_core.state.journal import Journal
from keeper_core.state.names import Names
from keeper_core.state.overflows import Overflows
from keeper_core.state.presence import Presence
from keeper_core.state.store import Store

_LOCATE_SECONDS = 2


class Keeper:
    """One Gateway with its config and its stored state.

    Use as `async with Keeper(load_config()) as keeper`. With `read_only` it can change no session.
    """

    def __init__(
        self, config: Config, *, read_only: bool = False, clock: Callable[[], float] = time.time
    ) -> None:
        self.read_only, self.clock = read_only, clock
        self.gateway = Gateway.from_config(config, read_only=read_only)
        self.sources = Sources(self.gateway, config, names=Names.load(Store.from_config(config)))
        self.presence = Presence()
        self.is_identified = False
        self._identifying = asyncio.Lock()

    @property
    def config(self) -> Config:
        return self.sources.config

    @property
    def store(self) -> Store:
        """The Gateway's stored state. Until it is identified, that of the one which last answered here."""
        return self.sources.store

    @property
    def journal(self) -> Journal:
        return Journal(self.store)

    @property
    def setup(self) -> Setup:
        return self.sources.setup

    @property
    def names(self) -> Names:
        return self.sources.names

    @property
    def prices(self) -> PriceBook:
        return self.sources.prices

    async def __aenter__(self) -> "Keeper":
        try:
            await self.connect()
        except BaseException:
            await self.close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def identify(self) -> None:
        """Connect, and take up the state of the Gateway that answers. The connection then accepts no other."""
        hello = await self.gateway.connection.open()
        async with self._identifying:
            if not self.is_identified:
                supposed = self.store
                self.sources = replace(self.sources, config=replace(self.config, gateway_id=hello.identity))
                if self.store != supposed:
                    self.sources = replace(self.sources, names=Names.load(self.store))
                if os.path.isdir(self.store.root.parent):  # a first dry run is to write nothing
                    self.config.addresses.remember(hello.identity)
                await claim_proven(self.store, self.gateway)
                self.is_identified = True

    async def connect(self) -> None:
        """Identify the Gateway, and read its config."""
        await self.identify()
        setup = await self.gateway.setup()
        self.sources = replace(self.sources, setup=setup, overflows=Overflows.load(self.store))
        self.names.learn_agents(setup.default_agent, setup.main_key)
        self.read_presence()

    async def close(self) -> None:
        await self.gateway.connection.close()

    def read_presence(self) -> None:
        """Find out again which keepers are running."""
        self.presence = Presence.read(self.config, self.store, self.clock())

    def rediscover(self) -> None:
        """Look for the Gateway again, as it may have come back on another port or with another token."""
        self.gateway.connection.endpoint = discover(self.config)

    def reconfigure(self, config: Config) -> None:
        """Go on with a newer config for the same Gateway."""
        self.config.require_same_place(config)
        self.sources = replace(self.sources, config=replace(config, gateway_id=self.config.gateway_id))

    def choose(self, key: str, **choices: object) -> None:
        """Save choices for one session in overrides.toml, named as in `Rules`. None takes one back."""
        self.reconfigure(self.config.with_override(key, **choices))

    async def sessions(self) -> list[Session]:
        return await self.sources.sessions()

    async def examine(
        self, key: str, earlier: Reading | None = None, *, remember: bool = False
    ) -> Assessment:
        """Assess a session from its row and its transcript as they are now. Only `remember` writes anything."""
        await self.identify()
        session, reading = await self.sources.read(key, earlier, remember=remember)
        if unfinished := self.journal.is_unfinished(key):
            self.read_presence()
        return self.assess(session, reading, unfinished=unfinished)

    def assess(
        self,
        session: Session,
        reading: Reading | None = None,
        *,
        unfinished: bool = False,
        error: KeeperError | None = None,
    ) -> Assessment:
        """Assess a session from what is already known, without asking the Gateway."""
        now, step = self.clock(), self.presence.steps.get(session.key)
        facts = self.sources.facts(session, reading, now)
        return assess(replace(facts, unfinished=unfinished, step=step, error=error), now)


async def locate(config: Config) -> Config:
    """Find whose state the config means: the Gateway's that answers at once, or else the one's that last did."""
    if config.file.gateway.name or not os.path.isdir(config.state_dir / "gateways"):
        return config
    with suppress(KeeperError):
        async with answering(config) as keeper:
            return keeper.config
    return config


@asynccontextmanager
async def answering(config: Config, seconds: float = _LOCATE_SECONDS) -> AsyncIterator[Keeper]:
    """Give an identified keeper, or raise if the Gateway does not let it in within `seconds`."""
    keeper = Keeper(config, read_only=not os.path.exists(key_path(config.state_dir, read_only=False)))
    try:
        try:
            async with timeout(seconds):
                await keeper.gateway.connection.open()
        except asyncio.TimeoutError:
            raise UnreachableError(f"The Gateway did not answer within {seconds:g} seconds.") from None
        await keeper.identify()
        yield keeper
    finally:
        await keeper.close()
