"""Time from a key on a slider to the repainted Cost tab: at 1,000 turns, and in a long session's replay."""

import asyncio
import statistics
import sys
import time

from textual import events
from textual.app import App

from keeper_core.bill.ledger import NEWEST_CALLS
from keeper_tui.cli.garbage import calm_for_frames
from keeper_tui.dashboard.cost.chart import CurveChart
from keeper_tui.dashboard.cost.panel import CostPanel
from tests.bench.rig import verdict
from tests.lab.bills import BOOK, a_year_of_talk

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
            if self.query_one(CurveChart)._lines is not None and self.panel.estimate is not self.charted:
                self.charted = self.panel.estimate
                self.painted.set()

    async def time_key(self, key):
        self.painted.clear()
        started = time.perf_counter()
        self.post_message(events.Key(key, None))
        await asyncio.wait_for(self.painted.wait(), 10)
        return 1000 * (time.perf_counter() - started)


async def measure(size, history):
    """Move the threshold of a session's replay, or else the reference's growth, which changes every figure."""
    app = Bench()
    async with app.run_test(size=size) as pilot:
        app.panel.focus()
        if history:
            app.panel.set_prices(BOOK)
            app.panel.set_session("key", "A year", "lab/flat", history, 235_000)
            assert app.panel.scenario.history
        else:
            await pilot.press(*["up"] * 4, "end", "down", "down")
            assert app.panel.scenario.workload.turns == 1_000
        timings = []
        for move in range(MOVES):
            await pilot.pause(0.03)
            timings.append(await app.time_key("left" if move < MOVES // 2 else "right"))
        return timings


def main():
    calm_for_frames()  # as the dashboard's command does
    replayed = a_year_of_talk().history().newest(NEWEST_CALLS)
    for name, history in {"1,000 turns": None, "a replay": replayed}.items():
        for width, height in SIZES:
            timings = asyncio.run(measure((width, height), history))
            p95 = statistics.quantiles(timings, n=20)[-1]
            figure = f"{name}, {width}x{height}: median {statistics.median(timings):.0f} ms, p95 {p95:.0f} ms"
            yield verdict(figure, f"p95 within {TARGET_MS} ms", p95 <= TARGET_MS)


if __name__ == "__main__":
    sys.exit(False in list(main()))
