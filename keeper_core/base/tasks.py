"""Background tasks that cannot fail unnoticed."""

import asyncio
import sys
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from keeper_core.base.errors import KeeperError

if sys.version_info >= (3, 11):
    from asyncio import timeout as timeout
else:
    from async_timeout import timeout as timeout

T = TypeVar("T")
Work = Coroutine[Any, Any, object]

GRACE_SECONDS = 15


class Supervisor:
    """The first of its tasks to fail ends `run` with that error. Python 3.10 has no TaskGroup."""

    def __init__(self) -> None:
        self._may_cancel: dict[asyncio.Task[object], bool] = {}
        self._errors: asyncio.Queue[BaseException] = asyncio.Queue()

    def start(self, work: Work, *, must_finish: bool = False) -> None:
        task = asyncio.create_task(work)
        self._may_cancel[task] = not must_finish
        task.add_done_callback(self._ended)

    async def run(self, *works: Work) -> None:
        """Run these tasks until one fails or the caller is cancelled. Either way, no task outlives it."""
        for work in works:
            self.start(work)
        try:
            raise await self._errors.get()
        finally:
            while self._may_cancel:  # one that is ending may start another
                for task, may_cancel in self._may_cancel.items():
                    if may_cancel:
                        task.cancel()
                await asyncio.wait(self._may_cancel)

    def _ended(self, task: "asyncio.Task[object]") -> None:
        del self._may_cancel[task]
        if task.cancelled():
            return
        if error := task.exception():
            self._errors.put_nowait(error)


async def finish_despite_cancel(work: Coroutine[Any, Any, T]) -> T:
    """Run `work`, and give it a little longer when cancelled, as by Ctrl+C: an agent waits for its note."""
    task = asyncio.ensure_future(work)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        with suppress(asyncio.TimeoutError, KeeperError, OSError):
            await asyncio.wait_for(task, GRACE_SECONDS)  # noqa: TID251 - the cancellation is raised below
        raise
