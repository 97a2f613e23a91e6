"""Seeded races between a user's message and a rewind. Each message is answered, or its sender is told."""

import asyncio
import random
from collections import Counter

from keeper_core.base.errors import RefusedError
from tests.bench.rig import real_gateway, run, verdict
from tests.lab.relay import Relay
from tests.lab.scene import Scene

RACES = 200


async def race(rig, relay, seed):
    """The relay holds the rewind back, or the message, so that they meet at every distance."""
    dice = random.Random(seed)
    user = rig.user(f"race-{seed}")
    scene, text, answer = Scene(rig.home, user), f"racer-{seed}.", f"answer-{seed}."
    await user.say(scene.opening, prompt_tokens=240_000)
    rig.model.when(text, text=answer)
    head_start = dice.choice([-1, 1]) * 10 ** dice.uniform(-3, 0)
    turns = []

    async def speak():
        await asyncio.sleep(max(0, -head_start))
        try:
            return await user.gateway.turn_result(await user.send(text), 120)
        except RefusedError:
            return "refused"

    async def start_the_race():
        turns.append(asyncio.create_task(speak()))
        await asyncio.sleep(max(0, head_start))

    relay.trap("sessions.rewind", before=start_the_race)
    outcome = await scene.roll()
    result = await turns[0]
    await user.until_idle()
    assert outcome.action in ("rollover", "deferred"), outcome
    if result in ("refused", "error"):
        return "its sender was told"
    if {text, answer} <= texts(await user.messages()):
        return (
            "answered in the new generation"
            if outcome.action == "rollover"
            else "answered, rollover deferred"
        )
    if {text, answer} <= texts(outcome.archive.messages()) and answer in outcome.archive.note():
        return "answered, then archived and quoted in the note"
    print(f"lost: seed {seed}, head start {head_start:.3f} s, run {result}, {outcome.action}")
    return "lost"


def texts(messages):
    return {message.text for message in messages}


async def main():
    async with real_gateway() as rig, Relay(rig.lab.url) as relay:
        rig.home.url = relay.url
        endings = Counter([await race(rig, relay, seed) for seed in range(RACES)])
    for ending, count in endings.most_common():
        print(f"{count:4} {ending}")
    return [verdict(f"{endings['lost']} of {RACES} messages lost", "0", not endings["lost"])]


if __name__ == "__main__":
    run(main)
