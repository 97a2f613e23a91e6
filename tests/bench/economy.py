"""A recorded conversation's growth, pauses and cache misses, played through a real Gateway.

Usage: python -m tests.bench.economy TRANSCRIPT.jsonl, such as one of your own archives. It is played once
unmanaged, and once in a fresh session with `economy`, which then knows nothing of the first play.
"""

import json
import sys
import time
from pathlib import Path

from keeper_core import Keeper, run_once
from keeper_core.cost.history import TYPICAL_REREADING
from keeper_core.cost.prices import PriceBook
from keeper_core.cost.spend import Spend
from keeper_core.transcript.calls import calls_among
from keeper_core.transcript.markers import NOTE_OPENING
from keeper_core.transcript.messages import Message
from tests.bench.rig import real_gateway, run, verdict
from tests.lab.model import ModelServer, Reply, newest_input
from tests.lab.openclaw import lab_model

POINTS, NOTE_CHARS = 5, 16_000


class Player(ModelServer):
    """Reports the recorded growth on top of the context that it is really sent, and the recorded misses.

    After a note the context is the first prompt and a note that fills its budget. The agent then reads
    TYPICAL_REREADING tokens again, as the advice assumes.
    """

    def begin(self, recorded, note_tokens):
        self.script, self.start = list(recorded), recorded[0].prompt + note_tokens
        self.context, self.rereading, self.metered = 0, 0, []

    def take(self, request):
        if NOTE_OPENING in newest_input(request).partition("Step ")[0] and not self.rereading:
            self.context, self.rereading = self.start, TYPICAL_REREADING
            return Reply(prompt_tokens=self.start, output_tokens=100)
        one = self.script.pop(0)
        cached = self.context * one.cached // one.before if one.before else 0
        self.context, self.rereading = self.context + self.rereading + one.prompt - one.before, 0
        goes_on = self.script and not self.script[0].opens_turn
        return Reply(
            prompt_tokens=self.context,
            cached_tokens=min(cached, self.context),
            output_tokens=one.output,
            tool=("exec", {"command": f"echo {len(self.script)}"}) if goes_on else None,
        )

    def bill(self, rates):
        total = 0
        for _, usage in self.metered:
            cached = usage["prompt_tokens_details"]["cached_tokens"]
            total += (usage["prompt_tokens"] - cached) * rates["input"] + cached * rates["cacheRead"]
            total += usage["completion_tokens"] * rates["output"]
        return total / 1e6


async def play(rig, name, recorded, rules):
    """The keeper gets one pass in each pause, with its clock at the pause's end."""
    user, ahead, sizes = rig.user(name), 0, []
    rig.home.configure(
        thresholds={"min_idle_seconds": 120}, note={"budget_chars": NOTE_CHARS}, sessions={user.key: rules}
    )
    rig.model.begin(recorded, NOTE_CHARS // 4)
    async with Keeper(rig.home.config, clock=lambda: time.time() + ahead) as keeper:
        while script := rig.model.script:
            if played := len(recorded) - len(script):
                ahead = script[0].at - recorded[played - 1].at
                [result] = await run_once(keeper, only=user.key)
                assert result.outcome.action != "stopped", result.outcome.reason
                sizes += [result.before.count.tokens] * (result.outcome.action == "rollover")
                await user.until_idle()
            await user.say(f"Step {played}.")
    [spent] = (await rig.home.run("spend", user.key, "--json")).json["sessions"]
    print(f"{name}: {spent['requests']} requests, ${spent['cost']:.4f}, rolled over at {sizes}", flush=True)
    return spent


async def benchmark():
    lines = Path(sys.argv[1]).read_bytes().splitlines()
    recorded = [one for one in calls_among(map(Message.from_line, lines)) if one.prompt]
    prices = PriceBook({}, {})
    costs = (json.loads(line).get("usage", {}).get("cost", {}).get("total", 0) for line in lines)
    real, counted = sum(costs), Spend.of(recorded, prices).main.cost
    verdicts = [
        verdict(f"the recording counts as ${counted:.4f}", f"${real:.4f}", abs(counted - real) < 0.005)
    ]
    # The lab's protocol has no cache writes, so uncached input carries their price.
    listed = prices.lookup(recorded[0].model).base
    rates = {"input": listed.uncached_input, "cacheRead": listed.cached_input, "output": listed.output}
    model = Player()
    config = {"models": {"providers": {"lab": {"models": [lab_model("small", cost=rates)]}}}}
    # After a long turn OpenClaw reviews it in a run of its own, which would take requests from the script.
    config["skills"] = {"workshop": {"autonomous": {"mode": "off"}}}
    async with real_gateway(model=model, config=config) as rig:
        spent = {}
        for name, rules in {"unmanaged": {"managed": False}, "economy": {"economy": True}}.items():
            spent[name] = await play(rig, name, recorded, rules)
            billed = model.bill(rates)
            met = abs(spent[name]["cost"] - billed) < 0.005
            verdicts.append(
                verdict(f"spend says ${spent[name]['cost']:.4f}", f"the model's ${billed:.4f}", met)
            )
        advice = (await rig.home.run("advise", "agent:main:unmanaged", "--json")).json
    without, with_economy = spent["unmanaged"]["cost"], spent["economy"]["cost"]
    measured, advised = 100 * (1 - with_economy / without), advice["recommended"]["saving_percent"]
    print(f"advised: {advice['recommended']}, with a restart of {advice['restart_tokens']:,}")
    print(f"spend estimates ${spent['economy']['saved']:.2f} saved; measured, ${without - with_economy:.2f}")
    target = f"within {POINTS} points of the advised {advised:.1f}%"
    return [*verdicts, verdict(f"economy saved {measured:.1f}%", target, abs(measured - advised) <= POINTS)]


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    run(benchmark)
