"""Every screen and state as a picture. After a deliberate change: pytest tests/ui --snapshot-update

Starting the app is the dearest step, so each test walks through several screens.
"""

import asyncio
from contextlib import asynccontextmanager

import pytest
from pytest_textual_snapshot import SVGImageExtension
from textual.widgets import Input

from keeper_core import load_config
from keeper_core.base.errors import AccessError, KeeperError
from keeper_tui.dashboard.dialogs.operation import Stage
from tests.ui.driver import BILLING, SEARCH, Driver

SMALL, MEDIUM, LARGE = (80, 24), (140, 45), (200, 60)


class Viewer(Driver):
    """A driver that compares the screen with the stored pictures."""

    async def play(self, *steps):
        """Press each step's keys, and let the screen settle after it."""
        await self.settled()
        for step in steps:
            await self.press(*step.split())
            await self.settled()

    async def picture(self, *steps, toasts=False):
        await self.play(*steps)
        if not toasts:
            self.app.clear_notifications()
        for field in self.app.screen.query(Input):
            field.cursor_blink = False
        self.app.screen_stack[0]._tick()
        await self.settled()
        return self.app.export_screenshot()


@pytest.fixture
def stored(snapshot):
    return lambda name=None: snapshot(name=name, extension_class=SVGImageExtension)


@pytest.fixture
def viewing(new_app, gateway):
    @asynccontextmanager
    async def viewing(size=SMALL, theme="textual-dark", **options):
        app = new_app(**options)
        app.theme = theme
        export = app.export_screenshot
        app.export_screenshot = lambda: export(simplify=True).replace(f":{gateway.port}", ":18789")
        async with app.run_test(size=size, notifications=True) as pilot:
            ui = Viewer(pilot)
            await ui.until(lambda: ui.monitor.link in ("live", "down"))
            yield ui

    return viewing


def refuse(monkeypatch, function, error):
    async def refused(*_, **__):
        raise error

    monkeypatch.setattr(function, refused)


async def test_sessions(viewing, stored):
    async with viewing() as ui:
        assert await ui.picture() == stored("sessions")
        assert await ui.picture("question_mark") == stored("help")
        assert await ui.picture("escape", "z") == stored("snooze")
        assert await ui.picture("escape", "ctrl+p") == stored("palette")
        assert await ui.picture("escape", "e") == stored("saving")
        assert await ui.picture("escape", "j j j enter") == stored("details")
        assert await ui.picture("escape", "g j o") == stored("deferred")


async def test_preview(viewing, stored):
    async with viewing() as ui:
        assert await ui.picture("o") == stored("preview")
        assert await ui.picture("e x ctrl+s") == stored("editor")


async def test_forgetting(viewing, stored):
    async with viewing() as ui:
        assert await ui.picture("o", "f", "j p") == stored("forgotten")


async def test_rollover(viewing, stored):
    async with viewing() as ui:
        assert await ui.picture("o", "y") == stored("rolled-over")
        assert await ui.picture("escape u") == stored("undo")
        assert await ui.picture("escape", "2") == stored("history")


async def test_archives(viewing, stored):
    async with viewing() as ui:
        assert await ui.picture("2") == stored("history-empty")
        assert await ui.picture("1", "c", "2", "n") == stored("note")
        assert await ui.picture("escape", "enter", "slash t a x") == stored("transcript")


async def test_money(viewing, stored):
    async with viewing() as ui:
        assert await ui.picture("4") == stored("spend")
        assert await ui.picture("left") == stored("spend-day")
        await ui.play("enter", "j", "enter")
        await ui.see("Prompt  ")
        assert await ui.picture() == stored("turns")
        await ui.play("escape", "1", "p")
        await ui.see("A rollover would free")
        assert await ui.picture() == stored("context")
        assert await ui.picture("escape", "3", "enter", "l o t s enter") == stored("cost-bad-value")
        assert await ui.picture("escape", "p", "s o n n e t") == stored("cost-presets")
        assert await ui.picture("escape", "b t") == stored("cost-apply")


async def test_cost_sample(viewing, stored):
    async with viewing() as ui:
        assert await ui.picture("3", "s") == stored("cost")
        assert await ui.picture("home") == stored("cost-higher")


async def test_wide_and_light(viewing, stored):
    async with viewing(MEDIUM, "textual-light") as ui:
        assert await ui.picture("3") == stored("cost-session-wide-light")
        assert await ui.picture("1", "o", "m") == stored("preview-wide-light")


async def test_large_and_light(viewing, stored):
    async with viewing(LARGE, "textual-light") as ui:
        assert await ui.picture("j j j") == stored("sessions-large-light")


async def test_read_only(viewing, stored):
    async with viewing(read_only=True) as ui:
        assert await ui.picture("s b slash p r o") == stored("filtered-read-only")


async def test_without_colour(viewing, stored, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    async with viewing(MEDIUM) as ui:
        assert await ui.picture("j") == stored()


async def test_crossing_toast(viewing, stored, gateway):
    async with viewing() as ui:
        await ui.play()
        gateway.say(SEARCH, "go on", tokens=256_000)
        await ui.see_in_row("Search rewri", "256k")
        await ui.see("256,000 tokens", "if rolled over")  # the toast, and the last line of the details
        assert await ui.picture(toasts=True) == stored()


async def test_a_toast_leaves_a_dialogs_buttons_in_sight(viewing, stored, gateway):
    async with viewing() as ui:
        await ui.play("o")
        gateway.say(SEARCH, "go on", tokens=256_000)
        await ui.see("256,000", "Roll over (y)")
        assert await ui.picture(toasts=True) == stored()


async def test_outdated_preview(viewing, stored, gateway):
    async with viewing() as ui:
        await ui.play("o")
        gateway.say(BILLING, "one more thing")
        await ui.reach(Stage.OUTDATED)
        assert await ui.picture() == stored()


async def test_failed_handover(viewing, stored, monkeypatch):
    refuse(monkeypatch, "keeper_core.rollover.handover.start_turn", KeeperError("The model is down."))
    async with viewing() as ui:
        assert await ui.picture("o", "y") == stored("stopped")
        assert await ui.picture("escape o") == stored("unfinished")


async def test_old_data(viewing, stored, gateway, clock):
    async with viewing() as ui:
        await ui.play()
        await asyncio.to_thread(gateway.stop)
        await ui.see("nothing listens there")
        clock.now += 75
        assert await ui.picture() == stored()


async def test_no_gateway(viewing, stored, gateway):
    gateway.stop()
    async with viewing() as ui:
        assert await ui.picture() == stored()


async def test_refused(viewing, stored, monkeypatch):
    missing_scope = AccessError("The Gateway says: missing scope: operator.read.")
    refuse(monkeypatch, "keeper_core.gateway.client.Gateway.setup", missing_scope)
    async with viewing() as ui:
        assert await ui.picture() == stored()


async def test_no_sessions(viewing, stored, gateway):
    gateway.apply(lambda world: world.sessions.clear())
    async with viewing() as ui:
        assert await ui.picture() == stored()


async def test_first_start(viewing, stored, gateway, tmp_path):
    env = {
        "HOME": str(tmp_path),
        "OPENCLAW_GATEWAY_URL": gateway.url,
        "OPENCLAW_GATEWAY_TOKEN": gateway.token,
    }
    async with viewing(config=load_config(env=env), auto=True) as ui:
        assert await ui.picture() == stored()
