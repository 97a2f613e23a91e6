"""What an archive says about itself."""

from dataclasses import dataclass, field
from typing import Literal

from keeper_core.base.cautions import Caution, Notice
from keeper_core.base.text import file_size, plural
from keeper_core.transcript.markers import marker_of
from keeper_core.transcript.messages import Message
from keeper_core.transcript.speech import is_request

# The last three were ended by someone else, and only a "reset" one may be resumed.
Kind = Literal["checkpoint", "rollover", "undo", "abandoned", "reset", "cleared", "compacted"]
Span = tuple[int, int]  # sequence numbers, both ends included

_SPANS_NAMED = 8


@dataclass
class Outline:
    """The landmarks and the gaps of a transcript, gathered while its pages go by, newest first."""

    messages: int = 0
    first_id: str = ""
    newest_id: str = ""
    newest_at: float = 0
    first_user_id: str = ""
    first_user_seq: int = 0
    chars_before_user: int = 0
    last_request_id: str = ""
    reset_id: str = ""
    reset_seq: int = 0
    began_with: str = ""  # the marker of the note that began this generation
    hidden: list[Span] = field(default_factory=list)
    missing: list[Span] = field(default_factory=list)
    truncated: list[int] = field(default_factory=list)
    without_media: list[int] = field(default_factory=list)
    oldest_seq: int = 0
    without_tools: int = 0  # the last request whose tool calls a CLI no longer showed
    context_chars: int = 0  # of the messages since the last compaction
    is_compacted: bool = False
    newest_prompt: int = 0  # since then

    def add_older(self, page: list[Message]) -> None:
        for message in reversed(page):
            self.messages += 1
            self.is_compacted |= message.is_compaction_row
            if not self.is_compacted:
                self.context_chars += message.context_chars
                self.newest_prompt = self.newest_prompt or message.usage.context or message.usage.prompt
            if message.is_imported:
                continue
            self._account_for(message)
            if not (self.newest_id or self.newest_at):
                self.newest_id, self.newest_at = message.id, message.at
            if not message.is_reset_row:
                self.first_id = message.id
            elif not self.reset_id:
                self.reset_id, self.reset_seq = message.id, message.seq
            if message.is_user:
                self.first_user_id, self.first_user_seq, self.chars_before_user = message.id, message.seq, 0
                self.began_with = self.began_with or marker_of(message) or ""
                self.last_request_id = self.last_request_id or (message.id if is_request(message) else "")
            else:
                self.chars_before_user += message.context_chars

    def add_newer(self, message: Message, *, is_new: bool) -> None:
        """Take in a message that came after the archive was written. It may be there already."""
        self.messages += is_new
        if message.seq:
            self.newest_id = message.id
        if message.is_truncated and message.seq not in self.truncated:
            self.truncated.append(message.seq)

    def _account_for(self, message: Message) -> None:
        if message.is_truncated:
            self.truncated.insert(0, message.seq)
        if message.lacks_media:
            self.without_media.insert(0, message.seq)
        if message.seq:
            if message.seq + 1 < self.oldest_seq:
                self.hidden.insert(0, (message.seq + 1, self.oldest_seq - 1))
            self.oldest_seq = message.seq

    def close(self, missing: list[Span]) -> None:
        """Finish the outline, so that every sequence number is archived, hidden or missing."""
        self.missing = missing
        first_read = missing[-1][1] + 1 if missing else 1
        if first_read < self.oldest_seq:
            self.hidden.insert(0, (first_read, self.oldest_seq - 1))

    def links(self, session_id: str) -> tuple[str, str]:
        """What may tie this generation to the one before: the reset that opened it, and its note's marker."""
        return self.reset_id or session_id, self.began_with

    @property
    def anchor_id(self) -> str:
        """The oldest message that every kind of cutover removes."""
        return self.first_user_id or self.first_id

    @property
    def faults(self) -> list[str]:
        """What makes the archive incomplete."""
        cut = [(seq, seq) for seq in self.truncated]
        return _listed({"never delivered by the Gateway": self.missing, "cut short by the Gateway": cut})

    @property
    def withheld(self) -> list[str]:
        """What the Gateway hides from every call."""
        media = [(seq, seq) for seq in self.without_media]
        return _listed(
            {
                "hidden (old heartbeats, silent replies)": self.hidden,
                "without the bytes of their media": media,
                "without their tool calls": [(1, self.without_tools)] if self.without_tools else [],
            }
        )

    @property
    def gaps(self) -> list[Notice]:
        faults = [Caution.ARCHIVE_GAP.about(gap=gap) for gap in self.faults]
        return faults + [Caution.WITHHELD.about(withheld=gap) for gap in self.withheld]


def _listed(spans_by_cause: dict[str, list[Span]]) -> list[str]:
    lines = []
    for cause, spans in spans_by_cause.items():
        if spans:
            count = sum(last - first + 1 for first, last in spans)
            named = [
                f"#{first}" if first == last else f"#{first}-{last}" for first, last in spans[:_SPANS_NAMED]
            ]
            more = ", …" if len(spans) > _SPANS_NAMED else ""
            lines.append(f"{plural(count, 'message')} {cause}: {', '.join(named)}{more}")
    return lines


@dataclass(frozen=True)
class Manifest:
    key: str
    kind: Kind
    generation: int
    created_at: float
    gateway_version: str
    session_id: str
    tokens: int | None
    size: int
    sha256: str
    outline: Outline
    other_files: dict[str, str] = field(default_factory=dict)  # name -> SHA-256
    marker: str = ""  # of the note made from this archive
    leads_to: str = ""  # the next generation's first link, where OpenClaw and no person ended this one
    gateway_bytes: int = 0  # of this generation and all before it, which a rewind makes OpenClaw copy
    owner_id: str = ""  # of a sender who is the owner, although OpenClaw marks them otherwise

    @property
    def links(self) -> tuple[str, str]:
        return self.outline.links(self.session_id)

    @property
    def extent(self) -> str:
        return f"{plural(self.outline.messages, 'message')}, {file_size(self.size)}"
