"""What a Gateway can do. The rest of the keeper asks this, and never which release it talks to."""

import re
from collections.abc import Collection
from dataclasses import dataclass

TESTED_VERSIONS = ("2026.7.1", "2026.9.6")


@dataclass(frozen=True)
class Capabilities:
    rewind: bool  # with branches to go back to, and a fence on reset
    complete_events: bool  # else a turn's last event still says that it runs, and has the old token count
    keeps_ended: bool  # an ended generation can be read over the protocol, not only from its file
    names_model_source: bool  # else a row shows the user's choice and a fallback alike
    resets_daily: bool  # unless its config says otherwise
    progress_cards: bool
    memory_search: bool
    scheduled_jobs: bool

    @classmethod
    def of(cls, methods: Collection[str]) -> "Capabilities":
        """The first five are not announced. They came with the SQLite store, as rewind did."""
        has_new_store = "sessions.rewind" in methods
        return cls(
            rewind=has_new_store,
            complete_events=has_new_store,
            keeps_ended=has_new_store,
            names_model_source=has_new_store,
            resets_daily=not has_new_store,
            progress_cards="progressCard.get" in methods,
            memory_search="memory.search" in methods,
            scheduled_jobs="cron.list" in methods,
        )


def is_tested(version: str) -> bool:
    oldest, newest, this = (
        [int(number) for number in re.findall(r"\d{1,9}", one)[:3]] for one in (*TESTED_VERSIONS, version)
    )
    return oldest <= this <= newest
