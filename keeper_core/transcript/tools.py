"""The agent's tool calls, whether direct, through Code Mode or through Tool Search, and their results."""

import re
import shlex
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from keeper_core.transcript.markers import COMPANION_TOOL
from keeper_core.transcript.messages import CALL_BLOCKS, Message, strings_in
from keeper_core.transcript.usage import table

_NESTED = "openclaw.nested-tool.v1"
_RECALL_CODE = re.compile(r"keeper(?:\.|__?)recall\b| recall --handle ")
_LOGIN_SHELL = re.compile(r"[\w/]{0,40}/(?:ba|z)?sh -l?c ")
_EXIT_LINE = re.compile(r"\(Command exited with code (\d{1,9})\)\s*$")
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
_CHANGE_VERBS = {"add": "written", "delete": "deleted"}
_PATCHED_FILE = re.compile(rf"^\*\*\* ({'|'.join(_PATCH_VERBS)}): (.+)", re.M)


@dataclass(frozen=True)
class Result:
    """What a tool gave back. `row` is the message that holds it."""

    call_id: str
    row: Message = field(repr=False)
    content: object
    details: dict[str, Any]
    is_error: bool

    @property
    def output(self) -> str:
        return "\n".join(strings_in(self.content))

    @property
    def exit_code(self) -> int | None:
        """A command's exit code. Older pages of history give it only as the output's last line."""
        code = self.details.get("exitCode")
        if isinstance(code, int):
            return code
        found = _EXIT_LINE.search(self.output[-60:])
        return int(found[1]) if found else None

    @property
    def worked(self) -> bool:
        return not (self.is_error or self.details.get("status") in ("error", "failed") or self.exit_code)


@dataclass
class ToolCall:
    """One use of a tool. `parent_id` is the Code Mode script or the `tool_call` that it was made through."""

    id: str
    name: str
    arguments: dict[str, Any]
    row: Message = field(repr=False)
    parent_id: str = ""
    result: Result | None = None

    @property
    def worked(self) -> bool:
        return bool(self.result and self.result.worked)

    @property
    def row_ids(self) -> tuple[str, ...]:
        """The ids of the rows that hold the call and its result."""
        rows = (self.row, self.result.row) if self.result else (self.row,)
        return tuple(row.id for row in rows if row.id)

    @property
    def command(self) -> str:
        """The shell command, if it ran one. Code Mode's `exec` may give its script under that name too."""
        command = "" if "code" in self.arguments else self._text("command", "cmd")
        if _LOGIN_SHELL.match(command):  # in which Codex wraps each command
            with suppress(ValueError):
                _, _, command = shlex.split(command)
        return command

    def files(self) -> Iterator[tuple[str, str]]:
        """Each path as the agent spelled it, with `written`, `edited`, `renamed`, `deleted` or `read`."""
        if self.name in _FILE_TOOLS:
            if path := self._text(*_PATH_ARGUMENTS):
                yield path, _FILE_TOOLS[self.name]
        elif self.name == "apply_patch":
            patched = _PATCHED_FILE.findall(self._text("input", "patch"))
            for (verb, path), (following, _) in zip(patched, [*patched[1:], ("", "")], strict=False):
                yield path.strip(), "renamed" if following == "Move to" else _PATCH_VERBS[verb]
            changes = self.arguments.get("changes")  # as Codex gives them
            for change in map(table, changes if isinstance(changes, list) else ()):
                kind = table(change.get("kind")).get("type") or change.get("kind")
                if change.get("path"):
                    yield str(change["path"]), _CHANGE_VERBS.get(str(kind), "edited")

    @property
    def only_looks(self) -> bool:
        """Whether it is known to change nothing."""
        return self.name in _LOOKING_TOOLS or self.name.endswith("recall")

    @property
    def is_recall(self) -> bool:
        """Whether it asks the keeper's recall, in any of the ways to call it."""
        is_direct = self.name == COMPANION_TOOL or (
            self.name.endswith("recall") and "handle" in self.arguments
        )
        return is_direct or bool(_RECALL_CODE.search(self._text("code", "command")))

    @property
    def action(self) -> str:
        """The tool, and what it was aimed at."""
        aim = self.command or self._text(*_PATH_ARGUMENTS, "url", "query", "task", "action", "title", "code")
        return f"{self.name} {aim or ' '.join(path for path, _ in self.files())}".strip()

    @property
    def sent_words(self) -> str:
        """What it sent to a chat. There the agent may answer in this way, and its own last word is silent."""
        if self.name == "heartbeat_respond" and self.arguments.get("notify"):
            return self._text("notificationText", "summary")
        is_send = self.name == "message" and self._text("action") in ("send", "reply", "thread-reply")
        return self._text("message", "text", "content", "caption") if is_send else ""

    @property
    def recipient(self) -> str:
        """Where `sent_words` went. Empty for the session's own chat."""
        return self._text("target", "to")

    def _text(self, *names: str) -> str:
        values = (self.arguments.get(name) for name in names)
        return next((value for value in values if value and isinstance(value, str)), "")


def calls_in(row: Message) -> Iterator[ToolCall]:
    """The calls that one row makes, without their results."""
    if nested := _nested(row):
        yield _call(row, nested.get("toolCallId"), nested.get("toolName"), nested.get("input"), nested)
        return
    for block in row.blocks:
        if block.get("type") in CALL_BLOCKS and isinstance(block.get("arguments"), dict):
            yield _call(row, block.get("id"), block.get("name"), block["arguments"], block)


def results_in(row: Message) -> Iterator[Result]:
    """The results that one row holds. Nested calls, and a CLI's, have theirs in the row of the call."""
    if row.role == "toolResult":
        yield _result(row, row.raw, row.raw)
    elif nested := _nested(row):
        yield _result(row, nested, table(nested.get("result")))
    else:
        blocks = (block for block in row.blocks if block.get("type") in ("toolResult", "tool_result"))
        yield from (_result(row, block, block) for block in blocks)


def tool_calls(rows: Iterable[Message]) -> list[ToolCall]:
    """Every call in these rows, with its result. Those that others were made through are among them."""
    calls: list[ToolCall] = []
    waiting: dict[str, ToolCall] = {}
    for row in rows:
        for call in calls_in(row):
            calls.append(call)
            waiting[call.id] = call
        for result in results_in(row):
            if answered := waiting.pop(result.call_id, None):
                answered.result = result
    return calls


def _nested(row: Message) -> dict[str, Any]:
    """A nested call as it is stored. Pages of history give it as blocks instead."""
    details = table(row.raw.get("details")) if row.raw.get("customType") == _NESTED else {}
    return details if "toolName" in details else {}


def _call(row: Message, call_id: object, name: object, arguments: object, fields: dict[str, Any]) -> ToolCall:
    if name == "tool_call":
        name, arguments = str(table(arguments).get("id")).rpartition(":")[2], table(arguments).get("args")
    parent_id = str(fields.get("parentToolCallId", ""))
    return ToolCall(str(call_id), str(name).lower(), table(arguments), row, parent_id)


def _result(row: Message, fields: dict[str, Any], body: dict[str, Any]) -> Result:
    call_id = str(fields.get("toolCallId") or fields.get("tool_use_id"))
    is_error = bool(fields.get("isError") or fields.get("is_error"))
    content = body.get("content")
    if isinstance(content, list):  # a block may repeat its text, and the call's id, under other names
        content = [table(block).get("text") or block for block in content]
    return Result(call_id, row, content, table(body.get("details")), is_error)
