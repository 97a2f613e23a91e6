"""`python -m tests.lab.crash KEY STEP`: a rollover that dies of SIGKILL just as STEP ends."""

import asyncio
import os
import signal
import sys

from keeper_core import Keeper, Rollover, load_config


async def main(key, step):
    def die(progress):
        if (progress.step.value, progress.state) == (step, "done"):
            os.kill(os.getpid(), signal.SIGKILL)

    async with Keeper(load_config()) as keeper:
        print(await Rollover(keeper, key, on_progress=die).run())


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
