"""What a Gateway can do. The rest of the keeper asks this, and never which release it talks to."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from keeper_core.base.errors import AccessError

TESTED_VERSIONS = ("2026.7.1", "2026.9.6")
_RECENT = (2026, 9, 6)


@dataclass(frozen=True)
class Capabilities:
    rewind: bool  # with branches to go back to
    complete_events: bool  # else a turn's last event still says that it runs, and has the old token count
    keeps_ended: bool  # an ended generation can be read over the protocol, not only from its file
    names_model_source: bool  # else a row shows the user's choice and a fallback alike
    resets_daily: bool  # unless its config says otherwise
    lists_processes: bool  # a command that runs in the background is among a session's tasks
    sets_model_without_admin: bool  # and an admin's choice may become the default in its openclaw.json
    resumes_cli_by_provenance: bool  # else only a turn with the same delivery mode shares a CLI's thread
    has_model_policy: bool  # else its list of models is also the list of those that are allowed
    caps_compaction_reserve: bool  # at a quarter of a small window
    prices_hour_cache: bool  # else it records a write to the one-hour cache at the usual price
    fences_reset: bool  # else it rejects the parameter
    chats_verbatim: bool  # `chat.send` can leave the slash commands in a text alone
    runs_companion: bool
    names_heartbeat_agent: bool
    progress_cards: bool
    memory_search: bool
    scheduled_jobs: bool

    @classmethod
    def of(cls, methods: Collection[str], version: str = "") -> "Capabilities":
        """Derive them from the hello. Most are not announced, and came with the SQLite store as rewind did."""
        has_new_store = "sessions.rewind" in methods
        is_recent = has_new_store and (_release(version) or _RECENT) >= _RECENT
        return cls(
            rewind=has_new_store,
            complete_events=has_new_store,
            keeps_ended=has_new_store,
            names_model_source=has_new_store,
            resets_daily=not has_new_store,
            lists_processes=has_new_store,
            sets_model_without_admin=has_new_store,
            resumes_cli_by_provenance=has_new_store,
            has_model_policy=has_new_store,
            caps_compaction_reserve=is_recent,
            prices_hour_cache=is_recent,
            fences_reset=is_recent,
            chats_verbatim=is_recent,
            runs_companion=is_recent,
            names_heartbeat_agent=is_recent,
            progress_cards="progressCard.get" in methods,
            memory_search="memory.search" in methods,
            scheduled_jobs="cron.list" in methods,
        )


def require_supported(version: str) -> None:
    """Refuse a release that is too old. A build with no version is accepted."""
    release = _release(version)
    if release and release < _release(TESTED_VERSIONS[0]):
        raise AccessError(
            f"OpenClaw {version} is too old: the keeper needs {TESTED_VERSIONS[0]} or later.",
            "Nothing was touched. Upgrade it with: openclaw update",
            code="too_old",
        )


def is_tested(version: str) -> bool:
    return _release(TESTED_VERSIONS[0]) <= _release(version) <= _release(TESTED_VERSIONS[-1])


def is_newer_than_tested(version: str) -> bool:
    return _release(version) > _release(TESTED_VERSIONS[-1])


def _release(version: str) -> tuple[int, ...]:
    found = re.search(r"(\d{4})\.(\d{1,9})\.(\d{1,9})", version)
    return tuple(map(int, found.groups())) if found else ()
