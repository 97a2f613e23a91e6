"""The archive's time against bare paging, and its memory at ten times the size."""

import asyncio
import json
import random
import sys
import tempfile
import time
from statistics import median

from keeper_core import Keeper
from keeper_core.gateway.history import Transcript
from keeper_core.rollover.archive_writer import write_archive
from tests.bench.rig import guard, prose, real_gateway, run, usage_of

MESSAGE_CHARS, MESSAGES, ROUNDS = 100_000, 400, 5


async def bare_paging(keeper, key):
    """The obvious script. It neither syncs nor hashes, and it misses what paging hides."""
    page = {"hasMore": True, "nextOffset": 0}
    with tempfile.TemporaryFile("w") as file:
        while page["hasMore"]:
            params = {"sessionKey": key, "offset": page["nextOffset"], "limit": 1000, "maxChars": 500_000}
            page = await keeper.gateway.connection.read("chat.history", params)
            file.writelines(json.dumps(message) + "\n" for message in page["messages"])


async def archiving(keeper, key):
    transcript = Transcript(keeper.gateway, await keeper.gateway.session(key))
    archive = await write_archive(keeper.store, transcript, now=time.time())
    assert archive.manifest.size > MESSAGES * MESSAGE_CHARS


async def seconds(work):
    start = time.perf_counter()
    await work
    return time.perf_counter() - start


async def fill(user, messages):
    dice = random.Random(messages)
    await user.say(f"start of {user.key}", prompt_tokens=240_000)
    for _ in range(messages):
        await user.inject(prose(dice, MESSAGE_CHARS))


async def peak_of_rollover(home, key):
    keeper = [sys.executable, "-m", "keeper_tui", "--run-once", "--json", "--session", key, "--force"]
    return 1e6 * (await asyncio.to_thread(usage_of, keeper, home.env))[1]


async def main():
    # OpenClaw would index each new message for its memory search, which runs out of memory on the way.
    async with real_gateway(config={"memory": {"search": {"enabled": False}}}) as rig:
        small, large = rig.user("small"), rig.user("large")
        await fill(small, MESSAGES)
        async with Keeper(rig.home.config) as keeper:
            _warm_up, *rounds = [
                (await seconds(archiving(keeper, small.key)), await seconds(bare_paging(keeper, small.key)))
                for _ in range(1 + ROUNDS)
            ]
        ours, bare = map(median, zip(*rounds, strict=True))
        figure = f"40 MB: archive {ours:.2f} s, bare paging {bare:.2f} s: {ours / bare:.2f} times"
        speed = guard(figure, "1.15 or less", ours / bare <= 1.15)

        low = await peak_of_rollover(rig.home, small.key)
        await fill(large, 10 * MESSAGES)
        high = await peak_of_rollover(rig.home, large.key)
    figure = f"peak memory of a rollover: {low / 1e6:.0f} MB at 40 MB, {high / 1e6:.0f} MB at 400 MB"
    return [speed, guard(f"{figure}: {high / low:.2f} times", "under 2", high / low < 2)]


if __name__ == "__main__":
    run(main)
