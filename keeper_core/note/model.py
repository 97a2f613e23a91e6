"""What goes into a note, and what comes out."""

from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from keeper_core.base.text import plural
from keeper_core.config import Rules
from keeper_core.config.rules import DEFAULT_ROLLOVER
from keeper_core.gateway.sessions import ProgressCard, Status
from keeper_core.note.conversation import Kind, Quote
from keeper_core.state.archive import Archive


@dataclass(frozen=True)
class NoteRequest:
    """The rollover or compaction that a note is for."""

    status: Status
    rules: Rules
    generation: int  # the one after that which it quotes
    reason: str
    marker: str
    transcript: Path  # <session folder>/<generation folder>/transcript.jsonl
    sha256: str
    card: ProgressCard | None = None
    earlier: tuple[Archive, ...] = ()  # the generations before, newest first
    forgotten: frozenset[str] = frozenset()  # the ids of messages that the user wants in no note
    rollover_tokens: int = DEFAULT_ROLLOVER
    has_companion: bool = False
    is_rehearsal: bool = False  # then not even a cache is written
    tail_from: int | None = None  # for a compaction: the first message that stays in the context


class Shown(Enum):
    WHOLE = "whole"
    SHORTENED = "shortened"
    LEFT_OUT = "left out"


@dataclass(frozen=True)
class Note:
    text: str
    masked: int  # how many credentials were masked in it
    memory_provider: str
    memory_hits: int
    budget: int = 0  # in characters
    messages: tuple[tuple[Quote, Shown], ...] = ()  # all that it could have quoted, oldest first
    stored: str = ""  # for a compaction: the shorter form that OpenClaw keeps

    @property
    def first_request(self) -> str:
        return next((said.text for said, _ in self.messages if said.kind is Kind.REQUEST), "")

    def count(self, kind: Kind, *shown: Shown) -> int:
        return sum(said.kind is kind and how in shown for said, how in self.messages)

    def tally(self, *shown: Shown) -> str:
        """How many messages of each kind are shown in these ways, such as `26 requests, 9 answers`."""
        counts = ((self.count(kind, *shown), kind) for kind in Kind)
        return ", ".join(plural(count, kind.value) for count, kind in counts if count)

    @property
    def coverage(self) -> str:
        """How the messages are shown, such as `52 whole, 9 shortened, 207 left out`."""
        return ", ".join(
            f"{sum(how is shown for _, how in self.messages):,} {shown.value}" for shown in Shown
        )
