"""What a user saves who runs `init` and takes every recommendation.

Usage: python -m tests.bench.savings FOLDER [DAYS], where FOLDER holds coding.jsonl and chat-26.jsonl. A week with
that coding conversation, a light chat and the stock heartbeats is played twice through one stock Gateway.
The Gateway's clock is moved by libfaketime, which must be installed.
"""

import json
import math
import os
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from keeper_core import Keeper, run_once
from keeper_core.transcript.markers import NOTE_OPENING
from keeper_core.transcript.messages import Message
from tests.bench.rig import real_gateway, run, verdict
from tests.lab.model import ModelServer, Reply, newest_input
from tests.lab.openclaw import lab_model
from tests.lab.telegram import Telegram
from tests.lab.user import eventually

DAY, CACHE_SECONDS, POINTS, OWNER = 86_400, 300, 5, 11
# Claude Opus, as in the recording. The lab's protocol has no cache writes, so input carries their price.
RATES = {"input": 6.25, "cacheRead": 0.5, "output": 25}
CHAT_HOURS, TURNS_A_SITTING = (1, 5, 12), 4
REREAD_FILES, REREAD_CHARS, FILE_CHARS = 2, 20_000, 40_000
CODING, CHAT = "agent:main:coding", "agent:main:main"
UNRECORDED = "calls that OpenClaw does not record"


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


class Turn(NamedTuple):
    at: float  # in seconds from the start of the week
    key: str
    prompt: str
    steps: list[tuple[str, int]]  # what each tool call adds to the context, and the model's output tokens
    answer: tuple[str, int]


def coding_turns(path):
    """Each recorded tool call becomes the reading of a file that holds the call and its result."""
    messages, turns = [Message.from_line(line) for line in path.read_bytes().splitlines()], []
    for message in messages:
        if message.is_user:
            turns.append([message])
        elif turns:
            turns[-1].append(message)
    for prompt, *rest in turns:
        steps = []
        for message in rest:
            if message.raw["role"] == "assistant":
                steps.append(["", message.usage.output, message.text])
            if steps:
                steps[-1][0] += json.dumps(message.raw.get("content"), ensure_ascii=False).replace(
                    "\\n", "\n"
                )
        *work, (_, output, answer) = steps or [["", 1, ""]]
        work = [(text[:FILE_CHARS], tokens) for text, tokens, _ in work]
        yield Turn(
            7_200 + prompt.at - messages[0].at,
            CODING,
            prompt.text.lstrip("/"),
            work,
            (answer or "Done.", output),
        )


