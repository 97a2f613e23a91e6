"""Fixtures for every suite. A test that takes `lab` runs on the demo, unless its marks name other Gateways."""

import gc
import os
from dataclasses import replace

import pytest
from hypothesis import settings

from keeper_core.gateway.client import Gateway
from tests.lab.codex import CodexGateway
from tests.lab.demo import LabDemo
from tests.lab.home import Home
from tests.lab.install import NEW, OLD, line_of
from tests.lab.lived_in import LivedInGateway
from tests.lab.model import ModelServer
from tests.lab.openclaw import CompactingGateway, RealGateway, free_port
from tests.lab.personal import PersonalGateway
from tests.lab.set_ups import SetUpsGateway
from tests.lab.subscriber import SubscriberGateway
from tests.lab.user import User, unique

KINDS = {
    "plain": RealGateway,
    "second": RealGateway,
    "own": RealGateway,  # started for one test, which may restart it
    "lived-in": LivedInGateway,
    "companion": LivedInGateway,
    "compaction": CompactingGateway,
    "set-ups": SetUpsGateway,
    "subscriber": SubscriberGateway,
    "personal": PersonalGateway,
    "codex": CodexGateway,
}

settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--release", help="an OpenClaw release to test, in place of the two usual ones")


def pytest_collection_finish():
    """Textual makes so many objects that the default collector takes a tenth of the dashboard tests' time."""
    gc.freeze()
    gc.set_threshold(50_000)


def pytest_generate_tests(metafunc):
    if "lab" not in metafunc.fixturenames:
        return
    marker = metafunc.definition.get_closest_marker
    usual = ("demo", NEW) if metafunc.definition.path.parent.name == "contract" else ("demo",)
    names = marker("on").args if marker("on") else usual
    in_soak = marker("soak_on").args if marker("soak_on") else ()
    kind = marker("gateway").args[0] if marker("gateway") else "plain"
    essential = marker("essential").args if marker("essential") else ()

    def marks(name):
        """Put a case in its tier, and send those that share a real Gateway to one worker, so that it starts once."""
        if name == "demo":
            return []
        group = f"{kind}-{name}"
        if group == f"plain-{NEW}" and metafunc.definition.path.name >= "test_n":
            group += "-b"  # it has the most tests, and slows down as it fills, so there are two of it
        found = [pytest.mark.xdist_group(group), pytest.mark.soak if name in in_soak else pytest.mark.real]
        return [*found, pytest.mark.ci] if name in essential else found

    names = [*names, *in_soak]
    if release := metafunc.config.getoption("release"):
        names, in_soak = (
            [release] if (release if marker("not_in_between") else line_of(release)) in names else [],
            (),
        )
    metafunc.parametrize("lab", [pytest.param(name, marks=marks(name)) for name in names], indirect=True)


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
def running():
    """The Gateways that this worker has started, by name and kind."""
    gateways = {}
    yield gateways
    for gateway in gateways.values():
        gateway.stop()


@pytest.fixture(scope="session")
def labs(running, model, tmp_path_factory):
    """Starts each Gateway when a test first needs it, and shares it."""

    def lab_named(name, kind):
        if (name, kind) not in running:
            folder = tmp_path_factory.mktemp(f"{kind}-{name}")
            gateway = LabDemo(folder, model) if name == "demo" else KINDS[kind](name, folder, model)
            running[name, kind] = gateway.start()
        return running[name, kind]

    return lab_named


@pytest.fixture(scope="session")
def last_of_their_groups(request):
    groups = ((test.get_closest_marker("xdist_group"), test) for test in request.session.items)
    return set({group.args: test for group, test in groups if group}.values())


@pytest.fixture
def lab(request, labs, running, last_of_their_groups):
    marker = request.node.get_closest_marker("gateway")
    kind = marker.args[0] if marker else "plain"
    yield labs(request.param, kind)
    # Even an idle Gateway takes CPU time from the other tests.
    if kind == "own" or request.node in last_of_their_groups:
        for finished in {(request.param, kind), (request.param, "second")} & running.keys():
            running.pop(finished).stop()


@pytest.fixture
def second_lab(lab, labs):
    """Another Gateway of the same release, with its own home, port, token and identity. It is shared too."""
    return labs(getattr(lab, "release", "demo"), "second")


@pytest.fixture
def home(lab, tmp_path):
    return Home(tmp_path / "keeper", lab.url, lab.token)


@pytest.fixture
async def user(lab, model, tmp_path_factory):
    """A user in a session that no other test touches. It exists once they have said something."""
    folder = tmp_path_factory.mktemp("user")
    gateway = Gateway.from_config(Home(folder, lab.url, lab.token).config)
    # 2026.7 names a session after the client that last wrote in it.
    gateway.connection.device = replace(gateway.connection.device, name="lab")
    await gateway.connection.open()
    user = User(gateway, model, unique("agent:main:test"))
    yield user
    if lab.version == OLD:  # it rewrites one file of all sessions in each turn
        await user.delete()
    await gateway.connection.close()
