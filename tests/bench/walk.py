"""`python -m tests.bench.walk [STEPS [RELEASE [SEED]]]`: the random walk on real Gateways, two of each release."""

import asyncio
import sys
import tempfile
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from tests.lab.demo import LabDemo
from tests.lab.install import VERSIONS
from tests.lab.model import ModelServer
from tests.lab.openclaw import RealGateway
from tests.lab.profiles import two_profiles
from tests.lab.walk import walk

STEPS_PER_SEED = 100  # each on a key of its own, so that a failure is short to repeat


async def walk_on(release, steps, first_seed):
    tally, failures = Counter(), 0
    with ExitStack() as stack:
        folder, model = Path(stack.enter_context(tempfile.TemporaryDirectory())), ModelServer()
        stack.callback(model.stop)
        labs = []
        for name in "ab":
            lab = (
                LabDemo(folder / name, model)
                if release == "demo"
                else RealGateway(release, folder / name, model)
            )
            labs.append(await asyncio.to_thread(lab.start))
            stack.callback(lab.stop)
        for seed in range(first_seed, first_seed + max(1, steps // STEPS_PER_SEED)):
            async with two_profiles(*labs, model, folder / str(seed)) as scenes:
                try:
                    tally += await walk(scenes, seed, min(steps, STEPS_PER_SEED))
                    print(f"{release}: seed {seed} holds", flush=True)
                except AssertionError as failure:
                    failures += 1
                    print(f"{release}: {failure}", flush=True)
    print(f"{release}: {failures} failures;", ", ".join(f"{name} {n}" for name, n in sorted(tally.items())))
    return failures


async def main(steps="1000", release=None, seed="1"):
    releases = [release] if release else VERSIONS
    return any(await asyncio.gather(*(walk_on(one, int(steps), int(seed)) for one in releases)))


if __name__ == "__main__":
    sys.exit(asyncio.run(main(*sys.argv[1:])))
