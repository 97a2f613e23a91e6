"""Time from a key on a slider to the repainted Cost tab, at 1,000 turns."""

import asyncio
import statistics
import sys
import time

from textual import events
from textual.app import App

from keeper_tui.collector import calm_for_frames
from keeper_tui.cost import CostPanel

TARGET_MS = 50
SIZES = ((80, 21), (140, 42), (200, 57))
MOVES = 60


class Bench(App):
    def __init__(self):
        super().__init__()
        self.panel = CostPanel()
        self.painted = asyncio.Event()
        self.charted = None

    def compose(self):
        yield self.panel

    def _display(self, screen, renderable):
        """A headless app drops each frame here, so encode it as for a terminal and note that it is done."""
        if renderable is not None:
            renderable.render_segments(self.console)
            chart = self.panel.query_one("#prompts")
            if chart._lines is not None and chart._with is not self.charted:
                self.charted = chart._with
                self.painted.set()

    async def time_key(self, key):
        self.painted.clear()
        started, cpu_started = time.perf_counter(), time.process_time()
        self.post_message(events.Key(key, None))
        await asyncio.wait_for(self.painted.wait(), 10)
        return 1000 * (time.perf_counter() - started), 1000 * (time.process_time() - cpu_started)


async def measure(size):
    app = Bench()
    async with app.run_test(size=size) as pilot:
        app.panel.focus()
        await pilot.press(*["up"] * 4, "end", "down", "down")  # growth changes every figure
        assert app.panel.scenario.workload.turns == 1_000
        timings = []
        for move in range(MOVES):
            await pilot.pause(0.03)
            timings.append(await app.time_key("left" if move < MOVES // 2 else "right"))
        return timings


def main():
    calm_for_frames()  # as the dashboard's command does
    missed = False
    for width, height in SIZES:
        timings, cpu = zip(*asyncio.run(measure((width, height))), strict=True)
        p95 = statistics.quantiles(timings, n=20)[-1]
        missed |= p95 > TARGET_MS
        print(
            f"cost panel, 1,000 turns, {width}x{height}: key to frame median {statistics.median(timings):.1f} ms, "
            f"p95 {p95:.1f} ms, worst {max(timings):.1f} ms, median CPU {statistics.median(cpu):.1f} ms "
            f"(target: p95 within {TARGET_MS} ms)"
        )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
