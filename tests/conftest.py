"""Fixtures for every suite. A test that takes `lab` runs on the demo and on both real Gateways."""

import os

import pytest
from hypothesis import settings

from keeper_core.gateway.client import Gateway
from tests.lab.home import Home
from tests.lab.install import VERSIONS
from tests.lab.model import ModelServer
from tests.lab.openclaw import RealGateway, free_port
from tests.lab.user import User, unique

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_generate_tests(metafunc):
    if "lab" in metafunc.fixturenames:
        only = metafunc.definition.get_closest_marker("on")
        names = only.args if only else ("demo", *VERSIONS)
        marked = [pytest.param(name, marks=[] if name == "demo" else pytest.mark.real) for name in names]
        metafunc.parametrize("lab", marked, indirect=True)


@pytest.fixture(autouse=True)
def away_from_the_users_openclaw(monkeypatch, tmp_path_factory):
    """Even a test that forgets its config finds an empty home and a closed port."""
    for name in list(os.environ):
        if name.startswith(("OPENCLAW_", "XDG_CONFIG", "XDG_STATE", "NMEM_", "NO_COLOR")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
    monkeypatch.setenv("OPENCLAW_GATEWAY_PORT", str(free_port()))


@pytest.fixture(scope="session")
def model():
    server = ModelServer()
    yield server
    server.stop()


@pytest.fixture(scope="session")
def labs(model, tmp_path_factory):
    """Starts each Gateway when a test first needs it, and shares it for the whole run."""
    started = {}

    def lab_named(name):
        if name not in started:
            from tests.lab.demo import LabDemo

            folder = tmp_path_factory.mktemp(f"gateway-{name}")
            started[name] = (
                LabDemo(folder, model) if name == "demo" else RealGateway(name, folder, model)
            ).start()
        return started[name]

    yield lab_named
    for gateway in started.values():
        gateway.stop()


@pytest.fixture
def lab(request, labs):
    return labs(request.param)


@pytest.fixture
def home(lab, tmp_path):
    return Home(tmp_path / "keeper", lab.url, lab.token)


@pytest.fixture
async def user(lab, model, tmp_path_factory):
    """A user in a session that no other test touches. It exists once they have said something."""
    folder = tmp_path_factory.mktemp("user")
    gateway = Gateway.from_config(Home(folder, lab.url, lab.token).config)
    await gateway.connection.open()
    yield User(gateway, model, unique("agent:main:test"))
    await gateway.connection.close()
