"""A demo in which nothing moves by itself, and nothing on screen depends on the machine."""

import itertools
import time
from dataclasses import replace
from pathlib import Path

import pytest

from keeper_core import Keeper
from keeper_core.demo.launch import open_demo
from keeper_tui.app import KeeperApp
from keeper_tui.widgets import toasts
from tests.lab.relay import Relay
from tests.ui.driver import Clock, Driver


@pytest.fixture(autouse=True)
def steady(monkeypatch):
    """UTC, markers that count up, and toasts that outlast a slow machine."""
    markers = (f"keeper-handover-{number:016x}" for number in itertools.count(1))
    monkeypatch.setattr("keeper_core.rollover.plan.new_marker", lambda: next(markers))
    monkeypatch.setattr(toasts, "SECONDS", dict.fromkeys(toasts.SECONDS, 600))
    with monkeypatch.context() as zone:
        zone.setenv("TZ", "UTC")
        time.tzset()
        yield
    time.tzset()


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def demo(clock, tmp_path, request):
    """The config's path is relative, so the paths in notes are the same wherever the tests run."""
    extra_sessions = getattr(request, "param", 0)
    options = {"clock": clock, "live": False, "folder": tmp_path / "demo", "extra_sessions": extra_sessions}
    with open_demo(**options) as demo, pytest.MonkeyPatch.context() as place:
        place.chdir(demo.config.path.parent)
        yield replace(demo, config=replace(demo.config, path=Path(demo.config.path.name)))


@pytest.fixture
def gateway(demo):
    return demo.gateway


@pytest.fixture
def new_app(demo, clock):
    def new_app(*, read_only=False, config=None, **options):
        keeper = Keeper((config or demo.config).reloaded(), read_only=read_only, clock=clock)
        return KeeperApp(keeper, **options)

    return new_app


@pytest.fixture
async def relay(demo):
    """Apps made after this reach the demo through it."""
    async with Relay(demo.gateway.url) as relay:
        path = demo.config.path
        path.write_text(path.read_text().replace(demo.gateway.url, relay.url))
        yield relay


@pytest.fixture
async def ui(new_app):
    async with Driver.running(new_app()) as ui:
        await ui.listed()
        yield ui