def chat_turns(path, days):
    texts = iter(Message.from_line(line).text for line in path.read_bytes().splitlines())
    for start in (day * DAY + hour * 3_600 for day in range(days) for hour in CHAT_HOURS):
        for number in range(TURNS_A_SITTING):
            prompt, answer = next(texts), next(texts)
            yield Turn(start + 90 * number, CHAT, prompt, [], (answer, len(answer) // 4))


class Player(ModelServer):
    """Bills a quarter of the characters that it is sent, with a prefix cache that lasts five minutes."""

    def __init__(self, clock):
        super().__init__()
        self.clock, self.cache, self.bill, self.calls = clock, [], Counter(), Counter()
        self.script, self.cue, self.workload = [], None, ""

    def take(self, request):
        sent, newest = (
            json.dumps([request.get("tools"), request["messages"]], ensure_ascii=False),
            newest_input(request),
        )
        if self.script and self.cue in newest:
            reply, purpose = self.script.pop(0), self.workload
        elif NOTE_OPENING in newest:
            reply, purpose = Reply(), self.workload
        else:
            reply, purpose = Reply("NO_REPLY"), background_purpose(newest)
        self.cache = [(at, text) for at, text in self.cache if self.clock() - at < CACHE_SECONDS]
        shared = max((len(os.path.commonprefix([sent, text])) for _, text in self.cache[-6:]), default=0)  # noqa: RUF071
        self.cache.append((self.clock(), sent))
        reply.prompt_tokens, reply.cached_tokens = len(sent) // 4, shared // 4
        fresh = reply.prompt_tokens - reply.cached_tokens
        cost = (
            fresh * RATES["input"]
            + reply.cached_tokens * RATES["cacheRead"]
            + reply.output_tokens * RATES["output"]
        )
        self.bill[purpose] += cost / 1e6
        self.calls[purpose] += 1
        self.metered.clear()
        return reply


def background_purpose(prompt):
    if prompt.startswith("[cron:"):
        return "OpenClaw's own jobs"
    return "heartbeats" if "heartbeat" in prompt.lower()[-3000:] else UNRECORDED


class Week:
    def __init__(self, rig, clock, telegram, *, has_keeper):
        self.rig, self.clock, self.telegram, self.has_keeper = rig, clock, telegram, has_keeper
        self.rollovers, self.rereads, self.spoke = Counter(), set(), {}

    async def play(self, turns, days):
        """Returns the model's bill, by workload."""
        start, model = self.clock(), self.rig.model
        model.bill, model.calls = Counter(), Counter()
        for number, turn in enumerate(turns):
            await self.pass_time(start + turn.at)
            await self.take(turn, f"(#{start:.0f}-{number})")
        await self.pass_time(start + days * DAY)
        print("model calls:", dict(model.calls), flush=True)
        return model.bill

    async def pass_time(self, until):
        """Heartbeats come when OpenClaw has scheduled them, and the keeper looks once a pause has cooled the cache."""
        call = self.rig.gateway.connection.read
        while True:
            beat = await eventually(self.heartbeat_job)
            looks = {key: min(at + CACHE_SECONDS + 1, until - 1) for key, at in self.spoke.items()}
            due_at = beat["state"]["nextRunAtMs"] / 1000
            if looks and min(looks.values()) < due_at:
                self.clock.jump_to(looks[key := min(looks, key=looks.get)])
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
        del self.spoke[key]
        self.rig.model.workload = key
        async with Keeper(self.rig.home.config, clock=self.clock) as keeper:
            [result] = await run_once(keeper, only=key)
        assert result.outcome.action != "stopped", result.outcome.reason
        if result.outcome.action == "rollover":
            self.rollovers[key] += 1
            self.rereads |= {key} & {CODING}

    async def take(self, turn, cue):
        model, steps = self.rig.model, turn.steps
        if steps and turn.key in self.rereads:
            self.rereads.remove(turn.key)
            steps = [
                ("a line of a file that was read before\n" * (REREAD_CHARS // 38), 30)
            ] * REREAD_FILES + steps
        model.cue, model.workload, model.script = cue, turn.key, []
        for number, (text, tokens) in enumerate(steps):
            path = self.rig.lab.home / f".openclaw/workspace/step-{number}.txt"
            path.write_text(f"{cue}\n{text}")
            model.script.append(Reply(tool=("read", {"path": str(path)}), output_tokens=tokens))
        model.script.append(Reply(turn.answer[0], output_tokens=turn.answer[1]))
        user = self.rig.user(turn.key.split(":")[2])
        if turn.key == CHAT:
            self.telegram.write(OWNER, f"{turn.prompt} {cue}")
        else:
            await user.send(f"{turn.prompt} {cue}")
        await eventually(lambda: not model.script, 600)
        await user.until_idle()
        if self.has_keeper:
            self.spoke[turn.key] = self.clock()


async def benchmark():
    folder, days = Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 7
    turns = sorted([*coding_turns(folder / "coding.jsonl"), *chat_turns(folder / "chat-26.jsonl", days)])
    with tempfile.TemporaryDirectory() as scratch:
        clock, telegram = GatewayClock(Path(scratch, "clock"), -days * DAY), Telegram()
        config = {
            "models": {"providers": {"lab": {"models": [lab_model("small", cost=RATES)]}}},
            "channels": {"telegram": telegram.channel_config},
            "commands": {"ownerAllowFrom": [f"telegram:{OWNER}"]},
        }
        env = clock.env | {"OPENCLAW_SKIP_CHANNELS": "0"}
        async with real_gateway(model=Player(clock), config=config, env=env) as rig:
            before = await Week(rig, clock, telegram, has_keeper=False).play(turns, days)
            print("untouched:", dict(before), flush=True)
            spent, forecast = await set_up(rig, scratch)
            for key in (CODING, CHAT):
                await rig.user(key.split(":")[2]).reset()
            week = Week(rig, clock, telegram, has_keeper=True)
            after = await week.play(turns, days)
    for name, cost in before.items():
        print(f"{name}: ${cost:.2f} -> ${after[name]:.2f}, {week.rollovers[name]} rollovers")
    saved, recorded = 100 * (1 - after.total() / before.total()), before.total() - before[UNRECORDED]
    return [
        verdict(f"spend says ${spent:.2f}", f"the model's ${recorded:.2f}", abs(spent - recorded) < 0.01),
        verdict(f"${before.total():.2f} fell to ${after.total():.2f}, by {saved:.1f}%", "50%", saved >= 50),
        verdict(
            f"the forecast was {forecast:.1f}%", f"within {POINTS} points", abs(forecast - saved) <= POINTS
        ),
    ]


async def set_up(rig, empty_folder):
    """Press Enter at each question of `init`. Returns the bill so far, and the share that `advise` would save."""
    home = rig.home
    home.config_path.unlink()
    (home.folder / ".openclaw").symlink_to(rig.lab.home / ".openclaw")
    home.env |= {"OPENCLAW_GATEWAY_PORT": str(rig.lab.port), "PATH": empty_folder}  # so it starts no service
    spent = (await home.run("spend", "--json")).json["totals"][0]["cost"]
    savings = (await home.run("advise", "--json")).json["savings"]
    print(
        *(f"advised: ${saving['amount']:.2f} {saving['key']} {saving['summary']}" for saving in savings),
        sep="\n",
    )
    finished = await home.run("init", typing=b"\n" * 10)
    print(finished.stderr, finished.stdout, flush=True)
    return spent, 100 * sum(saving["amount"] for saving in savings if saving["recommended"]) / spent


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    run(benchmark)
