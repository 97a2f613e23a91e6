"""Plays the cast: writes each session's past, then lets its people and its agent carry on."""

import itertools
import random
from asyncio import Event, sleep, wait
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from keeper_core.base.tasks import Supervisor
from keeper_core.demo import cast, dialogue
from keeper_core.demo.cast import Storyline
from keeper_core.demo.dialogue import Exchange
from keeper_core.demo.model import Answer, Model, Prompt, ToolCall, text_message
from keeper_core.demo.store import StoredSession
from keeper_core.demo.turns import spawn_subagent, start_turn
from keeper_core.demo.world import World
from keeper_core.gateway.setup import NOTE_PROVIDER
from keeper_core.transcript.messages import Message
from keeper_core.transcript.token_estimate import CHARS_PER_TOKEN

_SYSTEM_TOKENS = 14_000  # instructions and tool definitions, which every request carries
_TOKENS_PER_TURN = 4_500
_TOKENS_PER_COMMAND = 3_500
_TURN_WEIGHTS = (1, 0.7, 1.2, 0.9, 1.1, 0.8, 1.2, 1)
_ROLLED_AT = 233_000
ROLLED_AFTER = 3 * cast.MINUTE  # of quiet
_SUBAGENT_SECONDS = 150
_COLD_PAUSE, _HEARTBEAT_DAYS, _LOOP_CALLS = 48 * cast.MINUTE, 6, 25


class Chapter(NamedTuple):
    """One generation of a story, and the size at which it ends."""

    story: Storyline
    exchanges: list[Exchange]
    began: float
    ended: float
    tokens: int


def earlier_chapters(now: float) -> list[Chapter]:
    """The generations that have been rolled over, in the order in which they ended."""
    chapters = []
    for story in cast.STORYLINES:
        began = now - story.age - sum(story.earlier)
        for exchanges, span in zip(dialogue.past_conversations()[story.key], story.earlier, strict=False):
            tokens = _ROLLED_AT + 1_100 * len(exchanges)
            chapters.append(Chapter(story, exchanges, began, began + span - 2 * ROLLED_AFTER, tokens))
            began += span
    return sorted(chapters, key=lambda chapter: chapter.ended)


