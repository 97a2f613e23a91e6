"""Plays the cast: writes each session's past, then lets its people and its agent carry on."""

import itertools
import random
from asyncio import Event, sleep, wait
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from keeper_core.base.tasks import Supervisor
from keeper_core.demo import cast, dialogue
from keeper_core.demo.cast import Storyline
from keeper_core.demo.dialogue import Exchange
from keeper_core.demo.model import Answer, Model, Prompt, text_message
from keeper_core.demo.turns import spawn_subagent, start_turn
from keeper_core.demo.world import World
from keeper_core.gateway.messages import Message

_SYSTEM_TOKENS = 14_000  # instructions and tool definitions, which every request carries
_CHARS_PER_TOKEN = 4
_TOKENS_PER_TURN = 4_500
_CACHE_SECONDS = cast.HOUR
_TURNS_PER_SITTING = 6
_SUBAGENT_SECONDS = 150


class Playback:
    def __init__(self, home: Path, clock: Callable[[], float], chance: random.Random, *, live: bool) -> None:
        self.world = World(home, self._acknowledge, dict(cast.AGENTS), dict(cast.MODELS), clock, chance)
        self.world.memories |= cast.MEMORIES
        self.world.cron_jobs += cast.CRON_JOBS
        self._live = live

    def write_history(self, extra_sessions: int) -> None:
        for story in cast.STORYLINES:
            self._write_past(story)
        for number in range(1, extra_sessions + 1):
            self._write_extra(number)

    def begin(self) -> None:
        """Needs the Gateway's event loop."""
        for story in cast.STORYLINES:
            if story.subagent:
                spawn_subagent(self.world, self.world.existing(story.key), story.subagent, self._work_long)

    async def play(self) -> None:
        """Ends only with the error that ends one of its people."""
        await Supervisor().run(*map(self._carry_on, cast.STORYLINES if self._live else ()))

    # The past

    def _write_past(self, story: Storyline) -> None:
        world, session = self.world, self.world.find_or_create(story.key)
        session.created_at -= story.age
        session.model_override, session.card = story.model, story.card
        session.fields = {"label": story.label or None, **story.fields}
        turns = (story.tokens - _SYSTEM_TOKENS) // _TOKENS_PER_TURN
        middle = map(story.exchange, range(turns - len(story.opening) - len(story.ending)))
        exchanges = [*story.opening, *middle, *story.ending]
        weights = list(itertools.accumulate(world.chance.uniform(0.3, 1.7) for _ in exchanges))
        before = _SYSTEM_TOKENS
        for exchange, weight, at in zip(exchanges, weights, self._moments(story, turns), strict=True):
            after = _SYSTEM_TOKENS + round((story.tokens - _SYSTEM_TOKENS) * weight / weights[-1])
            is_warm = bool(session.messages) and at - session.updated_at < _CACHE_SECONDS
            world.record(session, text_message("user", exchange.request), at - 20)
            call, reply = _answers(story, exchange, before, after, is_warm=is_warm)
            world.record_answer(session, call, at - 12)
            world.record_answer(session, reply, at)
            before = after
        session.tokens_fresh &= not story.count_is_stale

    def _moments(self, story: Storyline, turns: int) -> list[float]:
        """When each turn ended. People work in sittings, with hours or days between them."""
        gaps = [1 if turn % _TURNS_PER_SITTING else 500 for turn in range(1, turns)]
        first, span = self.world.clock() - story.age + 20, story.age - story.idle - 20
        return [first + span * passed / sum(gaps) for passed in itertools.accumulate(gaps, initial=0)]

    def _write_extra(self, number: int) -> None:
        """One short turn, whatever count it claims, so that thousands cost little."""
        world, story = self.world, cast.STORYLINES[number % len(cast.STORYLINES)]
        session = world.find_or_create(f"agent:main:chat-{number:05}")
        session.created_at = at = world.clock() - world.chance.uniform(cast.DAY, 40 * cast.DAY)
        exchange, tokens = story.exchange(number), world.chance.randrange(_SYSTEM_TOKENS, 180_000)
        world.record(session, text_message("user", exchange.request), at)
        world.record_answer(session, Answer(exchange.reply, prompt_tokens=tokens), at)

    # The present

    async def _carry_on(self, story: Storyline) -> None:
        session = self.world.existing(story.key)
        if story.pause is None:
            while not session.ended:
                await sleep(5)
            await sleep(cast.MINUTE)  # time to look at the fresh generation, or to undo it
        pause = story.pause or cast.MINUTE
        await sleep(pause * self.world.chance.uniform(0.05, 0.4))
        for turn in itertools.count():
            exchange = story.exchange(turn)
            run = start_turn(self.world, session, exchange.request, model=self._playing(story, exchange))
            await wait([run.task])
            if not run.task.cancelled():
                run.task.result()
            await sleep(pause * self.world.chance.uniform(0.9, 1.2))

    def _playing(self, story: Storyline, exchange: Exchange) -> Model:
        growth = round(_TOKENS_PER_TURN * self.world.chance.uniform(0.5, 1.3))

        async def model(prompt: Prompt) -> Answer:
            await sleep(self.world.chance.uniform(1.5, 4))
            before = _last_count(prompt)
            call, reply = _answers(story, exchange, before, before + growth, is_warm=True)
            return call if Message(prompt.messages[-1]).is_user else reply

        return model

    async def _acknowledge(self, prompt: Prompt) -> Answer:
        """The answer to whatever a client sends, which is mostly a handover note."""
        await sleep(1.2 if self._live else 0)
        before = _last_count(prompt)
        tokens = before + Message(prompt.messages[-1]).context_chars // _CHARS_PER_TOKEN
        return Answer(dialogue.HANDOVER_REPLY, prompt_tokens=tokens, cached_tokens=before, output_tokens=18)

    async def _work_long(self, prompt: Prompt) -> Answer:
        await (sleep(_SUBAGENT_SECONDS) if self._live else Event().wait())
        return Answer("The timeline is in reviews/tuesday.md.", prompt_tokens=41_800, output_tokens=900)


def _answers(story: Storyline, exchange: Exchange, before: int, after: int, *, is_warm: bool) -> list[Answer]:
    """A turn's two requests: the tool call, and the reply once its output has grown the context."""
    tool = story.work.tool_call(exchange, (after - before) * _CHARS_PER_TOKEN)
    asked = before + len(exchange.request) // _CHARS_PER_TOKEN
    answers = [
        Answer(tool=tool, prompt_tokens=asked, cached_tokens=before if is_warm else 0, output_tokens=140),
        Answer(
            exchange.reply, prompt_tokens=after, cached_tokens=asked, output_tokens=3 * len(exchange.reply)
        ),
    ]
    if story.reports_usage:
        return answers
    return [replace(answer, prompt_tokens=None, cached_tokens=0) for answer in answers]


def _last_count(prompt: Prompt) -> int:
    usages = (Message(raw).usage for raw in reversed(prompt.messages))
    return next((usage.prompt for usage in usages if usage), _SYSTEM_TOKENS)
