"""What goes into a note, and what comes out."""

from dataclasses import dataclass
from pathlib import Path

from keeper_core.config import Rules
from keeper_core.gateway.sessions import ProgressCard, Status


@dataclass(frozen=True)
class Occasion:
    """The rollover that a note is for."""

    status: Status
    rules: Rules
    generation: int  # the one that the note begins
    reason: str
    marker: str
    transcript: Path  # <session folder>/<generation folder>/transcript.jsonl
    sha256: str
    card: ProgressCard | None = None
    earlier: tuple[Path, ...] = ()  # transcripts of earlier generations, newest first


@dataclass(frozen=True)
class Note:
    text: str
    masked: int  # how many credentials were masked in it
    memory_provider: str
    memory_hits: int
