"""The one way in which the keeper changes OpenClaw's config: shown first, recorded, read back, and reversible."""

import asyncio
import json
import shlex
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

from keeper_core.base.errors import GatewayError, KeeperError, RefusedError, UnreachableError
from keeper_core.base.secret_masks import mask
from keeper_core.base.text import one_line, plural
from keeper_core.gateway.config_patch import REDACTED, ConfigPath, Written, needs_restart, patch, read_written
from keeper_core.gateway.setup import dig
from keeper_core.gateway.wire import Json
from keeper_core.keeper import Keeper
from keeper_core.state.compaction_notes import saved_notes
from keeper_core.state.store import Store, load_record, save_record

_RECORD = "openclaw-changes.json"
_TAKING_BACK = {
    "companion": (
        "Remove the companion from OpenClaw. /keeper and the agent's recall then end. "
        "It cannot work without keeper-tui."
    ),
    "compaction": "Have OpenClaw compact with its own summary again, in place of the keeper's note.",
    "owner": "Name no owner in OpenClaw's config, as before.",
    "recall": "Remove the agent's recall tool from OpenClaw. It cannot work without keeper-tui.",
    "idle servers": "Let idle MCP servers run for as long as they did before.",
    "resets": "Turn OpenClaw's own resets of conversations on again.",
    "long_cache": "Go back to the usual, shorter prompt cache.",
    "heartbeats": "Run heartbeats with the conversation again.",
    "heartbeat_interval": "Run heartbeats as often as before.",
    "heartbeat_model": "Run heartbeats on the model that they had before.",
}
_RELOADS_CODEX = "This reloads the Codex plugin, which may fail the next turn of each Codex session."
_SOURCES_OF_TOOLS = (("plugins", "entries"), ("mcp", "servers"))
_READ_BACK_PAUSES = (1, 2, 4, 8, 15, 30, 30)  # the Gateway may be restarting


@dataclass(frozen=True)
class Change:
    """Values that some keys of openclaw.json are to have. None removes a key."""

    name: str
    purpose: str
    values: Mapping[ConfigPath, Any]
    prepare: Callable[[], object] = lambda: None  # runs after the yes, and before the patch


@dataclass(frozen=True)
class TakingBack:
    """The undoing of every change with this name."""

    name: str

    @property
    def purpose(self) -> str:
        return _TAKING_BACK.get(self.name, f"Undo the keeper's change {self.name}.")


@dataclass(frozen=True)
class Edit:
    path: ConfigPath
    before: Any
    after: Any

    def __str__(self) -> str:
        before, after = (
            "unset" if value is None else json.dumps(value, ensure_ascii=False)
            for value in (self.before, self.after)
        )
        before = "" if self.before is None else f" (was {before})"
        return one_line(mask(f"{'.'.join(self.path)}: {after}{before}")[0])

    def reverted(self, current: Any) -> Any:
        """The value without this edit. What the user has changed since stays."""
        if current in (self.after, REDACTED):
            return self.before
        if isinstance(current, list) and isinstance(self.after, list):
            before = self.before or []
            kept = [item for item in current if item in before or item not in self.after]
            return kept + [item for item in before if item not in self.after + kept]
        return current


@dataclass(frozen=True)
class Made:
    name: str
    purpose: str
    edits: list[Edit]
    was_explained: bool = False  # 0.3.0 offered some by default, without saying all that they give up
    at: float = 0  # which 0.3.0 did not record


@dataclass(frozen=True)
class ChangeLog:
    """The changes that stand, oldest first, and the tables that exist only for them."""

    changes: list[Made] = field(default_factory=list)
    tables: list[ConfigPath] = field(default_factory=list)

    @classmethod
    def load(cls, store: Store) -> "ChangeLog":
        try:
            return load_record(store.root / _RECORD, cls)
        except FileNotFoundError:
            return cls()


@dataclass(frozen=True)
class Proposal:
    """A change, worked out against the config as it is now. Nothing has been sent."""

    purpose: str
    edits: list[Edit]
    restarts: bool
    old: Written = field(repr=False)
    new: Json = field(repr=False)
    record: ChangeLog  # as it is to be afterwards
    prepare: Callable[[], object] = lambda: None
    new_threads: Sequence[str] = ()  # the sessions for which Codex starts one
    warnings: Sequence[str] = ()

    @property
    def lines(self) -> list[str]:
        lines = list(map(str, self.edits))
        if self.restarts:
            lines.append("The Gateway restarts for this, which interrupts running turns.")
        if self.new_threads:
            sessions = plural(len(self.new_threads), "session")
            lines.append(
                f"The agent's tools change, so Codex starts a new thread for {sessions}, "
                "with the newest 24,000 characters and a note's most important 6,000. "
                f"A rollover afterwards gives it a whole note: keeper-tui rollover {shlex.quote(self.new_threads[0])}"
            )
        return [*lines, *self.warnings] or ["Nothing in it differs."]

    async def apply(self, keeper: Keeper) -> None:
        """Patch the config, and read it back. The record comes first, so that a crash leaves a way back."""
        path, earlier = keeper.store.root / _RECORD, ChangeLog.load(keeper.store)
        self.prepare()
        if len(self.record.changes) > len(earlier.changes):
            save_record(path, self.record)
        refusal: GatewayError | None = None
        try:
            if self.edits:
                await patch(keeper.gateway, self.old, self.new)
        except (RefusedError, UnreachableError) as error:  # it may have been written all the same
            refusal = error
        now = (await _read_back(keeper)).resolved
        if all(dig(now, *edit.path) in (edit.after, edit.after and REDACTED) for edit in self.edits):
            save_record(path, self.record)
            await keeper.connect()
            return
        if all(dig(now, *edit.path) == edit.before for edit in self.edits):
            save_record(path, earlier)
        cause = refusal.cause if refusal else "The Gateway took the change, but its config does not show it."
        fix = "If that names a command, run it first. Then try again, or make the change by hand."
        raise KeeperError(f"{cause.rstrip('.')}.", fix, code="not_changed")


