"""A tool call as one line of the note: what was run, and what came of it."""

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
_LINES_SEARCHED = 200


def is_worth_keeping(call: ToolCall) -> bool:
    """Whether it changed something or checked the work. The list of files has the edits."""
    if call.command:
        bare = _QUOTED.sub("", call.command[:2_000])
        return " > " in bare or not all(
            not part.strip() or _LOOKING.match(part) for part in _PIPELINE.split(bare)
        )
    return not (call.only_looks or call.name in ("process", "wait") or any(call.files()))


def step_text(call: ToolCall) -> str:
    action = phrase(_CHANGE_OF_FOLDER.sub("", call.command) or call.action, 130)
    if (result := call.result) is None:
        return f"{action} → no result"
    outcome = "ok" if result.worked else "FAILED"
    if result.exit_code and not result.worked:
        outcome += f", exit {result.exit_code}"
    gist = _gist(result) if is_worth_keeping(call) or not result.worked else ""
    return f"{action} → {outcome}: {gist}" if gist else f"{action} → {outcome}"


def _gist(result: Result) -> str:
    """The lines that say most about the outcome: the first and last error and the last tally, or the end."""
    lines = [
        line for line in result.output.splitlines() if line.strip() and "Command exited with" not in line
    ]
    lines = lines[-_LINES_SEARCHED:]
    errors = [] if result.worked else [line for line in lines if _ERROR.search(line[:300]) and len(line) > 20]
    tally = next((line for line in reversed(lines) if _TALLY.search(line[:300])), "")
    telling = dict.fromkeys(filter(None, (*errors[:1], *errors[-1:], tally))) or lines[-1:]
    telling = lines if sum(map(len, lines)) < 120 else telling
    # A key block is masked only as a whole, so no line is taken from an output that has one.
    return (
        ""
        if "PRIVATE KEY" in result.output
        else " … ".join(phrase(line.strip("= "), 160) for line in telling)
    )
