"""The dashboard's latency, idle load and memory: on demos of 50 and 5,000 sessions, and a real 1,000.

Name `demo` or `real` to run one half. The Gateway is always another process, so none of its work is counted.
"""

import asyncio
import multiprocessing
import random
import statistics
import sys
import time
from contextlib import asynccontextmanager

import psutil
from textual import events

from keeper_core import Keeper, load_config
from keeper_core.demo.launch import open_demo
from keeper_tui.cli.garbage import calm_for_frames
from keeper_tui.dashboard.app import KeeperApp
from tests.bench.rig import guard, real_gateway, run, verdict
from tests.ui.driver import INCIDENT, Driver

SIZE = (200, 60)
SAMPLES, TARGETS_MS = 100, {"key": 100, "event": 50}
IDLE_SECONDS = 30
EVENTS, WARM_UP_EVENTS, BATCH = 100_000, 10_000, 500
REAL_SESSIONS = 1_000
IDLE_GUARD_ON_DEMO, IDLE_GUARD_ON_REAL = 0.02, 0.03  # shares of a core
MEMORY_GUARDS = {50: 0.10, 5_000: 0.05}  # growth, by the number of sessions
SCALING_GUARDS = {"key": 1.3, "event": 1.9}  # the latency at 5,000 sessions over that at 50


class Timed(KeeperApp):
    awaited = None

    def _display(self, screen, renderable):
        """A headless app drops each frame here, so encode it as for a terminal and look for the news."""
        if renderable is not None:
            frame = renderable.render_segments(self.console)
            if self.awaited and not self.awaited[1].done() and self.awaited[0](frame):
                self.awaited[1].set_result(time.monotonic())

    def frame_where(self, shows):
        self.awaited = shows, asyncio.get_running_loop().create_future()
        return asyncio.wait_for(self.awaited[1], 60)


def serve_demo(pipe, sessions):
    """For each list of (key, tokens) that arrives, one event each. Answers with when the first one left."""

    def grow(world, counts):
        started = time.monotonic()
        for key, tokens in counts:
            session = world.existing(key)
            session.tokens, session.tokens_fresh = tokens, True
            world.changed(session, phase="end")
        return started

    with open_demo(live=False, extra_sessions=sessions - 12) as demo:
        demo.gateway.call("sessions.reset", key=INCIDENT)  # ends its subagent: idle means that nothing runs
        pipe.send((demo.config.path, dict(demo.config.env)))
        while counts := pipe.recv():
            pipe.send(demo.gateway.apply(lambda world, counts=counts: grow(world, counts)))


@asynccontextmanager
async def dashboard(config):
    started = time.monotonic()
    async with Timed(Keeper(config)).run_test(size=SIZE, notifications=True) as pilot:
        ui = Driver(pilot)
        await ui.until(lambda: ui.table.has_focus)
        print(f"{len(ui.table.keys):,} sessions listed {time.monotonic() - started:.1f} s after the start")
        await ui.listed()
        await ui.settled()
        yield ui


def latency(name, seconds):
    median, p95 = 1000 * statistics.median(seconds), 1000 * statistics.quantiles(seconds, n=20)[-1]
    figure = f"  {name} to repaint: median {median:.0f} ms, p95 {p95:.0f} ms"
    return p95, verdict(figure, f"p95 within {TARGETS_MS[name]} ms", p95 <= TARGETS_MS[name])


async def key_latency(ui):
    """Down and up again, so that at the screen's edge every row is redrawn."""
    seconds, dice, table = [], random.Random(0), ui.table
    for key in "j" * 45 + "k" * (SAMPLES - 55) + "j" * 10:
        await asyncio.sleep(dice.uniform(0.03, 0.25))
        before = table.selected
        painted = ui.app.frame_where(lambda frame, before=before: table.selected != before and "▌" in frame)
        started = time.monotonic()
        ui.app.post_message(events.Key(key, key))
        seconds.append(await painted - started)
    return latency("key", seconds)


async def event_latency(ui, emit):
    seconds, dice = [], random.Random(0)
    await ui.press("g")
    for sample in range(SAMPLES):
        await asyncio.sleep(dice.uniform(0.03, 0.25))
        tokens = 182_000 + 1_000 * dice.randrange(8) + sample  # it changes places, and stays on screen
        painted = ui.app.frame_where(lambda frame, tokens=tokens: f"{tokens:,}" in frame)
        started = await emit([(dice.choice(ui.table.on_screen[6:20]), tokens)])
        seconds.append(await painted - started)
    return latency("event", seconds)


