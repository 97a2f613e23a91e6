"""Two Gateways that one person uses from one home folder, each with a session of the same key."""

from contextlib import AsyncExitStack, asynccontextmanager

from keeper_core.gateway.client import Gateway
from tests.lab.home import Home
from tests.lab.relay import Relay
from tests.lab.scene import Scene
from tests.lab.user import User, unique


@asynccontextmanager
async def two_profiles(first, second, model, folder):
    """A Scene for each, with its `relay`. Only the environment says which Gateway a keeper means."""
    key, scenes = unique("agent:main:same"), []
    async with AsyncExitStack() as stack:
        for number, lab in enumerate((first, second)):
            relay = await stack.enter_async_context(Relay(lab.url))
            gateway = Gateway.from_config(Home(folder / f"user-{number}", lab.url, lab.token).config)
            stack.push_async_callback(gateway.connection.close)
            home = Home(folder / "both", None, lab.token)
            home.env["OPENCLAW_GATEWAY_URL"] = relay.url
            scenes.append(Scene(home, User(gateway, model, key)))
            scenes[-1].relay = relay
        yield scenes
