"""What a user saves with rollovers alone, and with Enter at every question of `init`.

Usage: python -m tests.bench.savings FOLDER [coding|twice|week ...], where FOLDER holds coding.jsonl and
chat-26.jsonl. Each workload is played untouched and with the keeper through one stock Gateway, on Anthropic's API.
The Gateway's clock is moved by libfaketime, which must be installed.
"""

import math
import sys
import tempfile
import time
from collections import Counter
from contextlib import asynccontextmanager
from pathlib import Path

from keeper_core import Keeper, run_once
from tests.bench.rig import real_gateway, run, verdict
from tests.bench.workloads import (
    CHAT,
    CODING,
    DAY,
    LEAST_REREADING,
    RATES,
    UNRECORDED,
    Agent,
    Biller,
    chat_turns,
    coding_turns,
)
from tests.lab.openclaw import merged, on_anthropic
from tests.lab.telegram import Telegram
from tests.lab.user import eventually

WEEK, POINTS, OWNER = 7 * DAY, 5, 11
LOOKS_AFTER = (1, 121, 301)  # seconds after a turn: at once, when it is idle, and when a short cache is cold


class GatewayClock:
    """A clock that can jump ahead. A real Gateway that is started with `env` keeps the same time."""

    def __init__(self, path, offset):
        if not (found := list(Path("/usr/lib").glob("**/faketime/libfaketimeMT.so.1"))):
            sys.exit("This benchmark needs libfaketime. On Debian: apt install libfaketime")
        self.path, options = path, ("FAKETIME_NO_CACHE", "FAKETIME_DONT_FAKE_MONOTONIC", "NO_FAKE_STAT")
        self.env = {"LD_PRELOAD": str(found[0]), "FAKETIME_TIMESTAMP_FILE": str(path)} | dict.fromkeys(
            options, "1"
        )
        self._set(offset)

    def __call__(self):
        return time.time() + self.offset

    def jump_to(self, moment):
        self._set(self.offset + max(0, math.ceil(moment - self())))

    def _set(self, offset):
        self.offset, draft = offset, self.path.with_suffix(".new")
        draft.write_text(f"{offset:+}")
        draft.replace(self.path)


class Play:
    """One run of a workload, in sessions that start empty."""

    def __init__(self, rig, clock, telegram, turns):
        self.rig, self.clock, self.telegram, self.turns = rig, clock, telegram, turns
        self.agent = rig.model.agent = Agent(rig.lab.home / ".openclaw/workspace", turns)
        self.cuts, self.looks = Counter(), []

    async def run(self, name, seconds):
        """Returns the model's bill, by workload."""
        listed = {session.key for session in await self.rig.gateway.sessions()}
        for key in listed.intersection(turn.key for turn in self.turns):
            await self.rig.user(key.split(":")[2]).reset()
        start, model = self.clock(), self.rig.model
        model.bill = Counter()
        for number, turn in enumerate(self.turns):
            await self.pass_time(start + turn.at)
            await self.take(turn, f"(#{start:.0f}-{number})")
        await self.pass_time(start + seconds)
        costs = ", ".join(f"{purpose} ${cost:.2f}" for purpose, cost in model.bill.items())
        print(f"{name}: {costs}; cuts {dict(self.cuts)}, {self.agent.reread:,} tokens read again", flush=True)
        return model.bill.copy()

    async def pass_time(self, until):
        """Heartbeats come when OpenClaw has scheduled them, and the keeper looks as a watcher would."""
        call = self.rig.gateway.connection.read
        while True:
            beat = await eventually(self.heartbeat_job)
            due_at = beat["state"]["nextRunAtMs"] / 1000
            if self.looks and self.looks[0][0] < min(due_at, max(until, self.clock() + 2)):
                at, key = self.looks.pop(0)
                self.clock.jump_to(at)
                await self.look(key)
            elif due_at < until:
                self.clock.jump_to(due_at + 0.1)
                await call("cron.run", {"id": beat["id"], "mode": "due"})
                await eventually(lambda beat=beat: self.has_run(beat))
            else:
                return self.clock.jump_to(until)

    async def heartbeat_job(self):
        jobs = (await self.rig.gateway.connection.read("cron.list", {}))["jobs"]
        return next((job for job in jobs if job["payload"]["kind"] == "heartbeat"), None)

    async def has_run(self, beat):
        state = (await self.heartbeat_job())["state"]
        return state["nextRunAtMs"] > beat["state"]["nextRunAtMs"] and "runningAtMs" not in state

    async def look(self, key):
        if not self.rig.home.config.rules_for(key).managed:
            return
        self.rig.model.workload = key
        async with Keeper(self.rig.home.config, clock=self.clock) as keeper:
            [result] = await run_once(keeper, only=key)
        action = result.outcome.action
        assert action != "stopped", result.outcome.reason
        if action in LEAST_REREADING:
            self.cuts[f"{action} of {key.split(':')[2]}"] += 1
            if key == CODING:
                self.agent.owed = LEAST_REREADING[action]

    async def take(self, turn, cue):
        model, user = self.rig.model, self.rig.user(turn.key.split(":")[2])
        model.cue, model.workload, model.replies = cue, turn.key, self.agent.replies(turn)
        if turn.key == CHAT:
            self.telegram.write(OWNER, f"{turn.prompt} {cue}")
        else:
            await user.send(f"{turn.prompt} {cue}")
        await eventually(lambda: not model.replies, 600)
        await user.until_idle()
        others = [look for look in self.looks if look[1] != turn.key]
        self.looks = sorted([*others, *((self.clock() + after, turn.key) for after in LOOKS_AFTER)])


