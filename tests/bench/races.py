"""Seeded races between a message and each part of a rollover, by chat.send and by Telegram.

Usage: python -m tests.bench.races [RACES], which are run without the companion. A fifth as many follow with it,
by rewind and again by reset. A sender who gets no answer has lost the message, unless the keeper says so.
"""

import asyncio
import json
import random
import sys
from collections import Counter
from contextlib import suppress

from keeper_core.base.errors import RefusedError
from keeper_core.transcript.markers import NOTE_OPENING
from tests.bench.rig import real_gateway, run, verdict
from tests.lab.home import Home
from tests.lab.relay import Relay
from tests.lab.scene import Scene
from tests.lab.telegram import Telegram
from tests.lab.user import eventually

AT_ONCE = 2
LOST, WITHOUT_NOTE = "LOST", "answered without the note"


async def race(rig, telegram, seed, cutover, has_companion):
    """The relay holds one of the keeper's requests back, or the message, so that they meet at every distance."""
    dice, chat = random.Random(seed), 1_000 + seed
    by_telegram, text, answer = seed % 2, f"racer-{seed}.", f"answer-{seed}."
    user = rig.user(f"telegram:direct:{chat}" if by_telegram else f"race-{seed}")
    anchor = dice.choice(
        [
            "tasks.list",
            f"sessions.{cutover}",
            *["agent" if has_companion else "chat.send"] * 2,
            f"sessions.{cutover}",
        ]
    )
    head_start, speaking = dice.choice([-1, -1, 1]) * 10 ** dice.uniform(-3, 0.3), []

    async def speak():
        await asyncio.sleep(max(0, -head_start))
        try:
            telegram.write(chat, text) if by_telegram else await user.send(text)
        except RefusedError as refusal:
            return refusal.reason

    async def start_the_race():
        speaking.append(asyncio.create_task(speak()))
        await asyncio.sleep(max(0, head_start))

    async def answers():
        if by_telegram:
            return telegram.texts_in(chat).count(answer)
        archived = [message for archive in scene.archives("rollover") for message in archive.messages()]
        return sum(message.text == answer for message in [*await user.messages(), *archived])

    async with Relay(rig.lab.url) as relay:
        scene = Scene(Home(rig.home.folder.with_name(f"keeper-{seed}"), relay.url, rig.lab.token), user)
        scene.configure(cutover=cutover)
        if by_telegram:
            telegram.write(chat, scene.opening)
            await eventually(lambda: telegram.texts_in(chat))
            await user.until_idle()
        else:
            await user.say(scene.opening)
        reply = rig.model.when(text, text=answer)
        relay.trap(anchor, before=start_the_race)
        outcome = await scene.roll()
    if not speaking:  # the rollover was deferred before the race began
        rig.model.forget([reply])
        return await race(rig, telegram, seed + 100_000, cutover, has_companion)
    if refusal := await speaking[0]:
        print(f"{LOST}: seed {seed}, {anchor} {head_start:+.3f} s, refused: {refusal}", flush=True)
        return LOST
    is_told = outcome.archive and text in (outcome.archive.note() or "") and outcome.warnings
    with suppress(AssertionError):
        await eventually(answers, 3 if is_told else 60)
    await user.until_idle()
    if await answers() == 1 and outcome.action != "stopped":
        seen = json.dumps(rig.model.requests_for(text)[-1])
        ending = "answered" if NOTE_OPENING in seen or scene.opening in seen else WITHOUT_NOTE
    else:
        ending = "cut off, quoted in the note, and reported" if is_told else LOST
    if ending != "answered" and (has_companion or ending != WITHOUT_NOTE):
        print(
            f"{ending}: seed {seed}, {anchor} {head_start:+.3f} s, {outcome.action}: {outcome.reason}",
            flush=True,
        )
    return ending


async def races(rig, telegram, seeds, cutover="rewind", *, has_companion=False):
    endings, seeds = Counter(), iter(seeds)

    async def worker():
        for seed in seeds:
            endings.update([await race(rig, telegram, seed, cutover, has_companion)])
            del rig.model.requests[:-50], rig.model.metered[:]

    await asyncio.gather(*(worker() for _ in range(AT_ONCE)))
    name = f"by {cutover}{', with the companion' * has_companion}"
    print(name, dict(endings))
    verdicts = [verdict(f"{name}: {endings[LOST]} of {endings.total()} lost", "0", not endings[LOST])]
    if has_companion:
        verdicts.append(
            verdict(f"{name}: {endings[WITHOUT_NOTE]} {WITHOUT_NOTE}", "0", not endings[WITHOUT_NOTE])
        )
    return verdicts


async def main():
    count, telegram = int(sys.argv[1]) if sys.argv[1:] else 300, Telegram()
    config = {"channels": {"telegram": telegram.channel_config}, "session": {"dmScope": "per-channel-peer"}}
    async with real_gateway(config=config, env={"OPENCLAW_SKIP_CHANNELS": "0"}) as rig:
        verdicts = await races(rig, telegram, range(count))
        assert (await rig.home.run("companion", "install", "--yes")).status == 0
        for start, cutover in ((10_000, "rewind"), (20_000, "reset")):
            verdicts += await races(
                rig, telegram, range(start, start + count // 5), cutover, has_companion=True
            )
    return verdicts


if __name__ == "__main__":
    run(main)
