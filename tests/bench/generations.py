"""What 30 generations cost the Gateway in disk and in turn time, by rewind and by reset. It has no target."""

import asyncio
import random
import time
from statistics import median

from tests.bench.rig import prose, real_gateway, run
from tests.lab.scene import Scene

GENERATIONS, TURNS, CHARS = 30, 4, 25_000


def megabytes(lab):
    """Measured with the Gateway stopped, so that no write-ahead log counts."""
    lab.stop()
    size = sum(path.stat().st_size for path in (lab.home / ".openclaw/agents").rglob("*") if path.is_file())
    return size / 1e6


async def measure(cutover):
    dice, turn_times, rollover_times = random.Random(0), [], []
    async with real_gateway() as rig:
        scene = Scene(rig.home, rig.user("long"))
        scene.configure({"note": {}}, cutover=cutover)
        await rig.user("warm-up").say("hello")
        for _ in range(GENERATIONS):
            for _ in range(TURNS):
                request, answer = prose(dice, CHARS), prose(dice, CHARS)
                rig.model.when(request[:200], text=answer)
                start = time.perf_counter()
                assert await scene.user.say(request) == "ok"
                turn_times.append(time.perf_counter() - start)
            start = time.perf_counter()
            assert (await scene.roll()).cutover == cutover
            rollover_times.append(time.perf_counter() - start)
        said = sum(archive.manifest.size for archive in scene.archives()) / 1e6
        stored = await asyncio.to_thread(megabytes, rig.lab)
    print(
        f"{cutover}: {said:.1f} MB of transcript, {stored:.1f} MB in the Gateway's store; "
        f"first 5 and last 5 generations: a turn {ends(turn_times)}, a rollover {ends(rollover_times)}",
        flush=True,
    )


def ends(times):
    sixth = len(times) // 6
    return f"{median(times[:sixth]):.2f} s and {median(times[-sixth:]):.2f} s"


async def main():
    for cutover in ("rewind", "reset"):
        await measure(cutover)
    return []


if __name__ == "__main__":
    run(main)
