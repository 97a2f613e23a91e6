"""A second `spend` against a dry run, with 1,000 sessions on the demo Gateway, turn and turn about."""

import json
import os
import resource
import subprocess
import sys
import time
from statistics import median

from msgspec import structs

from keeper_core.demo import open_demo
from keeper_core.demo.model import Answer, text_message
from keeper_core.state.meter import Meter
from keeper_core.state.store import Store
from tests.bench.rig import run, verdict
from tests.lab.bills import a_year_of_talk

KEY = "agent:main:billing-migration"
SESSIONS, ROUNDS = 1_000, 7
TURNS = (300, *[60] * 4, *[10] * 15, *[1] * 30)  # a few long conversations, and many short ones


def lengthen(world):
    for number, session in enumerate(one for key, one in world.sessions.items() if ":chat-" in key):
        for turn in range(1, TURNS[number % len(TURNS)]):
            at, tokens = session.created_at + 60 * turn, session.tokens
            world.record(session, text_message("user", "Go on."), at)
            world.record_answer(
                session, Answer("Done.", prompt_tokens=tokens + 300, cached_tokens=tokens), at
            )


def timed(config, *arguments):
    """Wall seconds, the command's own CPU seconds, and its answer."""
    command = [sys.executable, "-m", "keeper_tui", "--config", config.path, *arguments, "--json"]
    start, cpu = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    printed = subprocess.check_output(command, env={**config.env, "PATH": os.environ["PATH"]}, timeout=600)
    cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu
    return time.perf_counter() - start, cpu, json.loads(printed)


async def main():
    with open_demo(live=False, extra_sessions=SESSIONS - 12) as demo:
        demo.gateway.apply(lengthen)
        first, _, answer = timed(demo.config, "spend")
        requests = sum(one["requests"] for one in answer["sessions"])
        print(f"the first spend read {requests:,} model calls in {first:.1f} s")
        rounds = [
            (*timed(demo.config, "spend")[:2], *timed(demo.config, "--run-once", "--dry-run")[:2])
            for _ in range(ROUNDS)
        ]
    spend, spend_cpu, dry, dry_cpu = map(median, zip(*rounds, strict=True))
    figure = (
        f"a second spend {spend:.2f} s (CPU {spend_cpu:.2f} s), a dry run {dry:.2f} s (CPU {dry_cpu:.2f} s): "
        f"{spend / dry:.2f} times as long (CPU {spend_cpu / dry_cpu:.2f})"
    )
    return [verdict(figure, "2 or less", spend / dry <= 2), advice_for_a_year()]


def advice_for_a_year():
    """A session with 90,000 model calls on record, against the ten seconds that the replay first took."""
    with open_demo(live=False) as demo:
        meter = Meter.open(Store.from_config(demo.config), KEY)
        meter.add(*(structs.replace(call, model="demo/large") for call in a_year_of_talk().calls))
        meter.save()
        times = {
            name: min(timed(demo.config, "advise", *name.split())[1] for _ in range(3)) for name in ("", KEY)
        }
    figure = f"with 90,000 model calls, `advise` takes {times['']:.2f} s of CPU, and with the key {times[KEY]:.2f} s"
    return verdict(figure, "2 s", max(times.values()) <= 2)


if __name__ == "__main__":
    run(main)
