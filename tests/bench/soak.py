"""`--watch` on a real Gateway: how soon it acts, then 20 busy sessions through two restarts."""

import asyncio
import itertools
import json
import random
import signal
import time
from collections import Counter
from statistics import median

import psutil

from keeper_core import GatewayError
from keeper_core.gateway.messages import turn_result
from keeper_core.transcript.markers import marker_of
from tests.bench.rig import guard, real_gateway, run, verdict
from tests.lab.relay import Relay
from tests.lab.scene import Scene
from tests.lab.user import eventually

SESSIONS, ROLLOVERS, WARM_UP, RESTARTS_AT = 20, 100, 20, (35, 70)
IDLE_SECONDS, TIME_LIMIT = 2, 1800


class Watch:
    def __init__(self, home):
        self.home, self.actions = home, Counter()

    async def __aenter__(self):
        self.process = await self.home.start("--watch", "--json")
        self._reader = asyncio.create_task(self._read())
        return self

    async def __aexit__(self, *_):
        self.process.send_signal(signal.SIGTERM)
        await self._reader
        assert (await self.process.wait(), await self.process.stderr.read()) == (0, b"")

    async def _read(self):
        async for line in self.process.stdout:
            entry = json.loads(line)
            self.actions[entry.get("action")] += 1
            if entry.get("action") == "stopped":
                print(entry["message"], flush=True)

    async def until(self, rollovers):
        await eventually(lambda: self.actions["rollover"] >= rollovers, TIME_LIMIT)

    @property
    def megabytes(self):
        return psutil.Process(self.process.pid).memory_info().rss / 1e6


async def reaction(rig):
    """From the end of the idle time to the rewind, with the archive's time included."""
    user, delays = rig.user("prompt"), []
    async with Relay(rig.lab.url) as relay:
        rig.home.configure(
            gateway={"url": relay.url}, sessions={user.key: {"min_idle_seconds": IDLE_SECONDS}}
        )
        async with Watch(rig.home) as watch:
            for number in range(1, 11):
                cutover = relay.trap("sessions.rewind")
                await user.say(f"big {number}.", prompt_tokens=240_000)
                eligible_at = (await user.messages())[-1].at + IDLE_SECONDS
                await cutover.sprung.wait()
                delays.append(time.time() - eligible_at)
                await watch.until(number)
    figure = f"from eligible to the cutover: median {median(delays):.2f} s, slowest of 10 {max(delays):.2f} s"
    return guard(figure, "under 0.4 s, and under 1.8 s", median(delays) < 0.4 and max(delays) < 1.8)


async def chatter(user, answered, told, stop):
    """Every other turn makes the session due, and the next may come in the middle of its rollover."""
    dice = random.Random(user.key)
    for turn in itertools.count():
        text = f"{user.key} says {turn}."
        user.model.when(text, prompt_tokens=240_000 if turn % 2 else 9000)
        try:
            result = await turn_result(user.gateway, await user.send(text), 120)
        except GatewayError:
            result = "error"
        (answered if result == "ok" else told).add(text)
        await asyncio.wait([stop], timeout=dice.uniform(1, 40))
        if stop.done():
            return


async def audit(scene):
    """All that was said and kept. Each rollover must have left an intact archive and exactly one note."""
    archives = scene.archives("rollover")
    messages = [
        message for archive in archives for message in archive.messages()
    ] + await scene.user.messages()
    assert not any(archive.verify() for archive in archives)
    assert list(filter(None, map(marker_of, messages))) == [archive.manifest.marker for archive in archives]
    return {message.text for message in messages}


async def soak(rig):
    scenes = [Scene(rig.home, rig.user(f"busy-{number}")) for number in range(SESSIONS)]
    rig.home.configure(sessions={"agent:main:busy-*": {}})
    answered, told, stop = set(), set(), asyncio.Future()
    async with Watch(rig.home) as watch:
        talk = asyncio.gather(*(chatter(scene.user, answered, told, stop) for scene in scenes))
        await watch.until(WARM_UP)
        warm = watch.megabytes
        for rollovers in RESTARTS_AT:
            await watch.until(rollovers)
            await asyncio.to_thread(rig.lab.restart)
        await watch.until(ROLLOVERS)
        stop.set_result(None)
        await talk
        await eventually(lambda: not scenes[0].journal.unfinished_keys(), 300)
        end = watch.megabytes
    assert (await rig.home.run("--run-once")).status == 0
    kept = set().union(*[await audit(scene) for scene in scenes])
    lost = answered - kept
    print(", ".join(f"{watch.actions[action]} {action}" for action in ("rollover", "deferred", "stopped")))
    print(f"{len(answered)} messages answered; {len(told)} senders got an error; lost: {sorted(lost)}")
    memory = f"resident memory {warm:.1f} MB after {WARM_UP} rollovers, {end:.1f} MB at the end"
    return [
        verdict(f"{len(lost)} messages in neither an archive nor a session", "0", not lost),
        guard(f"{memory}: {end / warm - 1:+.1%}", "under 10%", end < 1.1 * warm),
    ]


async def main():
    async with real_gateway() as rig:
        return [await reaction(rig), *await asyncio.wait_for(soak(rig), TIME_LIMIT)]


if __name__ == "__main__":
    run(main)
