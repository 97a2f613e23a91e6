"""Running the keeper from a command, so that Ctrl+C and SIGTERM end it in good order."""

import asyncio
import signal
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from keeper_core.base.progress import Progress, Step
from keeper_core.base.text import one_line
from keeper_core.config import Config
from keeper_core.keeper import locate
from keeper_tui.output import tell

T = TypeVar("T")


def run_until_stopped(work: Coroutine[Any, Any, T]) -> T:
    """A signal cancels only `work`, which can then finish a handover. It surfaces as KeyboardInterrupt."""

    async def main() -> T:
        task = asyncio.ensure_future(work)
        loop = asyncio.get_running_loop()

        def hang_up() -> None:
            """A terminal that closes sends it twice, and a second cancellation would end the handover."""
            loop.add_signal_handler(signal.SIGHUP, lambda: None)
            task.cancel()

        loop.add_signal_handler(signal.SIGHUP, hang_up)
        for stop in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(stop, task.cancel)
        return await task

    try:
        return asyncio.run(main())
    except asyncio.CancelledError:
        raise KeyboardInterrupt from None


def show_progress(progress: Progress) -> None:
    """One line for each step that ends, and for each page of a long archive."""
    if progress.state != "running" or progress.detail:
        step = f"{progress.step.number}/{len(Step)} {progress.step.value:<9}"
        tell(f"{one_line(progress.key)}  {step}  {progress.state:<8}  {one_line(progress.detail)}".rstrip())


def located(config: Config) -> Config:
    """On a thread of its own, as a program may call these commands from inside an event loop."""
    with ThreadPoolExecutor() as thread:
        return thread.submit(asyncio.run, locate(config)).result()