class Playback:
    def __init__(self, home: Path, clock: Callable[[], float], chance: random.Random, *, live: bool) -> None:
        self.world = World(home, self._acknowledge, dict(cast.AGENTS), dict(cast.MODELS), clock, chance)
        self.world.config["commands"] = {"ownerAllowFrom": ["telegram:5550101"]}
        self.world.config["agents"] = {"defaults": {"compaction": {"provider": NOTE_PROVIDER}}}
        self.world.memories |= cast.MEMORIES
        self.world.cron_jobs += cast.CRON_JOBS
        self.world.prompt_report = cast.PROMPT_REPORT
        self._live, self._has_begun = live, False

    def write_history(self, extra_sessions: int, now: float, *, with_past: bool) -> None:
        """`with_past` adds what makes a bill worth looking into: heartbeats, a cold morning and a quota."""
        self.world.plans += [cast.plan(now)] if with_past else []
        for story in cast.STORYLINES:
            exchanges = dialogue.past_conversations()[story.key][-1]
            chapter = Chapter(story, exchanges, now - story.age, now - story.idle, story.tokens)
            self.write_generation(chapter, with_waste=with_past)
        for number in range(1, extra_sessions + 1):
            self._write_extra(number)

    def begin(self) -> None:
        """Needs the Gateway's event loop."""
        self._has_begun = True
        for story in cast.STORYLINES:
            if story.subagent:
                child = spawn_subagent(
                    self.world, self.world.existing(story.key), story.subagent, self._work_long
                )
                child.created_at -= story.idle

    async def play(self) -> None:
        """Ends only with the error that ends one of its people."""
        await Supervisor().run(*map(self._carry_on, cast.STORYLINES if self._live else ()))

    # The past

    def write_generation(self, chapter: Chapter, *, with_waste: bool = False) -> None:
        """A turn takes as many commands as its share of the growth calls for."""
        world, (story, exchanges, began, ended, tokens) = self.world, chapter
        session = world.find_or_create(story.key)
        session.created_at = min(session.created_at, began)
        session.model_override, session.card = story.model, story.card
        session.fields = {"label": story.label or None, **story.fields}
        start = before = session.tokens or _SYSTEM_TOKENS
        weights = list(itertools.accumulate(itertools.islice(itertools.cycle(_TURN_WEIGHTS), len(exchanges))))
        for turn, (exchange, weight) in enumerate(zip(exchanges, weights, strict=True)):
            after = start + round((tokens - start) * weight / weights[-1])
            at = began + 60 + (ended - began - 60) * turn / (len(exchanges) - 1) if exchanges[1:] else ended
            if with_waste and (left := len(exchanges) - 1 - turn) < story.cold_turns:
                at = ended - left * _COLD_PAUSE
            if with_waste and story.has_heartbeats and turn:
                self._write_heartbeats(
                    session, max(session.updated_at, ended - _HEARTBEAT_DAYS * cast.DAY), at
                )
            answers = _answers(story, exchange, before, after, is_warm=False)
            world.record(session, text_message("user", exchange.request), at - 60)
            for left, answer in zip(range(len(answers), 0, -1), answers, strict=True):
                world.record_answer(session, answer, at - 55 * (left - 1) / len(answers))
            before = after
        session.tokens_fresh &= not story.count_is_stale

    def _write_heartbeats(self, session: StoredSession, since: float, until: float) -> None:
        for at in range(int(since) + cast.HOUR, int(until) - 2 * cast.MINUTE, cast.HOUR):
            self.world.record(session, text_message("user", "[OpenClaw heartbeat poll]"), at)
            self.world.record_answer(session, Answer("HEARTBEAT_OK", prompt_tokens=session.tokens), at + 3)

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
            model = (self._looping if turn == story.loops_in else self._playing)(story, exchange)
            run = start_turn(self.world, session, exchange.request, model=model)
            await wait([run.task])
            if not run.task.cancelled():
                run.task.result()
            await sleep(pause * self.world.chance.uniform(0.9, 1.2))

    def _playing(self, story: Storyline, exchange: Exchange) -> Model:
        growth = round(_TOKENS_PER_TURN * self.world.chance.uniform(0.5, 1.3))

        async def model(prompt: Prompt) -> Answer:
            await sleep(self.world.chance.uniform(1.5, 4))
            before = _last_count(prompt)
            call, *_, reply = _answers(story, exchange, before, before + growth, is_warm=True)
            return call if Message(prompt.messages[-1]).is_user else reply

        return model

    def _looping(self, story: Storyline, exchange: Exchange) -> Model:
        """A model that tries one failing command again and again, with nothing cached."""
        tries = itertools.count(1)

        async def model(prompt: Prompt) -> Answer:
            await sleep(1)
            tokens = _last_count(prompt) + 60
            if next(tries) > _LOOP_CALLS:
                return Answer("The package registry does not answer, so I gave up.", prompt_tokens=tokens)
            return Answer(
                tool=ToolCall("exec", {"command": "npm install"}, "ETIMEDOUT"), prompt_tokens=tokens
            )

        return model

    async def _acknowledge(self, prompt: Prompt) -> Answer:
        """The answer to whatever a client sends, which is mostly a handover note."""
        await sleep(1.2 if self._live and self._has_begun else 0)
        before = _last_count(prompt)
        tokens = before + Message(prompt.messages[-1]).context_chars // CHARS_PER_TOKEN
        return Answer(dialogue.HANDOVER_REPLY, prompt_tokens=tokens, cached_tokens=before, output_tokens=18)

    async def _work_long(self, prompt: Prompt) -> Answer:
        await (sleep(_SUBAGENT_SECONDS) if self._live else Event().wait())
        return Answer("The timeline is in reviews/tuesday.md.", prompt_tokens=41_800, output_tokens=900)


def _answers(story: Storyline, exchange: Exchange, before: int, after: int, *, is_warm: bool) -> list[Answer]:
    """A turn's requests: one for each command, and the reply once their output has grown the context."""
    steps = max(1, (after - before) // _TOKENS_PER_COMMAND)
    sizes = [before + 30 + (after - before - 30) * step // steps for step in range(steps + 1)]
    looks = (story.exchange(before + step).command for step in range(steps - 1))
    answers, cached = [], before if is_warm else 0
    for command, (size, grown) in zip([*looks, exchange.command], itertools.pairwise(sizes), strict=True):
        tool = story.work.tool_call(command, (grown - size) * CHARS_PER_TOKEN)
        answers.append(Answer(tool=tool, prompt_tokens=size, cached_tokens=cached, output_tokens=240))
        cached = size
    answers.append(
        Answer(
            exchange.reply, prompt_tokens=after, cached_tokens=cached, output_tokens=3 * len(exchange.reply)
        )
    )
    if story.reports_usage:
        return answers
    return [replace(answer, prompt_tokens=None, cached_tokens=0) for answer in answers]


def _last_count(prompt: Prompt) -> int:
    rows = [Message(raw) for raw in prompt.messages]
    for row in reversed(rows):
        if row.is_compaction_row:
            return _SYSTEM_TOKENS + sum(row.context_chars for row in rows) // CHARS_PER_TOKEN
        if row.usage.prompt:
            return row.usage.prompt
    return _SYSTEM_TOKENS
