"""A seeded random walk over two Gateways, checked after each step against a model of who said what."""

import random
import re
import signal
from collections import Counter

from keeper_core import Rollover, Step, Undo, list_archives, run_once
from keeper_core.transcript.markers import marker_of
from tests.lab.crash import kill_after
from tests.lab.model import text_of
from tests.lab.relay import CUTOVERS, TURNS
from tests.lab.user import unique

WEIGHTS = {
    "turn": 8,
    "new": 2,
    "delete": 1,
    "reset": 2,
    "rollover": 3,
    "undo": 1,
    "resume": 1,
    "kill": 3,
    "freeze": 2,
}
TABLES = {"note": {"recent_messages": 12}}
SAID = re.compile(r"said-[0-9a-f]{10}")


class Walker:
    """One Gateway's conversation, and what may and must be found of it."""

    def __init__(self, scene, chance, tally):
        self.scene, self.user, self.key, self.chance, self.tally = scene, scene.user, scene.key, chance, tally
        self.must_be_kept = set()
        self.may_be_told = set()
        self.on_offer = set()  # what a reset took out of the context, and only `resume` may bring back
        self._archived = {}

    async def turn(self):
        text = unique("said")
        self.may_be_told.add(text)
        assert await self.user.say(text) == "ok"
        self.must_be_kept.add(text)

    async def new(self):
        await self.user.clear()
        self.may_be_told, self.on_offer = set(), set()

    async def delete(self):
        self.must_be_kept &= self.archived()  # the rest goes because the user wants it gone
        await self.user.delete()
        self.may_be_told, self.on_offer = set(), set()

    async def reset(self):
        await self.user.reset()
        if not self.scene.journal.is_unfinished(self.key):  # else it may pass for the keeper's own
            self.may_be_told, self.on_offer = set(), self.on_offer | self.may_be_told

    async def rollover(self):
        self.scene.configure(TABLES, cutover=self.chance.choice(["auto", "auto", "reset"]))
        self.count("rollover", await self.scene.roll())

    async def undo(self):
        async with self.scene.keeper() as keeper:
            self.count("undo", await Undo(keeper, self.key).run())

    async def resume(self):
        async with self.scene.keeper() as keeper:
            if self.count("resume", await Rollover(keeper, self.key).resume()).action == "resume":
                self.may_be_told |= self.on_offer

    async def kill(self):
        """At the end of a step, or with a change on its way."""
        point = self.chance.choice(
            [Step.ARCHIVE, Step.CUT_OVER, Step.VERIFY, Step.HAND_OVER, CUTOVERS, TURNS]
        )
        if isinstance(point, Step):
            self.tally["killed"] += await kill_after(point, self.key, self.scene.home.env)
            return

        async def shoot():
            process.kill()
            await process.wait()

        self.scene.relay.trap(*point, after=shoot)
        process = await self.scene.home.start("--run-once", "--session", self.key, "--force")
        await process.communicate()
        self.tally["killed"] += process.returncode == -signal.SIGKILL

    async def freeze(self):
        """The cutover's request hangs while life goes on."""
        meanwhile = self.chance.choice([["turn"], ["turn", "turn"], ["new", "turn"], ["new"], ["delete"]])

        async def live_on():
            for act in meanwhile:
                await getattr(self, act)()
                self.check_told()

        self.scene.relay.trap(*CUTOVERS, before=live_on)
        await self.rollover()

    async def one_pass(self):
        async with self.scene.keeper() as keeper:
            for result in await run_once(keeper, only=self.key):
                self.count("pass", result.outcome)
            assert not keeper.journal.is_unfinished(self.key), "an intent blocks the session"

    def count(self, what, outcome):
        self.tally[f"{what}: {outcome.error.code if outcome.error else outcome.action}"] += 1
        return outcome

    def archived(self):
        for archive in list_archives(self.scene.store, self.key):
            if archive.sha256 not in self._archived:
                assert archive.verify() == []
                assert sum(bool(marker_of(one)) for one in archive.messages()) <= 1, "two notes were archived"
                self._archived[archive.sha256] = {one.text for one in archive.messages() if one.is_user}
        texts = (self._archived[archive.sha256] for archive in list_archives(self.scene.store, self.key))
        return {said for group in texts for text in group for said in SAID.findall(text[:100])}

    def check_told(self):
        """Only this Gateway has been at work since the last check."""
        requests = self.user.model.requests
        told = {
            said for one in requests for message in one["messages"] for said in SAID.findall(text_of(message))
        }
        requests.clear()
        assert told <= self.may_be_told, f"the model was told {told - self.may_be_told}"

    async def check(self):
        live = await self.user.messages()
        assert sum(bool(marker_of(message)) for message in live) <= 1, "the generation has two notes"
        kept = self.archived() | {
            said for one in live if not marker_of(one) for said in SAID.findall(one.text)
        }
        assert self.must_be_kept <= kept, f"lost: {self.must_be_kept - kept}"


async def walk(scenes, seed, steps):
    """Raises AssertionError, with the steps that led there, or gives how often each thing happened."""
    chance, tally, trail = random.Random(seed), Counter(), []
    walkers = [Walker(scene, chance, tally) for scene in scenes]
    scenes[0].configure(TABLES)
    scenes[0].user.model.requests.clear()
    for _ in range(steps):
        walker = chance.choice(walkers)
        (act,) = chance.choices(list(WEIGHTS), list(WEIGHTS.values()))
        act = act if await walker.user.row() else "turn"
        trail.append(f"{'AB'[walkers.index(walker)]}:{act}")
        tally[act] += 1
        try:
            await getattr(walker, act)()
            walker.scene.relay.traps.clear()
            if act != "kill":  # so that the next step meets what the kill has left
                await walker.one_pass()
            await walker.user.until_idle()
            walker.check_told()
            await walker.check()
        except AssertionError as failure:
            raise AssertionError(
                f"seed {seed}, step {len(trail)}, after {trail[-14:]}: {failure}"
            ) from failure
    return tally
