"""What an idle companion adds to a turn. It is installed and uninstalled in turn, so that drift cancels out."""

import time
from statistics import median

from keeper_core.gateway.messages import turn_result
from tests.bench.rig import guard, real_gateway, run

ROUNDS, WARM_UP, TURNS = ("install", "uninstall", "uninstall", "install") * 2, 5, 20


async def main():
    times = {"install": [], "uninstall": []}
    async with real_gateway() as rig:
        for number, action in enumerate(("uninstall", *ROUNDS)):
            assert (await rig.home.run("companion", action, "--yes")).status == 0
            user = rig.user(f"round-{number}")
            for turn in range(WARM_UP + TURNS):
                began = time.perf_counter()
                await turn_result(user.gateway, await user.send(f"Turn {turn}."), 120)
                if number and turn >= WARM_UP:
                    times[action].append(time.perf_counter() - began)
                await user.until_idle()
    with_it, without = map(median, times.values())
    figure = (
        f"a turn takes {with_it:.3f} s with it and {without:.3f} s without: {with_it / without:.3f} times"
    )
    return [guard(figure, "1.08 or less", with_it / without <= 1.08)]


if __name__ == "__main__":
    run(main)
