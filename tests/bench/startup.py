"""A dry run against OpenClaw's own session list, on the same Gateway, turn and turn about."""

import subprocess
import sys
import time
from statistics import median

from tests.bench.rig import guard, real_gateway, run

SESSIONS, MANAGED, ROUNDS = 20, 3, 9


def seconds(command, env):
    start = time.perf_counter()
    listed = subprocess.run(command, env=env, check=True, capture_output=True, timeout=120).stdout
    assert f"agent:main:s{SESSIONS - 1}".encode() in listed
    return time.perf_counter() - start


async def main():
    async with real_gateway() as rig:
        for number in range(SESSIONS):
            await rig.user(f"s{number}").say(f"hello {number}", prompt_tokens=240_000 - 10_000 * number)
        rig.home.configure(sessions={f"agent:main:s{number}": {} for number in range(MANAGED)})
        keeper = [sys.executable, "-m", "keeper_tui", "--run-once", "--dry-run", "--json"], rig.home.env
        openclaw = [rig.lab.program, "sessions", "--json"], rig.lab.env
        _warm_up, *rounds = [(seconds(*keeper), seconds(*openclaw)) for _ in range(1 + ROUNDS)]
    ours, theirs = map(median, zip(*rounds, strict=True))
    figure = (
        f"dry run {ours:.2f} s, `openclaw sessions --json` {theirs:.2f} s: {theirs / ours:.1f} times as fast"
    )
    return [guard(figure, "5.5 or more", theirs / ours >= 5.5)]


if __name__ == "__main__":
    run(main)
