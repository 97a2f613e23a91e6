"""Draw screenshots/ from the demo, by key presses: the still pictures, and the animated tour."""

import asyncio
import os
import re
from pathlib import Path

from keeper_core import Keeper
from keeper_core.demo.launch import Demo
from keeper_tui.dashboard.app import KeeperApp
from tests.ui.driver import Driver
from tests.ui.still import Clock, still_demo

FOLDER = Path(__file__).resolve().parent.parent / "screenshots"
SIZE, TOUR_SIZE = (140, 42), (124, 30)
FRAME_SECONDS = 3.5
TOUR = [
    (["g"], "Every session, and what comes next for it"),
    (["enter"], "Enter: one session over all its generations"),
    (["escape o"], "o: a preview, with the very note that the agent will get"),
    (["y"], "y: archive, cut over, verify, hand over"),
    (["escape 2"], "2: what each rollover has saved"),
    (["4"], "4: where the money went"),
]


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
        await ui.see_in_row("Mobile app", "busy")
        await press(ui, "g", save="sessions")
        await press(ui, "enter", save="details")
        await press(ui, "escape 3", "b", save="cost")
        await press(ui, "4", save="spend")
        await press(ui, "1 o", save="preview")
        await press(ui, "y", "escape 2", save="history")


async def record(demo: Demo, clock: Clock) -> None:
    frames = []
    async with Driver.running(KeeperApp(Keeper(demo.config, clock=clock)), TOUR_SIZE) as ui:
        await ui.listed()
        for steps, caption in TOUR:
            await press(ui, *steps)
            frames.append(ui.app.export_screenshot(title=caption, simplify=True))
    (FOLDER / "tour.svg").write_text(animated(frames), encoding="utf-8")
    print("screenshots/tour.svg")


def animated(frames: list[str]) -> str:
    """One picture that shows each frame in turn. A viewer without animation shows the first."""
    box = re.search(r'viewBox="[^"]+"', frames[0])
    assert box is not None
    seconds, share = FRAME_SECONDS * len(frames), 100 / len(frames)
    style = (
        f".frame{{animation:turn {seconds}s step-end infinite}}"
        f"@keyframes turn{{0%{{opacity:1}}{share:.3f}%,100%{{opacity:0}}}}"
    )
    layers = (
        f'<g class="frame" opacity="{int(not place)}" style="animation-delay:{FRAME_SECONDS * place}s">{frame}</g>'
        for place, frame in enumerate(frames)
    )
    return f'<svg xmlns="http://www.w3.org/2000/svg" {box[0]}><style>{style}</style>{"".join(layers)}</svg>\n'


if __name__ == "__main__":
    os.environ.pop("NO_COLOR", None)
    for draw in (shoot, record):
        with still_demo(clock := Clock(), with_past=True) as demo:
            asyncio.run(draw(demo, clock))