@asynccontextmanager
async def playing(turns, seconds):
    """Gives a Gateway, and a function that plays the turns through it. The first run ends at about the real now."""
    with tempfile.TemporaryDirectory() as scratch:
        clock, telegram = GatewayClock(Path(scratch, "clock"), -round(seconds)), Telegram()
        model = Biller(clock)
        chat = {
            "channels": {"telegram": telegram.channel_config},
            "commands": {"ownerAllowFrom": [f"telegram:{OWNER}"]},
        }
        config, env = (
            merged(on_anthropic(model, cost=RATES), chat),
            clock.env | {"OPENCLAW_SKIP_CHANNELS": "0"},
        )
        async with real_gateway(model=model, config=config, env=env) as rig:
            home = rig.home
            (home.folder / ".openclaw").symlink_to(rig.lab.home / ".openclaw")
            home.env |= {
                "OPENCLAW_GATEWAY_PORT": str(rig.lab.port),
                "PATH": scratch,
            }  # so it starts no service
            yield rig, lambda name: Play(rig, clock, telegram, turns).run(name, seconds)


async def succeed(home, *words, **options):
    finished = await home.run(*words, **options)
    assert finished.status == 0, finished.stderr
    return finished


def saved(before, after):
    return 100 * (1 - after / before)


async def coding(folder, times, aim):
    """The coding conversation alone, with the short cache."""
    turns = list(coding_turns(folder / "coding.jsonl", times))
    async with playing(turns, turns[-1].at + 600) as (rig, play):
        before = (await play("untouched"))[CODING]
        await succeed(rig.home, "manage", CODING, "--economy")
        rolled = (await play("rollovers alone"))[CODING]
        await succeed(rig.home, "companion", "install", "--compaction", "--yes")
        compacted = (await play("compaction"))[CODING]
    figure = f"{times} x coding: rollovers {saved(before, rolled):.1f}%, compaction {saved(before, compacted):.1f}%"
    return [verdict(figure, f"{aim}%", saved(before, compacted) >= aim)]


async def week(folder):
    """A week with the coding conversation, a light chat and the stock heartbeats."""
    turns = sorted(
        [*coding_turns(folder / "coding.jsonl"), *chat_turns(folder / "chat-26.jsonl", WEEK // DAY)]
    )
    async with playing(turns, WEEK) as (rig, play):
        before, home = await play("untouched"), rig.home
        home.config_path.unlink()
        spent = (await succeed(home, "spend", "--json")).json["totals"][0]["cost"]
        savings = [
            one for one in (await succeed(home, "advise", "--json")).json["savings"] if one["recommended"]
        ]
        print(*(f"advised: ${one['amount']:.2f} {one['key']} {one['summary']}" for one in savings), sep="\n")
        finished = await succeed(home, "init", typing=b"\n" * 10)
        print(finished.stderr, finished.stdout, flush=True)
        after = await play("after init")
    gain, forecast = saved(before.total(), after.total()), 100 * sum(one["amount"] for one in savings) / spent
    recorded = before.total() - before[UNRECORDED]
    return [
        verdict(f"spend says ${spent:.2f}", f"the model's ${recorded:.2f}", abs(spent - recorded) < 0.01),
        verdict(f"${before.total():.2f} fell to ${after.total():.2f}, by {gain:.1f}%", "60%", gain >= 60),
        verdict(
            f"the forecast was {forecast:.1f}%", f"within {POINTS} points", abs(forecast - gain) <= POINTS
        ),
    ]


async def benchmark():
    folder = Path(sys.argv[1])
    workloads = {
        "coding": lambda: coding(folder, 1, aim=33),
        "twice": lambda: coding(folder, 2, aim=50),
        "week": lambda: week(folder),
    }
    return [met for name in sys.argv[2:] or workloads for met in await workloads[name]()]


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    run(benchmark)
