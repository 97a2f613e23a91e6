"""`context` against `status KEY` on a real Gateway, and the Spend tab's keys with a year of calls on the demo."""

import asyncio
import random
import statistics
import time

from textual import events

from keeper_core.demo import open_demo
from keeper_tui.cli.garbage import calm_for_frames
from tests.bench.dashboard import dashboard
from tests.bench.rig import guard, prose, real_gateway, run, verdict
from tests.bench.spend import fill

ROUNDS, PRESSES = 7, 25


async def seconds(rig, *words):
    start = time.perf_counter()
    assert (await rig.home.run_as_child(*words)).status == 0
    return time.perf_counter() - start


async def context_against_status(rig, turns):
    user, dice = rig.user(f"turns-{turns}"), random.Random(0)
    for _ in range(turns):
        await user.say(prose(dice, 15_000), prose(dice, 15_000))
    _warm_up, *rounds = [
        (await seconds(rig, "context", user.key), await seconds(rig, "status", user.key))
        for _ in range(1 + ROUNDS)
    ]
    context, status = map(statistics.median, zip(*rounds, strict=True))
    tokens = (await user.row())["totalTokens"]
    figure = (
        f"{tokens:,} tokens: context {context:.2f} s, status {status:.2f} s, {context / status:.2f} times"
    )
    return guard(figure, "1.4 or less", context / status <= 1.4)


async def spend_tab():
    calm_for_frames()
    with open_demo(live=False) as demo:
        fill(demo, 365)
        async with dashboard(demo.config) as ui:
            await ui.press("4", "left")
            await ui.settled()
            timings = []
            for key in ["left"] * PRESSES + ["right"] * PRESSES + ["enter"] + ["down", "up"] * PRESSES:
                await asyncio.sleep(0.1)
                painted, started = ui.app.frame_where(lambda frame: "▌" in frame), time.monotonic()
                ui.app.post_message(events.Key(key, None))
                timings.append(1000 * (await painted - started))
    p95 = statistics.quantiles(timings, n=20)[-1]
    figure = f"the Spend tab, key to repaint: median {statistics.median(timings):.0f} ms, p95 {p95:.0f} ms"
    return verdict(figure, "p95 within 50 ms", p95 <= 50)


async def main():
    async with real_gateway() as rig:
        ratios = [await context_against_status(rig, turns) for turns in (1, 30)]
    return [*ratios, await spend_tab()]


if __name__ == "__main__":
    run(main)
