"""What ten compactions keep, and seeded races between a message and a compaction.

Usage: python -m tests.bench.compaction [RACES]
"""

import asyncio
import random
import sys
from collections import Counter
from pathlib import Path

from keeper_core import Keeper
from keeper_core.actions.compactions import compact
from keeper_core.base.errors import RefusedError
from keeper_core.transcript.markers import COMPACTION_OPENING
from tests.bench.rig import prose, real_gateway, run, verdict
from tests.lab.model import text_of
from tests.lab.telegram import Telegram
from tests.lab.user import eventually

RACES_A_SESSION = 10


async def compacted(rig, key, on_progress=None):
    async with Keeper(rig.home.config) as keeper:
        outcome = (await compact(keeper, key, on_progress=on_progress)).outcome
    assert outcome.action != "stopped", outcome.reason
    return outcome.action


async def ten_compactions(rig):
    dice, user = random.Random(0), rig.user("ten")
    rules = dice.sample(Path(__file__).with_name("instructions.txt").read_text().splitlines(), 10)
    await user.say(first := "Help me move our billing to a service of its own before the audit.")
    for number in range(10):
        for turn in range(12):
            if number < 2 and turn < 5:
                await user.say(rules[5 * number + turn])
            await user.say(
                f"{prose(dice, 300)}?", ". ".join(prose(dice, 150).capitalize() for _ in range(70))
            )
        assert await compacted(rig, user.key) == "compact"
    context = await user.next_context()
    held = sum(rule in context for rule in rules)
    figure = (
        f"after ten compactions: {held} of 10 standing instructions, the first request {first in context}"
    )
    return verdict(figure, "9, and True", held >= 9 and first in context)


async def race(rig, telegram, seed):
    """The message comes from 0 to 1 s after the last check begins. Half go by Telegram."""
    dice, group = random.Random(seed), seed // RACES_A_SESSION
    chat, text, answer = 1_000 + group, f"racer-{seed}.", f"answer-{seed}."
    user = rig.user(f"telegram:direct:{chat}" if group % 2 else f"race-{group}")

    async def speak(words, pause=0):
        await asyncio.sleep(pause)
        telegram.write(chat, words) if group % 2 else await user.send(words)

    async def has_said(words):
        return any(row.text == words for row in await user.messages())

    for _ in range(1 if seed % RACES_A_SESSION else 2):
        rig.model.when(filler := f"filler-{dice.random()}", text=f"{filler} done", prompt_tokens=90_000)
        await speak(filler)
        await eventually(lambda filler=filler: has_said(f"{filler} done"))
        await user.until_idle()
    rig.model.when(text, text=answer)
    speaking = []

    def at_recheck(progress):
        if progress.step.value == "recheck" and not speaking:
            speaking.append(asyncio.create_task(speak(text, 10 ** dice.uniform(-3, 0))))

    action = await compacted(rig, user.key, at_recheck)
    try:
        await speaking[0]
        await eventually(lambda: answer in telegram.texts_in(chat) if group % 2 else has_said(answer), 40)
    except (RefusedError, AssertionError) as error:
        print(f"race {seed} is lost: {error}", flush=True)
        return "LOST"
    await user.until_idle()
    context = "\n".join(map(text_of, rig.model.requests_for(text)[0]["messages"]))
    rig.model.requests.clear()
    return f"answered {'with' if COMPACTION_OPENING in context else 'before'} a note, compaction: {action}"


async def main():
    telegram, count = Telegram(), int(sys.argv[1]) if sys.argv[1:] else 300
    config = {"channels": {"telegram": telegram.channel_config}, "session": {"dmScope": "per-channel-peer"}}
    async with real_gateway(config=config, env={"OPENCLAW_SKIP_CHANNELS": "0"}) as rig:
        rig.home.config_path.with_name("service.env").write_text(
            f"OPENCLAW_GATEWAY_TOKEN='{rig.lab.token}'\n"
        )
        assert (await rig.home.run("companion", "install", "--compaction", "--yes")).status == 0
        kept = await ten_compactions(rig)
        ends = Counter([await race(rig, telegram, seed) for seed in range(count)])
    print(dict(ends))
    return [kept, verdict(f"{ends['LOST']} of {count} messages were lost", "0", not ends["LOST"])]


if __name__ == "__main__":
    run(main)
