"""What a rollover and an undo share: the lock, steps that report themselves, and one way to end."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import Any, Literal, TypeVar

from keeper_core.base.errors import AccessError, BusyError, KeeperError
from keeper_core.base.progress import Progress, Step
from keeper_core.base.text import file_size, plural
from keeper_core.gateway.history import Transcript
from keeper_core.gateway.sessions import Status
from keeper_core.keeper import Keeper
from keeper_core.rollover.checks import idle_checks, require
from keeper_core.rollover.outcome import Check, Outcome
from keeper_core.state.archive import Archive, require_readable
from keeper_core.state.archiving import write_archive
from keeper_core.state.journal import Record

T = TypeVar("T")
OnProgress = Callable[[Progress], None]

GRACE_SECONDS = 15


class Operation:
    """Its public methods raise nothing that a user can cause: they return an Outcome that says what happened."""

    def __init__(self, keeper: Keeper, key: str, on_progress: OnProgress | None = None) -> None:
        self.keeper, self.key = keeper, key
        self.gateway, self.journal = keeper.gateway, keeper.journal
        self._on_progress = on_progress
        self._steps: dict[Step, Progress] = {}
        self._current = Step.LOCK
        self._detail = ""
        self._checks: tuple[Check, ...] = ()
        self._archive: Archive | None = None
        self._warnings: list[str] = []

    async def _locked(self, work: Callable[[], Awaitable[T]]) -> T | Outcome:
        self._warnings = []
        with ExitStack() as held:
            try:
                with self._step(Step.LOCK):
                    if self.keeper.read_only:
                        raise AccessError(
                            "This keeper is read-only. Start it without --read-only.", code="scope"
                        )
                    held.enter_context(self.keeper.store.lock(self.key))
                return await work()
            except BusyError as busy:
                self._report("deferred", str(busy))
                return self._outcome("deferred", str(busy), busy)
            except OSError as error:
                return self._stop(KeeperError.from_disk(error))
            except KeeperError as error:
                return self._stop(error)

    def _stop(self, error: KeeperError) -> Outcome:
        self._report("failed", str(error))
        reason = f"{self._current.value}: {error}"
        attempted = self._current is not Step.LOCK and error.code != "no_undo"
        # On a full disk none of this can be written, and the intent that is already there is enough.
        with suppress(OSError, KeeperError):
            if attempted and (intent := self.journal.intent(self.key)):
                reason += " The rollover is unfinished: the next run takes it up, or `keeper-tui abandon` closes it."
                self.journal.save(replace(intent, error=str(error)))
            if attempted and error.code != "no_session":
                self._record("stop", reason)
        return self._outcome("stopped", reason, error)

    def _outcome(self, action: Any, reason: str, error: KeeperError | None = None) -> Outcome:
        warnings = tuple(self._warnings)
        return Outcome(
            self.key, action, reason, self._archive, warnings=warnings, checks=self._checks, error=error
        )

    def _record(
        self, kind: Literal["checkpoint", "rollover", "stop", "undo", "abandon"], summary: str
    ) -> None:
        folder = self._archive.folder.name if self._archive else None
        steps, warnings = tuple(self._steps.values()), tuple(self._warnings)
        self.journal.record(Record(self.key, self.keeper.clock(), kind, summary, folder, steps, warnings))

    @contextmanager
    def _step(self, step: Step) -> Iterator[None]:
        """The block may set `_detail` to say what it found."""
        self._current, self._detail = step, ""
        self._report("running")
        yield
        self._report("done", self._detail)

    def _report(self, state: Literal["running", "done", "deferred", "failed"], detail: str = "") -> None:
        self._steps[self._current] = progress = Progress(self.key, self._current, state, detail)
        if self._on_progress:
            self._on_progress(progress)

    async def _idle_status(self) -> Status:
        status = await self.gateway.status(self.key)
        self._checks = idle_checks(status)
        require(self._checks)
        return status

    async def _write_archive(self, status: Status) -> Archive:
        with self._step(Step.ARCHIVE):
            require_readable(self.keeper.store, self.key)
            unfinished = self.journal.intent(self.key)
            self._archive = archive = await write_archive(
                self.keeper.store,
                Transcript(self.gateway, status.session),
                now=self.keeper.clock(),
                accept_incomplete=self.keeper.config.rules_for(self.key).accept_incomplete_archive,
                keep=unfinished.archive if unfinished else None,
                on_progress=lambda read, total: self._report("running", f"{read:,} of {total:,} messages"),
            )
            manifest = archive.manifest
            self._detail = f"{plural(manifest.outline.messages, 'message')}, {file_size(manifest.size)}"
            return archive


async def finish_despite_cancel(work: Coroutine[Any, Any, T]) -> T:
    """When cancelled, as by Ctrl+C, give `work` a little longer: an agent is waiting for its note."""
    task = asyncio.ensure_future(work)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        with suppress(asyncio.TimeoutError, KeeperError, OSError):
            await asyncio.wait_for(task, GRACE_SECONDS)
        raise
