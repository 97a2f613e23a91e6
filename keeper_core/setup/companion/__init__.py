"""Installing the companion: a plugin that brings /keeper to the chat. Its JavaScript is in plugin/."""

import hashlib
import json
import shutil
from collections.abc import Iterable
from enum import Enum
from pathlib import Path
from typing import Any

from keeper_core.base.errors import KeeperError
from keeper_core.base.files import write_file
from keeper_core.base.text import one_line
from keeper_core.gateway.companion import ask_companion, try_companion
from keeper_core.gateway.sessions import Session
from keeper_core.gateway.setup import NOTE_PROVIDER, PLUGIN
from keeper_core.keeper import Keeper
from keeper_core.setup.changes import Change
from keeper_core.setup.fixes import keeper_command, server_environment
from keeper_core.setup.service.job import environment_file
from keeper_core.state.compaction_notes import NOTES
from keeper_core.state.store import Store

CHANGE, COMPACTION_CHANGE = "companion", "compaction"
ANSWER_MS = 45_000
OWNER_REFUSED = "OpenClaw refuses /keeper outside its web chat, as its config names no owner."

_SOURCE = Path(__file__).with_name("plugin")
_PURPOSE = (
    "Install the companion, a small plugin. It adds /keeper to your chats, gives the agent recall, "
    "and holds messages during a rollover."
)


class Condition(Enum):
    ABSENT = "The companion is not installed."
    NOT_LOADED = "The companion is in OpenClaw's config, but the Gateway has not loaded it."
    STALE = "The companion is loaded, but it belongs to another version or installation of the keeper."
    CURRENT = "The companion is loaded, and up to date."

    @property
    def is_loaded(self) -> bool:
        return self in (Condition.STALE, Condition.CURRENT)


async def state_of(keeper: Keeper) -> Condition:
    if loaded := await ask_companion(keeper.gateway):
        return Condition.CURRENT if loaded.digest == _digest(keeper) else Condition.STALE
    return Condition.NOT_LOADED if keeper.setup.setting("plugins", "entries", PLUGIN) else Condition.ABSENT


async def require_answer(keeper: Keeper) -> None:
    """Have the loaded companion start its keeper, which gets none of this shell's variables."""
    if fault := await try_companion(keeper.gateway):
        config = keeper.config
        raise KeeperError(
            f"The companion is loaded, but /keeper fails: {one_line(fault)}",
            "It does not get your shell's variables. If the Gateway's secret is in one, set token_file under "
            f"[{config.table}], or save the variable in {environment_file(config)}. "
            "Then run: keeper-tui companion status",
            code="companion",
        )


def obstacle(keeper: Keeper) -> KeeperError | None:
    """Why the companion cannot run on this Gateway, if it cannot."""
    if not keeper.gateway.can.runs_companion:
        cause = f"The companion needs OpenClaw 2026.9.6 or later, and this is {keeper.gateway.hello.version}."
        fix = "Upgrade it with: openclaw update"
    elif not keeper.gateway.is_on_this_machine:
        cause = "The companion starts keeper-tui, so the Gateway must run on this machine."
        fix = "Install the keeper on the Gateway's host."
    elif keeper.setup.setting("plugins", "enabled") is False:
        cause, fix = "Plugins are turned off in OpenClaw.", "Set plugins.enabled to true in openclaw.json."
    else:
        return None
    return KeeperError(cause, fix, code="unsupported")


