"""Four reads at one and ten times the size. On 2026.7.1, whose transcript files can be filled directly."""

import json
import random
import time
from dataclasses import replace
from statistics import median

from keeper_core import Keeper
from keeper_core.gateway.history import Transcript, file_entries, transcript_file
from keeper_core.rollover.archive_writer import write_archive
from tests.bench.rig import guard, prose, real_gateway, run
from tests.lab.install import OLD
from tests.lab.user import unique

LARGE_CHARS, HEARTBEAT = 200_000, "[OpenClaw heartbeat poll]"
ROUNDS = 5


async def repeat_turn(user, prompt, reply, times):
    """One real turn, and then copies of its two entries, as so many turns would take too long."""
    await user.say(prompt, reply)
    path = transcript_file(user.gateway, await user.gateway.session(user.key))
    entries = [entry for _, entry in file_entries(path)]
    parent, turn = entries[-1]["id"], [entry for entry in entries if entry["type"] == "message"][-2:]
    with path.open("a") as file:
        for entry in turn * (times - 1):
            copy = {**entry, "id": unique("copy"), "parentId": parent}
            file.write(json.dumps(copy) + "\n")
            parent = copy["id"]


async def timed(work):
    """The result, and the seconds that the keeper computed and that it took in all."""
    computed, passed = time.process_time(), time.perf_counter()
    return await work, (time.process_time() - computed, time.perf_counter() - passed)


async def large_messages(keeper, user, size):
    await repeat_turn(user, unique("go"), prose(random.Random(0), LARGE_CHARS), size * 10**6 // LARGE_CHARS)
    transcript = Transcript(keeper.gateway, await keeper.gateway.session(user.key))
    archive, seconds = await timed(write_archive(keeper.store, transcript, now=time.time()))
    assert archive.manifest.size > size * 10**6
    return seconds


async def behind_heartbeats(keeper, user, size):
    await user.say(unique("the-last-request"))
    spoke_at = (await keeper.examine(user.key)).idle_since
    await repeat_turn(user, HEARTBEAT, "HEARTBEAT_OK", size)
    seen, seconds = await timed(keeper.examine(user.key))
    assert (seen.activity.total, seen.idle_since) == (2 + 2 * size, spoke_at)
    return seconds


async def after_each_turn(keeper, user, prompt, reply, **how):
    seen, turns = await keeper.examine(user.key), []
    for _ in range(1 + ROUNDS):  # the first may read it all
        await user.say(prompt, reply, **how)
        seen, seconds = await timed(keeper.examine(user.key, seen.facts.reading))
        turns.append(seconds)
    return seen, [median(kind) for kind in zip(*turns[1:], strict=True)]


async def one_more_heartbeat(keeper, user, size):
    await behind_heartbeats(keeper, user, size)
    seen, seconds = await after_each_turn(keeper, user, HEARTBEAT, "HEARTBEAT_OK")
    assert seen.activity.spoke_at
    return seconds


async def suspect_count(keeper, user, size):
    await repeat_turn(user, unique("go"), prose(random.Random(0), 150), size)
    seen, seconds = await after_each_turn(keeper, user, unique("more"), "Done.", prompt_tokens=900_000)
    assert seen.count.trust == "suspect"
    return seconds


async def main():
    verdicts = []
    async with real_gateway(OLD) as rig, Keeper(rig.home.config) as keeper:
        described = keeper.gateway.session

        async def with_a_wrong_window(key):
            """A real window that small would have OpenClaw compact the session."""
            return replace(await described(key), window=800_000)

        keeper.gateway.session = with_a_wrong_window
        for read, size, unit, most in [
            (large_messages, 10, "MB", 11),
            (behind_heartbeats, 1_500, "heartbeats", 5.5),
            (one_more_heartbeat, 1_500, "heartbeats", 1.2),
            (suspect_count, 300, "turns", 1.6),
        ]:
            sizes = size, 10 * size
            low, high = [await read(keeper, rig.user(unique("scale")), one) for one in sizes]
            for one, (computed, passed) in zip(sizes, (low, high), strict=True):
                print(
                    f"{read.__name__}, {one:,} {unit}: {computed * 1000:,.1f} ms of CPU, {passed:.2f} s in all"
                )
            ratio = high[0] / low[0]
            verdicts.append(
                guard(f"{read.__name__}: {ratio:.1f} times the CPU", f"under {most}", ratio < most)
            )
    return verdicts


if __name__ == "__main__":
    run(main)
