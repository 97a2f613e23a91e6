"""The dashboard when the Gateway or the config is not as it should be."""

import asyncio

import pytest

from keeper_core import load_config
from tests.lab.home import Home
from tests.ui.driver import MAIN, Driver

NO_SCOPE = {"ok": False, "error": {"code": "INVALID_REQUEST", "message": "missing scope: operator.read"}}


async def test_a_lost_gateway_marks_the_data_old_and_the_table_catches_up(ui, gateway, clock):
    gateway.stop()
    await ui.see("✗ offline", "This data is old.")
    clock.now += 90
    await ui.see("data 1m 30s old")
    assert " 14m " in ui.row("Billing migration")
    gateway.say(MAIN, "said while nobody looked", tokens=123_456)
    gateway.start()
    await ui.press("r")
    await ui.see("● live", "123k")
    assert "This data is old" not in ui.text


async def test_a_slow_list_leaves_the_screen_alive_with_one_request_in_flight(relay, new_app, monkeypatch):
    monkeypatch.setattr("keeper_core.watch.monitor._SLOW_AFTER", 0.05)
    released = asyncio.Event()
    async with Driver.running(new_app()) as ui:
        await ui.listed()
        trap = relay.trap("sessions.list", after=released.wait)
        await ui.press("r")
        await ui.until(trap.sprung.is_set)
        await ui.see("◐ slow", "This data is old.")
        await ui.press("r", "r", "j")
        await ui.see_in_row("Incident review", "▌")
        assert len(relay.sent("sessions.list")) == 2
        released.set()
        await ui.see("● live")


async def test_no_gateway_says_what_to_do_and_offers_the_demo(new_app, gateway):
    gateway.stop()
    async with Driver.running(new_app()) as ui:
        await ui.see("No Gateway", "openclaw gateway status", "keeper-tui --demo")
        await ui.press("o", "d")
    assert ui.app.return_value == "demo"


async def test_a_gateway_that_starts_later_is_picked_up(new_app, gateway):
    gateway.stop()
    async with Driver.running(new_app()) as ui:
        await ui.see("No Gateway")
        gateway.start()
        await ui.listed()
        await ui.press("d")
        await ui.see("Billing migration", "Roll over")
    assert ui.app.return_value is None


async def test_a_missing_scope_is_one_error_and_no_storm(relay, new_app):
    relay.trap(answer=NO_SCOPE, times=1_000)
    async with Driver.running(new_app()) as ui:
        await ui.see("does not let the keeper in", "missing scope: operator.read", "openclaw devices list")
        await ui.settled()
        assert "Tokens" not in ui.text
        assert ui.app.services.keeper.gateway.connection.requests_sent == 2


async def test_a_proxy_in_the_environment_is_not_used_for_loopback(
    relay, new_app, gateway, monkeypatch, demo
):
    demo.config.path.write_text(demo.config.path.read_text().replace(relay.url, gateway.url))
    for name in ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"):
        monkeypatch.setenv(name, relay.url.replace("ws:", "http:"))
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    async with Driver.running(new_app()) as ui:
        await ui.see("● live", "Billing migration")


async def test_no_sessions_says_how_one_appears(new_app, gateway):
    gateway.apply(lambda world: world.sessions.clear())
    async with Driver.running(new_app()) as ui:
        await ui.see("No sessions yet", "Listed in the config, but not on the Gateway")
        gateway.say(MAIN, "hello")
        await ui.listed()
        assert ui.table.selected == MAIN


@pytest.fixture
def first_start(new_app, gateway, tmp_path):
    """The dashboard of a user who has no config yet."""
    found = {"OPENCLAW_GATEWAY_URL": gateway.url, "OPENCLAW_GATEWAY_TOKEN": gateway.token}
    return new_app(config=load_config(env={"HOME": str(tmp_path), **found}))


async def test_the_first_start_says_what_to_do_until_something_is_managed(first_start, gateway):
    async with Driver.running(first_start) as ui:
        await ui.listed()
        await ui.see("Welcome. Nothing is managed yet", gateway.url.removeprefix("ws://"))
        assert gateway.token not in ui.text
        await ui.press("G", "a")
        await ui.lose_sight_of("Welcome.")


async def test_the_first_start_offers_the_set_up(first_start):
    async with Driver.running(first_start) as ui:
        await ui.listed()
        await ui.press("i")
        await ui.until(lambda: ui.app.return_value == "init")


async def test_an_edited_config_applies_and_a_broken_one_is_named(ui, demo):
    with demo.config.path.open("a") as config:
        config.write(f'\n[sessions."{MAIN}"]\nlabel = "Errands"\n')
    await ui.see("● Errands")
    with demo.config.path.open("a") as config:
        config.write("rolover_tokens = 5\n")
    await ui.see("The old config stays in use.", "rolover_tokens", "● Errands")


async def test_without_a_terminal_it_points_to_run_once(gateway, tmp_path):
    finished = await Home(tmp_path / "home", gateway.url, gateway.token).run()
    assert (finished.status, finished.stdout) == (2, "")
    assert "--run-once" in finished.stderr
