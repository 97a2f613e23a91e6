"""The ways back: undo a rollover, or give up on one that cannot be finished."""

import asyncio
from contextlib import suppress

from keeper_core.base.errors import BusyError, KeeperError, RefusedError
from keeper_core.base.progress import Step
from keeper_core.base.text import plural
from keeper_core.gateway.activity import read_activity
from keeper_core.gateway.history import read_after_cutover
from keeper_core.gateway.sessions import Session, Status
from keeper_core.rollover.cutover import still_holds
from keeper_core.rollover.operation import Operation, finish_despite_cancel
from keeper_core.rollover.outcome import Outcome
from keeper_core.state.archive import Archive, ancestors, list_archives
from keeper_core.state.journal import Journal, Record


class Undo(Operation):
    """Needs no intent: the switch is a single call, and the archive and the hold are saved before it."""

    async def target(self) -> Archive:
        """The generation that `run` would bring back. Raises KeeperError, saying why, if there is none."""
        return await self._target(await self.gateway.session(self.key))

    async def run(self) -> Outcome:
        return await self._locked(self._run)

    async def _run(self) -> Outcome:
        with self._step(Step.CHECK):
            status = await self._idle_status()
            previous = await self._target(status.session)
        current = await self._write_archive(status)
        if current.manifest.outline.reset_id != previous.manifest.outline.reset_id:
            raise _impossible("the session has been reset since", previous)
        with self._step(Step.RECHECK):
            status = await self._idle_status()
            if status.newest_id != current.manifest.outline.newest_id:
                raise BusyError("a message arrived meanwhile")
        return await finish_despite_cancel(self._switch(status, current, previous))

    async def _switch(self, status: Status, current: Archive, previous: Archive) -> Outcome:
        leaf = previous.manifest.outline.newest_id
        with self._step(Step.CUT_OVER):
            was_held = self.keeper.config.rules_for(self.key).held
            self.keeper.choose(self.key, held=True)
            self._archive = current = current.marked("undo")
            self.journal.forget_generation(self.key)
            try:
                await self.gateway.switch_branch(self.key, leaf)
            except (BusyError, RefusedError):
                self.keeper.choose(self.key, held=was_held or None)
                self._archive = current.marked("checkpoint")
                raise
        with self._step(Step.VERIFY):
            if not await still_holds(self.gateway, status.session, previous.manifest.outline.anchor_id):
                raise _impossible(
                    "the Gateway answered ok but did not bring it back", previous, code="cutover"
                )
            if late := await read_after_cutover(
                self.gateway, status.session, status.shown_id, status.newest_id
            ):
                self._archive = await asyncio.to_thread(current.with_late, late)
                self._warnings.append(f"{plural(len(late), 'late message')} went into the archive only.")
        summary = (
            f"generation {previous.manifest.generation} is back, and the policy leaves the session alone"
        )
        self._record("undo", summary)
        return self._outcome("undo", summary)

    async def _target(self, session: Session) -> Archive:
        if self.journal.is_unfinished(self.key):
            raise KeeperError(
                "Its last rollover is unfinished. Finish it, or run `keeper-tui abandon` first.",
                code="no_undo",
            )
        archives = [
            one for one in list_archives(self.keeper.store, self.key) if one.manifest.kind != "checkpoint"
        ]
        if not archives:
            raise KeeperError(
                "The keeper has never rolled this session over, so there is nothing to undo.", code="no_undo"
            )
        birth = (await read_activity(self.gateway, session)).birth
        abandoned = archives[-1] if archives[-1].manifest.kind == "abandoned" else None
        previous = next(ancestors(archives, birth.marker if birth else ""), abandoned)
        if previous is None and birth and birth.marker:
            raise KeeperError(
                "The previous generation's archive is not in this state folder, as after a prune, "
                "and undo needs it.",
                code="no_undo",
            )
        if previous is None:
            raise _impossible("the current generation did not begin with a rollover", archives[-1])
        if previous.manifest.outline.newest_id not in await self.gateway.branch_leaves(self.key):
            raise _impossible(
                "the Gateway keeps no branch of the previous generation, as after a reset", previous
            )
        return previous


def _impossible(why: str, archive: Archive, code: str = "no_undo") -> KeeperError:
    return KeeperError(f"Undo is not possible: {why}. The transcript is in {archive.transcript}", code=code)


def abandon(journal: Journal, key: str, now: float) -> Archive | None:
    """Close an unfinished rollover and keep its files. Needs no Gateway. Returns its archive, if readable."""
    if not journal.is_unfinished(key):
        others = ", ".join(sorted(journal.unfinished_keys()))
        hint = f" Unfinished: {others}" if others else ""
        raise KeeperError(f"No rollover of {key!r} is unfinished.{hint}", code="nothing_to_abandon")
    with journal.store.lock(key):
        archive = None
        with suppress(KeeperError, FileNotFoundError):  # a damaged intent is a reason to abandon it
            if intent := journal.intent(key):
                archive = Archive.open(journal.store.folder(key) / intent.archive).marked("abandoned")
        journal.record(
            Record(
                key,
                now,
                "abandon",
                "Closed by hand. Its files are kept.",
                archive.folder.name if archive else None,
            )
        )
        journal.forget_generation(key)
        journal.clear(key, keep_as=f"abandoned-{now:.0f}.json")
    return archive
