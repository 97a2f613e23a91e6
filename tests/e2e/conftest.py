import pytest

from tests.lab.relay import Relay
from tests.lab.scene import Scene


@pytest.fixture
async def relay(lab):
    """Even with no trap set, it delays and reorders the keeper's requests and their replies."""
    async with Relay(lab.url, jitter=0.004) as relay:
        yield relay


@pytest.fixture
async def scene(lab, home, user, relay):
    """A managed session at 240,000 tokens, which the keeper reaches through the relay."""
    home.url = relay.url
    scene = Scene(home, user)
    await scene.fill()
    return scene