async def idle_load(ui, most):
    await ui.press("g")
    await ui.settled()
    connection = ui.app.services.keeper.gateway.connection
    cpu, requests = time.process_time(), connection.requests_sent
    await asyncio.sleep(IDLE_SECONDS)
    share, requests = (time.process_time() - cpu) / IDLE_SECONDS, connection.requests_sent - requests
    figure = f"  idle for {IDLE_SECONDS} s: {share:.1%} of a core, {requests} requests"
    return guard(figure, f"under {most:.0%}, at most 1", share < most and requests <= 1)


async def memory_growth(ui, emit, most):
    dice, keys, heard = random.Random(0), sorted(ui.table.keys), asyncio.Semaphore(0)
    ui.app.services.keeper.gateway.connection.listeners.append(lambda *_: heard.release())

    async def resident_after(count):
        for _ in range(count // BATCH):
            await emit([(dice.choice(keys), dice.randrange(20_000, 160_000)) for _ in range(BATCH)])
            for _ in range(BATCH):
                await heard.acquire()
        await ui.settled()
        return psutil.Process().memory_info().rss / 1e6

    before, after = await resident_after(WARM_UP_EVENTS), await resident_after(EVENTS)
    figure = f"  memory over {EVENTS:,} events: {before:.0f} to {after:.0f} MB, {after / before - 1:+.1%}"
    return guard(figure, f"under {most:.0%}", after < (1 + most) * before)


async def on_demo(sessions):
    pipe, far_end = multiprocessing.Pipe()
    server = multiprocessing.get_context("spawn").Process(target=serve_demo, args=(far_end, sessions))
    server.start()

    def emit(counts):
        pipe.send(counts)
        return asyncio.to_thread(pipe.recv)

    try:
        async with dashboard(load_config(*pipe.recv())) as ui:
            idle = await idle_load(ui, IDLE_GUARD_ON_DEMO)
            (key, key_met), (event, event_met) = await key_latency(ui), await event_latency(ui, emit)
            memory = await memory_growth(ui, emit, MEMORY_GUARDS[sessions])
            return key, event, [idle, key_met, event_met, memory]
    finally:
        pipe.send(None)
        server.join()


async def on_both_demos():
    (*few, few_met), (*many, many_met) = await on_demo(50), await on_demo(5_000)
    scaling = []
    for name, small, large in zip(("key", "event"), few, many, strict=True):
        ratio, most = large / small, SCALING_GUARDS[name]
        scaling.append(guard(f"{name}, p95 at 5,000 over 50: {ratio:.2f}", f"at most {most}", ratio <= most))
    return few_met + many_met + scaling


async def on_real_gateway():
    async with real_gateway() as rig:
        turns = asyncio.Semaphore(8)

        async def create(user):
            async with turns:
                await user.call("sessions.create", key=user.key)
                await user.inject("Hello.")

        await asyncio.gather(*(create(rig.user(f"chat-{number:04}")) for number in range(REAL_SESSIONS)))
        print(f"OpenClaw {rig.lab.version}:", end=" ")
        async with dashboard(rig.home.config) as ui:
            met = [await idle_load(ui, IDLE_GUARD_ON_REAL), (await key_latency(ui))[1]]
            await ui.press("g")
            return [*met, await real_event_latency(ui, rig)]


async def real_event_latency(ui, rig):
    """From the event's arrival, as the time that the Gateway takes over a patch is not the dashboard's."""
    seconds, heard = [], []
    listeners = ui.app.services.keeper.gateway.connection.listeners
    listeners.insert(0, lambda _, payload: heard.append((time.monotonic(), str(payload))))
    for sample in range(SAMPLES):
        label = f"label-{sample:03}"
        painted = ui.app.frame_where(lambda frame, label=label: label in frame)
        await rig.user("").in_session(ui.table.on_screen[sample % 20]).choose(label=label)
        seconds.append(await painted - next(at for at, payload in heard if label in payload))
        await asyncio.sleep(0.1)
    return latency("event", seconds)[1]


async def benchmark():
    calm_for_frames()  # as the dashboard's command does
    halves = {"demo": on_both_demos, "real": on_real_gateway}
    return [met for name in sys.argv[1:] or halves for met in await halves[name]()]


if __name__ == "__main__":
    run(benchmark)
