"""What the agent's tool calls did: the files that they touched, and the words that they sent to the chat."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from keeper_core.gateway.messages import CALL_BLOCKS, Message
from keeper_core.gateway.wire import Task

_FILE_TOOLS = {"write": "written", "edit": "edited", "multiedit": "edited", "read": "read"}
_LOOKING_TOOLS = (
    *("read", "ls", "grep", "glob", "find", "view_image", "tool_search", "tool_describe"),
    *("memory_search", "memory_get", "web_search", "web_fetch", "session_status"),
)
_PATH_ARGUMENTS = ("path", "file_path", "filePath", "file")
_PATCH_VERBS = {
    "Add File": "written",
    "Update File": "edited",
    "Delete File": "deleted",
    "Move to": "written",
}
_PATCHED_FILE = re.compile(rf"^\*\*\* ({'|'.join(_PATCH_VERBS)}): (.+)", re.M)


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: dict[str, Any]

    def files(self) -> Iterator[tuple[str, str]]:
        """Each path as the agent spelled it, with `written`, `edited`, `deleted` or `read`."""
        if self.name in _FILE_TOOLS and (path := self._text(*_PATH_ARGUMENTS)):
            yield path, _FILE_TOOLS[self.name]
        elif self.name == "apply_patch":
            for verb, path in _PATCHED_FILE.findall(self._text("input", "patch")):
                yield path.strip(), _PATCH_VERBS[verb]

    @property
    def only_looks(self) -> bool:
        """Whether it is known to change nothing."""
        return self.name in _LOOKING_TOOLS

    @property
    def action(self) -> str:
        """The tool, and what it was aimed at."""
        aim = self._text("command", *_PATH_ARGUMENTS, "url", "query", "task", "action")
        return f"{self.name} {aim or ' '.join(path for path, _ in self.files())}".strip()

    @property
    def sent_words(self) -> str:
        """In some chats the agent answers through its message tool, and its own last word is silent."""
        is_send = self.name == "message" and self._text("action") in ("send", "reply", "thread-reply")
        return self._text("message", "text", "content", "caption") if is_send else ""

    @property
    def recipient(self) -> str:
        """Empty when the words went to the session's own chat."""
        return self._text("target", "to")

    def _text(self, *names: str) -> str:
        values = (self.arguments.get(name) for name in names)
        return next((value for value in values if value and isinstance(value, str)), "")


def calls_in(message: Message) -> list[ToolCall]:
    return [
        ToolCall(str(block.get("id", "")), str(block.get("name", "")).lower(), block["arguments"])
        for block in message.blocks
        if block.get("type") in CALL_BLOCKS and isinstance(block.get("arguments"), dict)
    ]


def result_in(message: Message) -> tuple[str, bool] | None:
    """The id of the call that this message answers, and whether the call worked."""
    if message.role != "toolResult":
        return None
    details = message.raw.get("details")
    failed = message.raw.get("isError") or (isinstance(details, dict) and details.get("status") == "error")
    return str(message.raw.get("toolCallId", "")), not failed


def results_within(message: Message) -> list[tuple[str, bool]]:
    """As `result_in`, for an imported row, which holds its results as blocks."""
    results = (block for block in message.blocks if block.get("type") == "tool_result")
    return [(str(block.get("tool_use_id", "")), not block.get("is_error")) for block in results]


def process_after(call: ToolCall, result: Message) -> tuple[str, Task | None] | None:
    """The id of the background command that this call started or ended, and the command if it now runs."""
    match call.name, result.raw.get("details"):
        case "exec", {"status": "running", "sessionId": str(name)}:
            command = call.action.removeprefix("exec ")
            return name, Task("exec", command, "perhaps still running", name, result.at * 1000)
        case "process", details if name := str(call.arguments.get("sessionId", "")):
            has_exited = isinstance(details, dict) and details.get("exitCode") is not None
            return (name, None) if has_exited or call.arguments.get("action") in ("kill", "remove") else None
    return None
