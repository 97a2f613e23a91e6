"""One row of a transcript."""

import json
from collections.abc import Iterable, Iterator
from datetime import datetime, timezone
from typing import Any

from keeper_core.transcript.lines import OnDamage, json_object, read_lines
from keeper_core.transcript.token_estimate import weighted_length
from keeper_core.transcript.usage import Usage, table

CALL_BLOCKS = ("toolCall", "toolcall")
_YEAR_9999 = 253_370_764_800


class Message:
    """A view of `raw`, which is kept exactly as the Gateway gave it."""

    def __init__(self, raw: dict[str, Any]) -> None:
        self.raw, self.meta = raw, table(raw.get("__openclaw"))
        self.number = 0  # its place in its generation, which `turns` gives even to a row without a `seq`

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Message) and self.raw == other.raw

    @classmethod
    def from_line(cls, line: bytes) -> "Message":
        """Parse a line of an archive, or raise ValueError."""
        message = cls(json_object(line))
        if not (message.role and isinstance(message.meta.get("seq", 0), int)):
            raise ValueError("not a message")
        return message

    def to_line(self) -> bytes:
        """Unescaped JSON, so that grep finds Chinese. Only half a surrogate pair stays escaped."""
        return (
            json.dumps(self.raw, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")
            + b"\n"
        )

    @property
    def blocks(self) -> list[dict[str, Any]]:
        content = self.raw.get("content")
        if isinstance(content, str):
            return [{"type": "text", "text": content}]
        return [block for block in content if isinstance(block, dict)] if isinstance(content, list) else []

    @property
    def id(self) -> str:
        return str(self.meta.get("id", ""))

    @property
    def seq(self) -> int:
        """The position in its generation, from 1; 0 for a message that has none yet."""
        return int(self.meta.get("seq", 0))

    @property
    def run_id(self) -> str:
        return str(self.meta.get("runId", ""))

    @property
    def role(self) -> str:
        return str(self.raw.get("role", ""))

    @property
    def at(self) -> float:
        """When it was stored, in seconds on the Gateway's clock."""
        stamp = self.meta.get("recordTimestampMs") or self.raw.get("timestamp")
        return stamp / 1000 if isinstance(stamp, int | float) else 0

    @property
    def sent_at(self) -> float:
        """When its sender sent it, which may be a little before it was stored."""
        stamp = self.raw.get("timestamp")
        return stamp / 1000 if isinstance(stamp, int | float) else self.at

    @property
    def stamp(self) -> float:
        """Its time in milliseconds, exactly as OpenClaw's runtime has it."""
        stamp = self.raw.get("timestamp")
        return stamp if isinstance(stamp, int | float) else 0

    @property
    def moment(self) -> datetime | None:
        return moment_of(self.at)

    @property
    def text(self) -> str:
        """Its words, without thinking or tool calls."""
        text = "\n".join(str(block.get("text", "")) for block in self.blocks if block.get("type") == "text")
        return text.encode(errors="replace").decode()

    @property
    def thinking(self) -> str:
        return "\n".join(str(block["thinking"]) for block in self.blocks if block.get("thinking"))

    @property
    def context_chars(self) -> int:
        """How much of the model's context it takes, media aside, as `weighted_length` counts."""
        parts = (
            block.get("text") or block.get("thinking") or block.get("arguments") for block in self.blocks
        )
        return sum(weighted_length(str(part)) for part in parts if part)

    @property
    def usage(self) -> Usage:
        return Usage.from_wire(self.raw.get("usage"))

    @property
    def model(self) -> str:
        """`provider/model` of a reply."""
        model = "/".join(str(name) for name in (self.raw.get("provider"), self.raw.get("model")) if name)
        return model.encode(errors="replace").decode()

    @property
    def is_user(self) -> bool:
        return self.role == "user" and not self.is_imported

    @property
    def is_imported(self) -> bool:
        """Shown from the thread of a CLI such as Claude's, which alone holds that session's tool calls."""
        return "importedFrom" in self.meta and not self.seq

    @property
    def is_assistant(self) -> bool:
        return self.role == "assistant"

    @property
    def is_reset_row(self) -> bool:
        return self.meta.get("kind") == "reset"

    @property
    def is_compaction_row(self) -> bool:
        return self.meta.get("kind") == "compaction"

    @property
    def tokens_after(self) -> int:
        """For a compaction, OpenClaw's estimate of the summary and the tail. 0 where it gives none."""
        tokens = self.meta.get("tokensAfter")
        return tokens if isinstance(tokens, int) else 0

    @property
    def is_truncated(self) -> bool:
        return bool(self.meta.get("truncated"))

    @property
    def uses_tools(self) -> bool:
        return any(block.get("type") in CALL_BLOCKS for block in self.blocks)

    @property
    def lacks_media(self) -> bool:
        """It had an image or an upload whose bytes are not in it."""
        uploads = self.meta.get("media") or self.raw.get("MediaPaths") or self.raw.get("MediaPath")
        return bool(uploads) or any(not block.get("data") for block in self.media)

    @property
    def media(self) -> list[dict[str, Any]]:
        return [block for block in self.blocks if block.get("type") in ("image", "audio", "video", "file")]

    def with_body(self, whole: dict[str, Any]) -> "Message":
        """The whole message in place of its placeholder, at the same position."""
        position = {"id": self.id, "seq": self.seq}
        return Message({**whole, "__openclaw": {**whole.get("__openclaw", {}), **position}})

    def vouched_for(self, owner_id: str) -> "Message":
        """Read it as the owner's if `owner_id` sent it, whatever OpenClaw marked it as. `raw` stays as it is."""
        if owner_id and str({**self.raw, **self.meta}.get("senderId")) == owner_id:
            self.meta = {**self.meta, "senderIsOwner": True}
        return self

    def strings(self) -> Iterator[str]:
        """Every piece of text in its content, such as a tool call's arguments."""
        return strings_in(self.raw.get("content") or table(self.raw.get("details")).get("result"))


def messages_in(lines: Iterable[bytes], on_damage: OnDamage = lambda number: None) -> Iterator[Message]:
    return (message for _, message in read_lines(lines, Message.from_line, on_damage))


def strings_in(content: object) -> Iterator[str]:
    """Every piece of text in a JSON value, without ids, block types and the bytes of media."""
    pending = [content]
    while pending:
        match pending.pop():
            case str(text):
                yield text
            case list(items):
                pending.extend(reversed(items))
            case dict(block):
                pending.extend(
                    value for name, value in reversed(block.items()) if name not in ("type", "id", "data")
                )


def moment_of(at: float) -> datetime | None:
    """A stored time in UTC. None for one that is missing or absurd."""
    return datetime.fromtimestamp(at, timezone.utc) if 0 < at < _YEAR_9999 else None
