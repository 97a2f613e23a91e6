"""Peak memory on the demo: archiving an ended generation of 400 MB, and rolling 20,000 job posts over."""

import os
import random
import sys

from keeper_core.demo import changes, open_demo
from keeper_core.demo.model import Answer, text_message
from tests.bench.rig import guard, prose, run, usage_of

KEY = "agent:main:bench"


def peak(demo, *arguments):
    command = [sys.executable, "-m", "keeper_tui", "--config", demo.config.path, *arguments]
    return usage_of(command, {**demo.config.env, "PATH": os.environ["PATH"]})[1]


def begin(world):
    session = world.find_or_create(KEY)
    world.record(session, text_message("user", "Report to me here."))
    world.record_answer(session, Answer("I will.", prompt_tokens=20_000))


def post(demo, count, chars):
    dice = random.Random(count)
    for text in (prose(dice, chars) for _ in range(count)):
        demo.gateway.apply(lambda world, text=text: changes.inject(world, KEY, text))


def of_an_ended_generation(megabytes):
    with open_demo(live=False) as demo:
        demo.gateway.apply(begin)
        peak(demo, "manage", KEY)
        peak(demo, "--run-once", "--session", KEY)
        post(demo, 10 * megabytes, 100_000)
        demo.gateway.apply(lambda world: (changes.reset(world, KEY), begin(world)))
        found = peak(demo, "--run-once", "--session", KEY)
        [archived] = demo.config.state_dir.glob("**/*-bench-*/0001-*/transcript.jsonl")
        assert archived.stat().st_size > megabytes * 1e6
        return found


def of_job_posts(count):
    with open_demo(live=False) as demo:
        demo.gateway.apply(begin)
        post(demo, count, 1_000)
        return peak(demo, "rollover", KEY, "--yes")


async def main():
    verdicts = []
    for name, measure, size, most in (
        ("MB that have ended", of_an_ended_generation, 40, 1.15),
        ("posts", of_job_posts, 2_000, 1.7),
    ):
        low, high = measure(size), measure(10 * size)
        figure = f"{low:.0f} MB for {size:,} {name}, and {high:.0f} MB for ten times as much"
        verdicts.append(guard(figure, f"under {most} times", high / low < most))
    return verdicts


if __name__ == "__main__":
    run(main)
