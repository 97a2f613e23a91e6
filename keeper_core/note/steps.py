"""A tool call as one line of the note: what was run, and what came of it."""

import json
import re

from keeper_core.note.quotes import phrase
from keeper_core.transcript.tools import Result, ToolCall

_LOOKING = re.compile(
    r"\s*(?:$|cd|ls|cat|head|tail|wc|grep|rg|find|tree|pwd|which|echo|sort|uniq|cut|awk|sleep|true|sed -n"
    r"|git (?:diff|log|status|show|blame))\b"
)
_PIPELINE = re.compile(r"&&|\|\||[;|\n]")
_QUOTED = re.compile(r"\"[^\"]*\"|'[^']*'")
_CHANGE_OF_FOLDER = re.compile(r"^cd \S+ *(?:&&|;) *")
_ERROR = re.compile(r"error|fatal|exception|denied|refused|\bfail|\bERR\b|not found|conflict|timed out", re.I)
_TALLY = re.compile(
    r"\d+ (?:passed|failed|errors?|tests?|files? changed)|^\[\S+ [0-9a-f]{7}| -> |https?://", re.I
)
# What shows a failure even where the exit code hides it, as after `make 2>&1 | tail`.
_FAILURE = re.compile(
    r"\b(?:[Ee]rror|ERROR|[Ff]atal|FATAL)(?: \w*\d+|\[\w+\])?(?::| -)|make\S*: \*\*\* |\*\*\* .*Error"
    r"|npm (?:ERR!|error)"
    r"|\b\w+(?:Error|Exception): |^Traceback |^(?:--- )?FAIL(?:ED)?\b|\b[1-9]\d* (?:failed|errors?)\b"
    r"|command not found|Permission denied|undefined reference|Segmentation fault|No such file|Connection refused"
    r"|^E: |^curl: \(\d|^panic: |\[Errno \d"
)
_TELLING_FIELDS = (
    "error",
    "message",
    "reason",
    "status",
    "state",
    "ok",
    "success",
    "id",
    "url",
    "name",
    "title",
    "path",
)
_LINES_SEARCHED, _ACTION_CHARS, _LINE_CHARS, _JSON_CHARS = 200, 180, 160, 100_000


def is_worth_keeping(call: ToolCall) -> bool:
    """Whether it changed something or checked the work. The list of files has the edits."""
    if call.command:
        bare = _QUOTED.sub("", call.command[:2_000])
        return " > " in bare or not all(
            not part.strip() or _LOOKING.match(part) for part in _PIPELINE.split(bare)
        )
    return not (call.only_looks or call.name in ("process", "wait") or any(call.files()))


def step_text(call: ToolCall) -> str:
    action = phrase(_CHANGE_OF_FOLDER.sub("", call.command) or call.action, _ACTION_CHARS)
    if (result := call.result) is None:
        return f"{action} → no result"
    is_shown = is_worth_keeping(call) or not result.worked
    gist, shows_failure = _gist(result) if is_shown else ("", False)
    if not result.worked:
        outcome = f"FAILED, exit {result.exit_code}" if result.exit_code else "FAILED"
    else:
        outcome = "printed" if shows_failure else "ok"
    return f"{action} → {outcome}: {gist}" if gist else f"{action} → {outcome}"


def _gist(result: Result) -> tuple[str, bool]:
    """Pick what says most about the outcome, and say whether that is a failure.

    That is the first and last error and the last tally, or else the end.
    """
    output = result.output
    if "PRIVATE KEY" in output:  # a key block is masked only as a whole, so no line of it may be taken
        return "", False
    if told := _of_json(output):
        return told
    lines = [line for line in output.splitlines() if line.strip() and "Command exited with" not in line]
    lines = lines[-_LINES_SEARCHED:]
    if result.worked:
        errors = [line for line in lines if _FAILURE.search(line[:300])]
    else:
        errors = [line for line in lines if _ERROR.search(line[:300]) and len(line) > 20]
    tally = next((line for line in reversed(lines) if _TALLY.search(line[:300])), "")
    worded = [line for line in lines if any(map(str.isalpha, line))]
    telling = dict.fromkeys(filter(None, (*errors[:1], *errors[-1:], tally))) or (worded or lines)[-1:]
    telling = lines if sum(map(len, lines)) < 120 else telling
    return " … ".join(phrase(line.strip("= "), _LINE_CHARS) for line in telling), bool(errors)


def _of_json(output: str) -> tuple[str, bool] | None:
    """The fields of a JSON result on one line, the telling ones first. None for any other output."""
    try:
        value = json.loads(output) if len(output) <= _JSON_CHARS else None
    except (ValueError, RecursionError):
        return None
    if isinstance(value, list):
        return phrase(
            f"{len(value):,} items: {json.dumps(value[:3], ensure_ascii=False)}", _LINE_CHARS
        ), False
    if not isinstance(value, dict):
        return None
    ordered = {name: value[name] for name in _TELLING_FIELDS if name in value} | value
    has_failed = value.get("error") or value.get("errors") or value.get("status") in ("error", "failed")
    is_denied = value.get("ok") is False or value.get("success") is False
    return phrase(json.dumps(ordered, ensure_ascii=False), _LINE_CHARS), bool(has_failed or is_denied)


def is_failure(step: str) -> bool:
    """Whether a line from `step_text` tells of one."""
    return " → FAILED" in step or " → printed: " in step
