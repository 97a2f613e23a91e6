"""On the demo: a second `spend` against a dry run with 1,000 sessions, and a year's ledger against a month's."""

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
from keeper_core.state.ledger import open_ledger
from keeper_core.state.ledger_rows import About
from keeper_core.state.meter import Meter, save
from keeper_core.state.store import Store
from tests.bench.rig import guard, run, usage_of, verdict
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
    return [guard(figure, "1.8 or less", spend / dry <= 1.8), *a_year_against_a_month()]


def fill(demo, days):
    """So many days of a year with 90,000 calls: two thirds in one conversation, the rest in 5,000 subagents."""
    store, now = Store.from_config(demo.config), time.time()
    talk = a_year_of_talk().calls[: 60_000 * days // 365]
    step = days * 86_400 / len(talk)
    talk = [
        structs.replace(call, model="demo/large", at=now - step * (len(talk) - n))
        for n, call in enumerate(talk)
    ]
    with open_ledger(store) as file:
        meters = [Meter(file, KEY)]
        meters[0].add_calls(talk)
        for start in range(0, len(talk), 12):
            meters.append(Meter(file, f"agent:main:subagent:{start}"))
            meters[-1].add(About(parent=KEY))
            meters[-1].add_calls(structs.replace(call, note="") for call in talk[start : start + 6])
        save(*meters)


def cpu_and_memory(config, arguments):
    command = [sys.executable, "-m", "keeper_tui", "--config", config.path, *arguments]
    env = {**config.env, "PATH": os.environ["PATH"]}
    question = json.dumps({"kind": "command", "sessionKey": KEY}).encode()
    runs = [usage_of(command, env, question) for _ in range(4)]
    return tuple(map(min, zip(*runs[1:], strict=True)))


def a_year_against_a_month():
    commands = {
        "status": ["status"],
        "/keeper": ["companion", "answer"],
        "a week's spend": ["spend", "--since", "7d"],
        "advise": ["advise"],
        "advise KEY": ["advise", KEY],
    }
    found = {}
    for days in (30, 365):
        with open_demo(live=False) as demo:
            fill(demo, days)
            found[days] = {name: cpu_and_memory(demo.config, words) for name, words in commands.items()}
    for name in commands:
        (month_cpu, month_peak), (cpu, peak) = found[30][name], found[365][name]
        figure = (
            f"{name}: a month {month_cpu:.2f} s and {month_peak:.0f} MB, a year {cpu:.2f} s and {peak:.0f} MB"
        )
        if name.startswith("advise"):
            yield verdict(figure, "2 s", cpu <= 2)
        else:
            yield guard(figure, "1.2 times or less", max(cpu / month_cpu, peak / month_peak) <= 1.2)


if __name__ == "__main__":
    run(main)
