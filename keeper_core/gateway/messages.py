"""One message of a transcript."""

import json
from dataclasses import dataclass
from datetime import datetime, timezone
from typing import Any

import msgspec

CALL_BLOCKS = ("toolCall", "toolcall")
_HEARTBEAT_PROMPT = "[OpenClaw heartbeat poll]"
_TOKEN_KINDS = ("input", "cacheRead", "cacheWrite", "output")
_YEAR_9999 = 253_370_764_800
_SILENT_REPLIES = ("NO_REPLY", "HEARTBEAT_OK")


@dataclass(frozen=True)
class Usage:
    """The tokens of one request to the model, and what the Gateway reckons that it cost."""

    at: float
    uncached: int
    cached: int
    cache_write: int
    output: int
    cost: float = 0

    @classmethod
    def from_wire(cls, usage: dict[str, Any], at: float) -> "Usage":
        uncached, cached, cache_write, output = (int(usage.get(name) or 0) for name in _TOKEN_KINDS)
        cost = usage.get("cost") or 0
        total = cost.get("total", 0) if isinstance(cost, dict) else cost
        return cls(at, uncached, cached, cache_write, output, total)

    @property
    def prompt(self) -> int:
        return self.uncached + self.cached + self.cache_write


class Message:
    """A view of `raw`, which is kept exactly as the Gateway gave it."""

    def __init__(self, raw: dict[str, Any]) -> None:
        self.raw = raw

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Message) and self.raw == other.raw

    @classmethod
    def from_line(cls, line: bytes) -> "Message":
        try:
            return cls(msgspec.json.decode(line))
        except msgspec.DecodeError:  # it is the faster one, but refuses half a surrogate pair
            return cls(json.loads(line))

    def to_line(self) -> bytes:
        """Unescaped JSON, so that grep finds Chinese. Only half a surrogate pair stays escaped."""
        return (
            json.dumps(self.raw, ensure_ascii=False, separators=(",", ":")).encode(errors="backslashreplace")
            + b"\n"
        )

    @property
    def _meta(self) -> dict[str, Any]:
        return self.raw.get("__openclaw") or {}

    @property
    def blocks(self) -> list[dict[str, Any]]:
        content = self.raw.get("content") or []
        if isinstance(content, str):
            return [{"type": "text", "text": content}]
        return [block for block in content if isinstance(block, dict)]

    @property
    def id(self) -> str:
        return str(self._meta.get("id", ""))

    @property
    def seq(self) -> int:
        """The position in its generation, from 1; 0 for a message that has none yet."""
        return int(self._meta.get("seq", 0))

    @property
    def run_id(self) -> str:
        return str(self._meta.get("runId", ""))

    @property
    def role(self) -> str:
        return str(self.raw.get("role", ""))

    @property
    def at(self) -> float:
        """When it was stored, in seconds on the Gateway's clock."""
        stamp = self._meta.get("recordTimestampMs") or self.raw.get("timestamp")
        return stamp / 1000 if isinstance(stamp, int | float) else 0

    @property
    def sent_at(self) -> float:
        """When its sender sent it, which may be a little before it was stored."""
        stamp = self.raw.get("timestamp")
        return stamp / 1000 if isinstance(stamp, int | float) else self.at

    @property
    def moment(self) -> datetime | None:
        return datetime.fromtimestamp(self.at, timezone.utc) if 0 < self.at < _YEAR_9999 else None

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
        """How much of the model's context it takes, media aside."""
        parts = (
            block.get("text") or block.get("thinking") or block.get("arguments") for block in self.blocks
        )
        return sum(len(str(part)) for part in parts if part)

    @property
    def usage(self) -> Usage | None:
        usage = Usage.from_wire(self.raw.get("usage") or {}, self.at)
        return usage if usage.prompt else None

    @property
    def is_user(self) -> bool:
        return self.role == "user" and not self.is_imported

    @property
    def is_imported(self) -> bool:
        """Shown from the thread of a CLI such as Claude's, which alone holds that session's tool calls."""
        return "importedFrom" in self._meta and not self.seq

    @property
    def is_assistant(self) -> bool:
        return self.role == "assistant"

    @property
    def is_heartbeat(self) -> bool:
        return self.is_user and self.text.strip() == _HEARTBEAT_PROMPT

    @property
    def is_silent(self) -> bool:
        return self.is_assistant and self.text.strip().upper() in _SILENT_REPLIES

    @property
    def is_reset_row(self) -> bool:
        return self._meta.get("kind") == "reset"

    @property
    def is_compaction_row(self) -> bool:
        return self._meta.get("kind") == "compaction"

    @property
    def is_truncated(self) -> bool:
        return bool(self._meta.get("truncated"))

    @property
    def uses_tools(self) -> bool:
        return any(block.get("type") in CALL_BLOCKS for block in self.blocks)

    @property
    def lacks_media(self) -> bool:
        """It had an image or an upload whose bytes are not in it."""
        uploads = self._meta.get("media") or self.raw.get("MediaPaths") or self.raw.get("MediaPath")
        return bool(uploads) or any(not block.get("data") for block in self.media)

    @property
    def media(self) -> list[dict[str, Any]]:
        return [block for block in self.blocks if block.get("type") in ("image", "audio", "video", "file")]

    def with_body(self, whole: dict[str, Any]) -> "Message":
        """The whole message in place of its placeholder, at the same position."""
        position = {"id": self.id, "seq": self.seq}
        return Message({**whole, "__openclaw": {**whole.get("__openclaw", {}), **position}})
