"""`python -m tests.lab.crash KEY STEP`: a rollover that dies of SIGKILL just as STEP ends."""

import asyncio
import os
import signal
import sys
from pathlib import Path

from keeper_core import Keeper, Rollover, load_config


async def kill_after(step, key, env):
    command = [sys.executable, "-m", "tests.lab.crash", key, step.value]
    process = await asyncio.create_subprocess_exec(*command, env=env, cwd=Path(__file__).parents[2])
    return await process.wait() == -signal.SIGKILL


async def main(key, step):
    def die(progress):
        if (progress.step.value, progress.state) == (step, "done"):
            os.kill(os.getpid(), signal.SIGKILL)

    async with Keeper(load_config()) as keeper:
        await Rollover(keeper, key, on_progress=die).run()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
