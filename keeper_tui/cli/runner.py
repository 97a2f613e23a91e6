"""Running the keeper from a command, so that Ctrl+C and SIGTERM end it in good order."""

import asyncio
import signal
from argparse import Namespace
from collections.abc import Awaitable, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from keeper_core.base.errors import KeeperError
from keeper_core.base.progress import OnProgress, Progress
from keeper_core.base.text import one_line
from keeper_core.config import Config, load_config
from keeper_core.keeper import Keeper, locate
from keeper_tui.cli.output import tell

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


def loaded_config(args: Namespace, config: Config) -> Config:
    """Load the config, for a command that starts without it so that a broken one cannot stop it."""
    config = config if args.demo else load_config(args.config)
    return config.picked(args.gateway) if args.gateway else config


def with_keeper(config: Config, work: Callable[[Keeper], Awaitable[T]]) -> T:
    """Connect, do `work`, and hang up. A question is asked between two such calls, as it blocks."""

    async def connected() -> T:
        async with Keeper(config) as keeper:
            return await work(keeper)

    return run_until_stopped(connected())


def progress_for(args: Namespace) -> OnProgress | None:
    return _show_progress if args.verbose else None


def _show_progress(progress: Progress) -> None:
    """Print a line for each step that ends, and for each page of a long archive."""
    if progress.state != "running" or progress.detail:
        detail = one_line(progress.detail)
        tell(f"{one_line(progress.key)}  {progress.place:<15}  {progress.state:<8}  {detail}".rstrip())


def at_gateway(config: Config, error: KeeperError) -> KeeperError:
    if config.label:
        error.args = (f"{config.label}: {error}",)
    return error


async def on_each(
    config: Config, work: Callable[[Config], Awaitable[T]]
) -> list[tuple[Config, T | KeeperError]]:
    """Do `work` on every Gateway at once, so that one that is down holds up no other."""
    configs, results = config.every_gateway, list[tuple[Config, T | KeeperError]]()
    for gateway, result in zip(
        configs, await asyncio.gather(*map(work, configs), return_exceptions=True), strict=True
    ):
        if isinstance(result, KeeperError | OSError):
            results.append((gateway, at_gateway(gateway, KeeperError.of(result))))
        elif isinstance(result, BaseException):
            raise result
        else:
            results.append((gateway, result))
    return results


def waited_for(work: Coroutine[Any, Any, T]) -> T:
    """Run `work` on a thread of its own, as a program may call these commands inside an event loop."""
    with ThreadPoolExecutor() as thread:
        return thread.submit(asyncio.run, work).result()


def located(config: Config) -> Config:
    return waited_for(locate(config))
