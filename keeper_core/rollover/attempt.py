"""One attempt to act on a session: the lock, steps that report themselves, and one way to end."""

import logging
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from typing import Literal, TypeVar

from keeper_core.base.cautions import Notice, concerns
from keeper_core.base.errors import AccessError, BusyError, KeeperError, NoSessionError
from keeper_core.base.progress import OnProgress, Operation, Progress, Step, StepState
from keeper_core.gateway.history import Transcript
from keeper_core.gateway.sessions import Status
from keeper_core.keeper import Keeper
from keeper_core.policy.decision import Action
from keeper_core.rollover.archive_writer import write_archive
from keeper_core.rollover.checks import Check, idle_checks, require
from keeper_core.rollover.cutover_result import OvertakenError
from keeper_core.rollover.outcome import Outcome
from keeper_core.state.archive import Archive, require_readable
from keeper_core.state.journal import Journal, Record, RecordKind
from keeper_core.state.presence import Beacon, KeeperStatus

T = TypeVar("T")

_UNFINISHED = " The rollover is unfinished: the next run takes it up, or `keeper-tui abandon` closes it."
_log = logging.getLogger(__name__)


class Attempt:
    """One operation on one session. It is used once, so that nothing of it shows in the next one's outcome."""

    def __init__(
        self, keeper: Keeper, key: str, on_progress: OnProgress | None, operation: Operation
    ) -> None:
        self.keeper, self.key, self.gateway = keeper, key, keeper.gateway
        self.operation: Operation = operation
        self.steps: dict[Step, Progress] = {}
        self.detail = ""  # what the current step has found
        self.archive: Archive | None = None
        self.warnings: list[Notice] = []
        self._on_progress = on_progress
        self._current = Step.LOCK
        self._checks: tuple[Check, ...] = ()
        self._beacon: Beacon | None = None
        self._tolerated: tuple[Step, Exception] | None = None

    @property
    def journal(self) -> Journal:
        return self.keeper.journal

    async def locked(self, work: Callable[[], Awaitable[T]]) -> T | Outcome:
        """Take the lock, which is step 1, and do `work`. Every failure comes back as an Outcome."""
        with ExitStack() as held:
            try:
                with self.step(Step.LOCK):
                    if self.keeper.read_only:
                        raise AccessError(
                            "This keeper is read-only.", "Start it without --read-only.", code="scope"
                        )
                    await self.keeper.identify()
                    held.enter_context(self.keeper.store.lock(self.key))
                    self._beacon = held.enter_context(closing(Beacon(self.keeper.config)))
                    self.keeper.config.addresses.remember(self.keeper.config.gateway_id)
                return await work()
            except BusyError as busy:
                self.report("deferred", str(busy))
                return self.outcome("deferred", str(busy), busy)
            except Exception as error:
                return self._stop(KeeperError.of(error))

    def _stop(self, error: KeeperError) -> Outcome:
        self.report("failed", str(error))
        step, advice = self._current.value, ""
        attempted = self._current is not Step.LOCK and error.code not in ("no_undo", "no_resume")
        attempted &= not (self.operation == "compaction" and error.code == "empty")
        # On a full disk none of this can be written, and the intent that is already there is enough.
        with suppress(OSError, KeeperError):
            intent = self.journal.intent(self.key) if attempted else None
            if intent:
                advice = _UNFINISHED
                self.journal.save(replace(intent, error=str(error)))
            if attempted and error.code != "no_session":
                self.record("stop", f"{step}: {error}{advice}", f"{step}: {error.cause}", error.fix)
        return self.outcome("stopped", f"{step}: {error}{advice}", error)

    def outcome(
        self, action: Action | Literal["undo", "resume"], reason: str, error: KeeperError | None = None
    ) -> Outcome:
        _log.info("%s: %s", self.key, f"{action} ({error.code})" if error else action)
        warnings = tuple(self.warnings)
        return Outcome(
            self.key, action, reason, self.archive, warnings=warnings, checks=self._checks, error=error
        )

    def record(self, kind: RecordKind, summary: str, cause: str = "", fix: str = "") -> None:
        folder = self.archive.folder.name if self.archive else None
        account = tuple(self.steps.values()), tuple(map(str, concerns(self.warnings))), cause, fix
        self.journal.record(Record(self.key, self.keeper.clock(), kind, summary, folder, *account))

    @contextmanager
    def step(self, step: Step) -> Iterator[None]:
        self._current, self.detail = step, ""
        self.report("running")
        yield
        self.report("done", self.detail)

    @contextmanager
    def tolerating(self) -> Iterator[None]:
        """Put a failure off until `raise_tolerated`, so that it cannot keep the note from the agent."""
        try:
            yield
        except (OvertakenError, NoSessionError):
            raise
        except Exception as error:
            self._tolerated = self._tolerated or (self._current, error)

    def raise_tolerated(self) -> None:
        if self._tolerated:
            self._current, error = self._tolerated
            raise error

    def report(self, state: StepState, detail: str = "") -> None:
        _log.info("%s: %s %s", self.key, self._current.value, state)  # a detail may quote the Gateway
        self.steps[self._current] = progress = Progress(
            self.key, self._current, state, detail, self.operation
        )
        if self._beacon and state == "running":
            self._beacon.show(
                KeeperStatus.of(
                    self.keeper.config,
                    self.keeper.store,
                    "",
                    self.keeper.clock(),
                    progress=replace(progress, detail=""),
                )
            )
        if self._on_progress:
            with suppress(OSError):  # a terminal or a pipe has closed, and the work goes on without it
                self._on_progress(progress)

    async def idle_status(self) -> Status:
        status = await self.gateway.status(self.key)
        self._checks = idle_checks(status)
        require(self._checks)
        return status

    async def write_archive(self, status: Status) -> Archive:
        with self.step(Step.ARCHIVE):
            require_readable(self.keeper.store, self.key)
            unfinished = self.journal.intent(self.key)
            self.archive = archive = await write_archive(
                self.keeper.store,
                Transcript(self.gateway, status.session),
                now=self.keeper.clock(),
                accept_incomplete=self.keeper.config.rules_for(self.key).accept_incomplete_archive,
                owner_id=self.keeper.setup.owners.id_in(status.session),
                keep=unfinished.archive if unfinished else None,
                on_progress=lambda read, total: self.report("running", f"{read:,} of {total:,} messages"),
            )
            self.detail = archive.manifest.extent
            return archive
