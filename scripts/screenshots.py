"""Draw screenshots/ from the demo, by key presses. The same code gives the same pictures on any machine."""

import asyncio
import itertools
import os
import time
from dataclasses import replace
from pathlib import Path
from unittest import mock

from textual.pilot import Pilot

from keeper_core import Keeper
from keeper_core.demo.launch import Demo, open_demo
from keeper_tui.app import KeeperApp

FOLDER = Path(__file__).resolve().parent.parent / "screenshots"
SIZE = (140, 42)
MOBILE = "agent:main:project-mobile"
_ENDLESS_WORKERS = ("run", "_follow", "_watch_session")
_STILL_FOR, _PAUSE = 5, 0.1


class Shoot:
    def __init__(self) -> None:
        self.now = 1_790_000_000.0

    async def play(self, demo: Demo) -> None:
        # A relative path keeps this machine's folders out of the note.
        config = replace(demo.config, path=Path(demo.config.path.name))
        app = KeeperApp(Keeper(config, clock=lambda: self.now))
        async with app.run_test(size=SIZE) as pilot:
            while not app.bench.monitor.sessions:
                await asyncio.sleep(_PAUSE)
            demo.gateway.begin_turn(MOBILE, "Why does the login flow ask twice?")
            await self.press(pilot, "", save="sessions")
            await self.press(pilot, "j j j enter", save="details")
            await self.press(pilot, "escape g 3", "s", save="cost")
            await self.press(pilot, "1 o", save="preview")
            await self.press(pilot, "escape j j j c")
            self.now += 1_500
            demo.gateway.call("sessions.reset", key="agent:main:telegram:group:-1001234567890")
            await self.press(pilot, "k o", "y", "escape")
            self.now += 240
            await self.press(pilot, "u", "y", "escape")
            self.now += 3_100
            await self.press(pilot, "g o", "y", "escape 2", save="history")

    async def press(self, pilot: Pilot[object], *steps: str, save: str = "") -> None:
        for keys in steps:
            await pilot.press(*keys.split())
            picture = await still_picture(pilot)
        if save:
            (FOLDER / f"{save}.svg").write_text(picture)
            print(f"screenshots/{save}.svg")


async def still_picture(pilot: Pilot[object]) -> str:
    """The screen, once no work is under way and it has stopped changing."""
    picture, times_seen = "", 0
    while times_seen < _STILL_FOR:
        await asyncio.sleep(_PAUSE)
        if any(worker.name not in _ENDLESS_WORKERS for worker in pilot.app.workers):
            times_seen = 0
            continue
        before, picture = picture, pilot.app.export_screenshot(simplify=True)
        times_seen = times_seen + 1 if picture == before else 0
    return picture


def main() -> None:
    os.environ.pop("NO_COLOR", None)
    os.environ["TZ"] = "UTC"
    time.tzset()
    FOLDER.mkdir(exist_ok=True)
    shoot = Shoot()
    markers = (f"keeper-handover-{0x5F3A9C1E7B2D4860 + number:x}" for number in itertools.count())
    with (
        open_demo(clock=lambda: shoot.now, live=False) as demo,
        mock.patch("keeper_core.rollover.plan.new_marker", side_effect=markers),
    ):
        os.chdir(demo.config.path.parent)
        try:
            asyncio.run(shoot.play(demo))
        finally:
            os.chdir(FOLDER)


if __name__ == "__main__":
    main()