def installation(keeper: Keeper) -> Change:
    """The change that installs it. Each version gets its own folder, as Node never loads a path twice."""
    digest, home = _digest(keeper), _home(keeper.store)
    listed = keeper.setup.setting("plugins", "load", "paths") or ()
    # An earlier copy may lie under another state folder, as after a move to a new machine.
    paths = [path for path in listed if Path(path).parent.parts[-2:] != home.parts[-2:]]
    values: dict[tuple[str, ...], Any] = {
        ("plugins", "load", "paths"): [*paths, str(home / digest)],
        ("plugins", "entries", PLUGIN, "enabled"): True,
    }
    allowed = keeper.setup.setting("plugins", "allow")
    if allowed and PLUGIN not in allowed:
        values["plugins", "allow"] = [*allowed, PLUGIN]

    def copy_files() -> None:
        settings = json.dumps(_settings(keeper) | {"digest": digest}, indent=2).encode()
        for name, content in (_files() | {"settings.json": settings}).items():
            write_file(home / digest / name, content)

    return Change(CHANGE, _PURPOSE, values, copy_files)


def naming_the_owner(keeper: Keeper) -> Change | None:
    """The change that lets the only person who may write use /keeper. None where it is not needed or not clear."""
    person = keeper.setup.owners.unnamed
    if person is None:
        return None
    purpose = (
        "Name the only person who may write to the agent as its owner, so that /keeper answers them. "
        "They can then also use OpenClaw's other commands and tools for the owner."
    )
    return Change("owner", purpose, {("commands", "ownerAllowFrom"): [f"{person.channel}:{person.id}"]})


def compaction_obstacle(keeper: Keeper) -> KeeperError | None:
    """Why the note cannot be this Gateway's compaction, if it cannot. Another plugin is never displaced."""
    if other := keeper.setup.other_compactor:
        fix = "Keep it, or remove it from openclaw.json first."
        return KeeperError(
            f"The plugin {other} already compacts this Gateway's sessions.", fix, code="unsupported"
        )
    if keeper.setup.has_codex and not keeper.setup.compacts_with_note:
        return KeeperError(
            "This Gateway runs Codex. The change would reload that plugin, which fails a Codex session's next turn.",
            f'Stop the Gateway, set agents.defaults.compaction.provider to "{NOTE_PROVIDER}" in openclaw.json, '
            "and start it again.",
            code="unsupported",
        )
    return obstacle(keeper)


def would_compact(keeper: Keeper, managed: Iterable[Session]) -> bool:
    """Whether the note as OpenClaw's compaction is not set up, and would serve one of these sessions."""
    is_open = not (keeper.setup.compacts_with_note or compaction_obstacle(keeper))
    return is_open and any(not session.has_own_thread for session in managed)


def compaction(keeper: Keeper) -> Change:
    """The change that has OpenClaw ask the companion for a compaction's text."""
    purpose = (
        "Compact managed sessions with the keeper's note, in place of a paid summary. Their newest turns stay word "
        "for word, and economy then compacts where it would have rolled over. Other sessions keep OpenClaw's summary."
    )
    if keeper.setup.setting("agents", "defaults", "compaction", "mode") == "default":
        purpose += ' OpenClaw then writes that summary in its "safeguard" mode.'
    return Change(
        COMPACTION_CHANGE, purpose, {("agents", "defaults", "compaction", "provider"): NOTE_PROVIDER}
    )


def remove_unused_files(keeper: Keeper) -> None:
    """Delete the copies that OpenClaw's config no longer names."""
    for folder in _home(keeper.store).glob("*"):
        if str(folder) not in (keeper.setup.setting("plugins", "load", "paths") or ()):
            shutil.rmtree(folder)


def _home(store: Store) -> Path:
    return store.root.parent.parent / "companion" / store.root.name


def _files() -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in sorted(_SOURCE.glob("*.js*"))}


def _settings(keeper: Keeper) -> dict[str, Any]:
    command = keeper_command(keeper.config, "companion", "answer")
    return {
        "command": command,
        "env": server_environment(keeper.config),
        "answerMs": ANSWER_MS,
        "notes": str(keeper.store.root / NOTES),
    }


def _digest(keeper: Keeper) -> str:
    content = b"".join([*_files().values(), json.dumps(_settings(keeper)).encode()])
    return hashlib.sha256(content).hexdigest()[:16]
