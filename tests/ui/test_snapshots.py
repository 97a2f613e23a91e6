"""Every screen and state as a picture. After a deliberate change: pytest tests/ui --snapshot-update"""

import asyncio

import pytest
from textual.widgets import Input

from keeper_core import load_config
from keeper_core.base.errors import AccessError, KeeperError
from keeper_tui.screens.operation import Stage
from tests.ui.driver import BILLING, SEARCH, Driver

SMALL, MEDIUM, LARGE = (80, 24), (140, 45), (200, 60)


@pytest.fixture
def looks_right(snap_compare, new_app, gateway):
    """Each step is keys to press, or a function of the driver. Toasts are left out unless asked for."""

    def looks_right(*steps, size=SMALL, theme="textual-dark", toasts=False, **options):
        async def play(pilot):
            ui = Driver(pilot)
            await ui.until(lambda: ui.monitor.link in ("live", "down"))
            for step in steps:
                await ui.settled()
                await (ui.press(*step.split()) if isinstance(step, str) else step(ui))
            await ui.settled()
            if not toasts:
                app.clear_notifications()
            for field in app.screen.query(Input):
                field.cursor_blink = False
            app.screen_stack[0]._tick()
            await ui.settled()

        app = new_app(**options)
        app.theme = theme
        export = app.export_screenshot
        app.export_screenshot = lambda **how: export(**how).replace(f":{gateway.port}", ":18789")
        return snap_compare(app, terminal_size=size, run_before=play)

    return looks_right


def refuse(monkeypatch, function, error):
    async def refused(*_, **__):
        raise error

    monkeypatch.setattr(function, refused)


@pytest.mark.parametrize(
    ("steps", "options"),
    [
        pytest.param([], {}, id="sessions"),
        pytest.param(["j j j"], {"size": LARGE, "theme": "textual-light"}, id="sessions-large-light"),
        pytest.param(["s b slash p r o"], {"read_only": True}, id="filtered-read-only"),
        pytest.param(["j j j enter"], {}, id="details"),
        pytest.param(["question_mark"], {}, id="help"),
        pytest.param(["z"], {}, id="snooze"),
        pytest.param(["ctrl+p"], {}, id="palette"),
        pytest.param(["o"], {}, id="preview"),
        pytest.param(["o", "m"], {"size": MEDIUM, "theme": "textual-light"}, id="preview-wide-light"),
        pytest.param(["o", "e x ctrl+s"], {}, id="editor"),
        pytest.param(["o", "f", "j p"], {}, id="forgotten"),
        pytest.param(["j o"], {}, id="deferred"),
        pytest.param(["o", "y"], {}, id="rolled-over"),
        pytest.param(["o", "y", "escape u"], {}, id="undo"),
        pytest.param(["o", "y", "escape 2"], {}, id="history"),
        pytest.param(["2"], {}, id="history-empty"),
        pytest.param(["c", "2", "n"], {}, id="note"),
        pytest.param(["c", "2", "enter", "slash t a x"], {}, id="transcript"),
        pytest.param(["4"], {}, id="spend"),
        pytest.param(["e"], {}, id="saving"),
        pytest.param(["3", "s"], {}, id="cost"),
        pytest.param(["3", "b t"], {}, id="cost-apply"),
        pytest.param(["3", "s home"], {}, id="cost-higher"),
        pytest.param(["3", "p", "s o n n e t"], {}, id="cost-presets"),
        pytest.param(["3", "enter", "l o t s enter"], {}, id="cost-bad-value"),
        pytest.param(["3"], {"size": MEDIUM, "theme": "textual-light"}, id="cost-session-wide-light"),
    ],
)
def test_screen(looks_right, steps, options):
    assert looks_right(*steps, **options)


def test_without_colour(looks_right, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    assert looks_right("j", size=MEDIUM)


def test_crossing_toast(looks_right, gateway):
    async def grow(ui):
        gateway.say(SEARCH, "go on", tokens=256_000)
        await ui.see_in_row("Search rewri", "256k")

    assert looks_right(grow, toasts=True)


def test_a_toast_leaves_a_dialogs_buttons_in_sight(looks_right, gateway):
    async def grow(ui):
        gateway.say(SEARCH, "go on", tokens=256_000)
        await ui.see("256,000", "Roll over (y)")

    assert looks_right("o", grow, toasts=True)


def test_outdated_preview(looks_right, gateway):
    async def speak(ui):
        gateway.say(BILLING, "one more thing")
        await ui.reach(Stage.OUTDATED)

    assert looks_right("o", speak)


@pytest.mark.parametrize("steps", [[], ["escape o"]], ids=["stopped", "unfinished"])
def test_failed_handover(looks_right, monkeypatch, steps):
    refuse(monkeypatch, "keeper_core.rollover.handover.start_turn", KeeperError("The model is down."))
    assert looks_right("o", "y", *steps)


def test_old_data(looks_right, monkeypatch, gateway, clock):
    async def cut_off(ui):
        await asyncio.to_thread(gateway.stop)
        await ui.see("nothing listens there")
        clock.now += 75

    assert looks_right(cut_off)


def test_no_gateway(looks_right, gateway):
    gateway.stop()
    assert looks_right()


def test_refused(looks_right, monkeypatch):
    refuse(
        monkeypatch,
        "keeper_core.gateway.client.Gateway.setup",
        AccessError("The Gateway says: missing scope: operator.read."),
    )
    assert looks_right()


def test_no_sessions(looks_right, gateway):
    gateway.apply(lambda world: world.sessions.clear())
    assert looks_right()


def test_first_start(looks_right, gateway, tmp_path):
    env = {
        "HOME": str(tmp_path),
        "OPENCLAW_GATEWAY_URL": gateway.url,
        "OPENCLAW_GATEWAY_TOKEN": gateway.token,
    }
    assert looks_right(config=load_config(env=env), auto=True)
