"""Draw screenshots/ from the demo, by key presses. The same code gives the same pictures on any machine."""

import asyncio
import os
from pathlib import Path

from keeper_core import Keeper
from keeper_core.demo.launch import Demo
from keeper_tui.app import KeeperApp
from tests.ui.driver import Driver
from tests.ui.still import Clock, still_demo

FOLDER = Path(__file__).resolve().parent.parent / "screenshots"
SIZE = (140, 42)


async def press(ui: Driver, *steps: str, save: str = "") -> None:
    for keys in steps:
        await ui.press(*keys.split())
        await ui.settled()
    if save:
        (FOLDER / f"{save}.svg").write_text(ui.app.export_screenshot(), encoding="utf-8")
        print(f"screenshots/{save}.svg")


async def shoot(demo: Demo, clock: Clock) -> None:
    async with Driver.running(KeeperApp(Keeper(demo.config, clock=clock)), SIZE) as ui:
        await ui.listed()
        demo.gateway.begin_turn("agent:main:project-mobile", "Why does the login flow ask twice?")
        await ui.see_in_row("Mobile app", "running")
        await press(ui, "g", save="sessions")
        await press(ui, "j j j enter", save="details")
        await press(ui, "escape g 3", "b", save="cost")
        await press(ui, "1 o", save="preview")
        await press(ui, "escape j j j c")
        clock.now += 1_500
        demo.gateway.call("sessions.reset", key="agent:main:telegram:group:-1001234567890")
        await press(ui, "k o", "y", "escape")
        clock.now += 240
        await press(ui, "u", "y", "escape")
        clock.now += 3_100
        await press(ui, "g o", "y", "escape 2", save="history")


if __name__ == "__main__":
    os.environ.pop("NO_COLOR", None)
    with still_demo(clock := Clock()) as demo:
        asyncio.run(shoot(demo, clock))
