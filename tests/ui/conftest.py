import pytest

from keeper_core import Keeper
from keeper_core.watch import spend_monitor
from keeper_tui.dashboard.app import KeeperApp
from keeper_tui.dashboard.widgets import toasts
from tests.lab.relay import Relay
from tests.ui.driver import Driver
from tests.ui.still import Clock, still_demo


@pytest.fixture(autouse=True)
def toasts_outlast_a_slow_machine(monkeypatch):
    monkeypatch.setattr(toasts, "SECONDS", dict.fromkeys(toasts.SECONDS, 600))


@pytest.fixture(autouse=True)
def spend_is_read_without_a_pause(monkeypatch):
    monkeypatch.setattr(spend_monitor, "PAUSE_SECONDS", 0.02)


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def demo(clock, request):
    with still_demo(clock, extra_sessions=getattr(request, "param", 0)) as demo:
        yield demo


@pytest.fixture
def gateway(demo):
    return demo.gateway


@pytest.fixture
def new_app(demo, clock):
    def new_app(*, read_only=False, config=None, **options):
        keeper = Keeper((config or demo.config).reloaded(), read_only=read_only, clock=clock)
        app = KeeperApp(keeper, **options)
        app.animation_level = "none"  # each key press would wait for them
        return app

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
