"""What 30 and 300 generations cost the Gateway in disk and in time, with the default cutover."""

import asyncio
import random
import time
from statistics import median

from tests.bench.rig import guard, prose, real_gateway, run
from tests.lab.scene import Scene

FEW, MANY, CHARS = 30, 300, 100_000


def megabytes(lab):
    """Measured with the Gateway stopped, so that no write-ahead log counts."""
    lab.stop()
    size = sum(path.stat().st_size for path in (lab.home / ".openclaw/agents").rglob("*") if path.is_file())
    return size / 1e6


async def main():
    dice, times, stored = random.Random(0), [], {}
    async with real_gateway() as rig:
        scene = Scene(rig.home, rig.user("long"))
        scene.configure({"note": {}})
        for generation in range(1, MANY + 1):
            request, answer = prose(dice, CHARS), prose(dice, CHARS)
            rig.model.when(request[:200], text=answer)
            assert await scene.user.say(request) == "ok"
            start = time.perf_counter()
            outcome = await scene.roll()
            assert outcome.action == "rollover", outcome.reason
            times.append(time.perf_counter() - start)
            del rig.model.requests[:], rig.model.metered[:]
            if generation in (FEW, MANY):
                said = sum(archive.manifest.size for archive in scene.archives()) / 1e6
                stored[generation] = await asyncio.to_thread(megabytes, rig.lab)
                print(
                    f"{generation} generations: {said:.1f} MB of transcript, {stored[generation]:.1f} MB in the "
                    f"Gateway's store; the last five rollovers took {median(times[-5:]):.2f} s each",
                    flush=True,
                )
                await asyncio.to_thread(rig.lab.start)
    growth = stored[MANY] / stored[FEW]
    return [guard(f"the store grew {growth:.1f} times", f"{MANY // FEW} at most", growth <= MANY / FEW)]


if __name__ == "__main__":
    run(main)
