"""A keeper that was frozen loses no message, and one that nobody watches still finishes."""

import asyncio
import os
import pty
import signal
import subprocess
import sys
from contextlib import suppress

import pytest

from keeper_core import Step
from tests.lab.install import NEW
from tests.lab.relay import CUTOVERS, TURNS
from tests.lab.user import unique


async def flood(user, count, large):
    texts = [unique(f"late-{number}") for number in range(count)]
    texts[count // 2] += " word" * 40_000 * large
    for text in texts:
        await user.inject(text)
    return set(texts)


@pytest.mark.parametrize(
    ("way", "count", "large"), [("auto", 262, False), ("auto", 5, True), ("reset", 5, True)]
)
@pytest.mark.on("demo", NEW)
async def test_all_that_arrives_while_the_cutover_is_on_its_way_is_kept_whole(
    lab, scene, relay, user, way, count, large
):
    async def arrive():
        late.update(await flood(user, count, large))

    late = set()
    scene.configure(cutover=way)
    relay.trap(*CUTOVERS, before=arrive)
    if not large and lab.version == "demo":  # no event stands in for the reading
        relay.trap("sessions.subscribe", answer={"ok": True, "payload": {}})

    outcome = await scene.roll()

    if outcome.action == "deferred":
        assert "taken back" in outcome.reason
        assert late <= {message.text for message in await user.messages()}
        outcome = await scene.roll()
    assert late <= {message.text for message in outcome.archive.messages()}
    await scene.assert_rolled_over_once()


async def test_a_last_check_that_is_old_when_it_is_answered_is_made_again(scene, relay, user):
    async def sleep_through_a_turn():
        await asyncio.sleep(1)
        await user.say(late)

    def on_progress(progress):
        if (progress.step, progress.state) == (Step.CUT_OVER, "running"):
            relay.trap("tasks.list", after=sleep_through_a_turn)

    late = unique("late")
    assert (await scene.roll(on_progress)).action == "deferred"
    assert relay.sent(*CUTOVERS) == []
    assert late in await user.next_context()


async def run_and_lose(scene, relay, ends, *flags, hang_up=False):
    """Both of the keeper's outputs go to one end, and the other end closes just after the cutover."""

    async def close():
        loop.remove_reader(ends[0])
        os.close(ends[0])
        for _ in range(2 * hang_up):  # from the terminal, and again from the shell
            process.send_signal(signal.SIGHUP)
            await asyncio.sleep(0.05)

    loop = asyncio.get_running_loop()
    loop.add_reader(ends[0], os.read, ends[0], 2**16)
    relay.trap(*CUTOVERS, after=close)
    command = [sys.executable, "-m", "keeper_tui", *flags]
    process = await asyncio.create_subprocess_exec(
        *command,
        env=scene.home.env,
        stdin=ends[1] if hang_up else subprocess.DEVNULL,
        stdout=ends[1],
        stderr=ends[1],
    )
    os.close(ends[1])
    try:
        return await asyncio.wait_for(process.wait(), 120)
    finally:
        with suppress(ProcessLookupError):
            process.kill()


@pytest.mark.parametrize("mode", ["--run-once", "--watch"])
async def test_the_note_is_handed_over_after_the_pipe_has_closed(scene, relay, mode):
    assert await run_and_lose(scene, relay, os.pipe(), mode) == 0
    await scene.assert_rolled_over_once()


async def test_the_note_is_handed_over_after_the_terminal_has_closed(scene, relay):
    await run_and_lose(scene, relay, pty.openpty(), "--run-once", hang_up=True)
    await scene.assert_rolled_over_once()


async def test_the_dashboard_hands_over_after_its_terminal_has_closed(scene, relay):
    await run_and_lose(scene, relay, pty.openpty(), "--auto", hang_up=True)
    await scene.assert_rolled_over_once()


@pytest.mark.parametrize("flags", [[], ["--json"]])
async def test_a_failure_that_nobody_reads_still_exits_1(scene, relay, flags):
    relay.trap(*TURNS, answer={"ok": False, "error": {"message": "no"}})
    assert await run_and_lose(scene, relay, os.pipe(), "--run-once", *flags) == 1