async def propose(keeper: Keeper, change: Change) -> Proposal:
    """Work out a change. A value that the Gateway hides is a secret, and is left alone."""
    old, record = await read_written(keeper.gateway), ChangeLog.load(keeper.store)
    edits = [Edit(path, dig(old.resolved, *path), value) for path, value in change.values.items()]
    edits = [edit for edit in edits if edit.before != edit.after and REDACTED not in json.dumps(edit.before)]
    above = {edit.path[:length] for edit in edits for length in range(1, len(edit.path))}
    tables = sorted({*record.tables, *(path for path in above if dig(old.resolved, *path) is None)})
    made = [Made(change.name, change.purpose, edits, was_explained=True, at=keeper.clock())] if edits else []
    record = ChangeLog([*record.changes, *made], tables)
    new, restarts = _edited(old.resolved, edits), await _restarts(keeper, edits)
    return Proposal(
        change.purpose, edits, restarts, old, new, record, change.prepare, await _new_threads(keeper, edits)
    )


async def propose_taking_back(keeper: Keeper, name: str) -> Proposal:
    """Work out how to undo every change with this name."""
    old, record = await read_written(keeper.gateway), ChangeLog.load(keeper.store)
    changes, new = [made for made in record.changes if made.name == name], old.resolved
    made_edits = [edit for made in changes for edit in made.edits]
    for edit in reversed(made_edits):
        new = _edited(new, [Edit(edit.path, None, edit.reverted(dig(new, *edit.path)))])
    for path in sorted(record.tables, reverse=True):  # an empty table can mean something to OpenClaw
        if dig(new, *path) == {}:
            new = _edited(new, [Edit(path, None, None)])
    paths = dict.fromkeys(edit.path for edit in made_edits)
    edits = [Edit(path, dig(old.resolved, *path), dig(new, *path)) for path in paths]
    edits = [edit for edit in edits if edit.before != edit.after]
    left = ChangeLog(
        [made for made in record.changes if made.name != name],
        [path for path in record.tables if dig(new, *path) is not None],
    )
    return Proposal(
        TakingBack(name).purpose,
        edits,
        await _restarts(keeper, edits),
        old,
        new,
        left,
        new_threads=await _new_threads(keeper, edits),
        warnings=list(_warnings_of_taking_back(keeper, name)),
    )


def _warnings_of_taking_back(keeper: Keeper, name: str) -> Iterator[str]:
    if name == "compaction" and keeper.setup.has_codex:
        yield _RELOADS_CODEX
    if name == "companion" and (compacted := _compacted_sessions(keeper)):
        yield (
            "Without the companion, a compacted session has only its short note, and OpenClaw's excerpt, which "
            f"ignores `forget`. A rollover avoids both. These were compacted: {', '.join(compacted)}"
        )


def _compacted_sessions(keeper: Keeper) -> list[str]:
    """The names of the sessions whose context still begins with a compaction's note."""
    names = []
    for key in {note.key for note in saved_notes(keeper.store)}:
        cut = keeper.journal.newest(key, ["compaction", "rollover", "outside reset"])
        if cut is None or cut.kind == "compaction":
            names.append(keeper.names.of(key))
    return sorted(names)


def standing_changes(store: Store) -> list[str]:
    """The names of the changes that can be taken back, newest first."""
    return list(dict.fromkeys(made.name for made in reversed(ChangeLog.load(store).changes)))


def _edited(config: Json, edits: Iterable[Edit]) -> Json:
    config = deepcopy(config)
    for edit in edits:
        *above, name = edit.path
        if edit.after is None:
            (dig(config, *above) or {}).pop(name, None)
            continue
        table = config
        for step in above:
            table = table.setdefault(step, {})
        table[name] = edit.after
    return config


async def _restarts(keeper: Keeper, edits: list[Edit]) -> bool:
    return any(await asyncio.gather(*(needs_restart(keeper.gateway, edit.path) for edit in edits)))


async def _new_threads(keeper: Keeper, edits: list[Edit]) -> list[str]:
    if not any(edit.path[:2] in _SOURCES_OF_TOOLS for edit in edits):
        return []
    sessions = await keeper.sessions()
    return [
        keeper.names.of(session.key)
        for session in sessions
        if session.runs_in_harness and not session.is_background
    ]


async def _read_back(keeper: Keeper) -> Written:
    for pause in _READ_BACK_PAUSES:
        with suppress(UnreachableError):
            return await read_written(keeper.gateway)
        await asyncio.sleep(pause)
    return await read_written(keeper.gateway)
