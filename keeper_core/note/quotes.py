"""Other people's text, made safe to stand in a note and cut to size."""

import re
import unicodedata
from enum import Enum
from functools import lru_cache

from keeper_core.base.secret_masks import mask
from keeper_core.base.text import printable
from keeper_core.transcript.envelopes import disarmed

GAP = " … "


class Heading(Enum):
    CAUGHT = "## Said while this note was being written"
    PINNED = "## Pinned by the user"
    THREAD = "## Earlier words"
    EXCHANGE = "## Last request and answer"
    BRIEF = "## Your own brief"
    WORKFLOWS = "## Active workflows"
    FILES = "## Files from this conversation"
    MEMORY = "## From long-term memory"
    MORE = "## More of the earlier words"


LABEL = r"(?:\d+:\d+(?:\+\d+)? (?:user|you|ran|owner|participant|another|agent|tool|openclaw)|pin\]|memory:|your\b)"
QUOTATION = re.compile(rf"^\[(?={LABEL})([^\]\n]*)\] ", re.I | re.M)
# A backslash goes in at the end of each match, which leaves the words readable and the structure unforgeable.
_STRUCTURE = re.compile(
    rf"\[(?= *(?:{LABEL}|\d{{4}}-\d\d-\d\d\](?:\n|$)|keeper-tui (?:\w+ note|memory flush|recall)\]))"
    r"|keeper-handover(?=-[0-9a-f]{16})|End(?= of the (?:keeper's )?quoted history)"
    r"|<(?=/?summary>|workspace-critical-rules>)"
    rf"|#(?={'|'.join(re.escape(heading.value[1:]) for heading in Heading)})",
    re.I,
)
_FENCE = re.compile(r"^ {0,3}(`{3,12}|~{3,12})([^`\n]*)$", re.M)
_JOINER = "\u200d"
_FLAG_LETTERS = "".join(map(chr, range(0x1F1E6, 0x1F200)))  # two make a flag
_NEAR = 80  # how far a cut moves to fall between lines or words
_COUNTED_GAP = re.compile(r"\n\[… ([\d,]{1,15}) characters cut …\]\n")
_SECRET_CHARS = 4_000  # no credential is longer


def quotation(label: str, text: str) -> str:
    """Words on a line of their own, after a label that says whose they are."""
    return f"\n[{label}] {text}"


def harmless(text: str) -> str:
    """Masked, printable, and unable to pose as the note's structure or as OpenClaw's."""
    masked, _ = mask(text)
    return disarmed(_STRUCTURE.sub(lambda found: found[0] + "\\", printable(masked)))


def phrase(text: str, room: int) -> str:
    """Harmless text on one line."""
    return clipped(harmless(" ".join(text[: room + _SECRET_CHARS].split())), room)


@lru_cache(maxsize=256)
def attribute(text: str) -> str:
    """A name that someone chose, unable to close its label or to add a fact to it."""
    return phrase(text, 100).translate(str.maketrans("[];", "(),"))


def bounded(text: str, room: int) -> str:
    """Drop the middle of a huge text, so that masking is quick. The cut lies far from what `room` shows."""
    reach = room + _SECRET_CHARS
    return text if len(text) <= 3 * reach else text[:reach] + _gap(text[reach:-reach]) + text[-reach:]


def clipped(line: str, room: int) -> str:
    return line if len(line) <= room else line[: cut_before(line, room - 1)].rstrip() + "…"


def shortened(text: str, room: int) -> str:
    """The start and the end, with the size of the gap between them. A code block stays fenced."""
    if len(text) <= room:
        return text
    kept = room - len(_gap(text))
    while kept > 0:
        head = text[: cut_before(text, kept * 2 // 3)]
        resume = cut_after(text, len(text) - kept // 3)
        closing, reopening = open_fence(head), open_fence(text[:resume])
        gap = _gap(text[len(head) : resume])
        result = head + (closing and f"\n{closing}") + gap + (reopening and f"{reopening}\n") + text[resume:]
        if len(result) <= room:
            return result
        kept -= len(result) - room
    return "…"


def open_fence(text: str) -> str:
    """The fence of the code block in which the text ends, if it ends in one."""
    opened = ""
    if "```" not in text and "~~~" not in text:
        return opened
    for fence, language in _FENCE.findall(text):
        if not opened:
            opened = fence
        elif fence.startswith(opened) and not language.strip():
            opened = ""
    return opened


def cut_before(text: str, index: int) -> int:
    """The best place to cut at or before `index`: between lines, else words, else whole characters."""
    earliest = max(0, index - min(_NEAR, index // 3))
    for separator in "\n ":
        if (found := text.rfind(separator, earliest, index + 1)) > 0:
            return found
    return next((place for place in range(index, earliest - 1, -1) if _is_boundary(text, place)), index)


def cut_after(text: str, index: int) -> int:
    """Find the first place at or after `index` where the text may be cut."""
    latest = index + min(_NEAR, (len(text) - index) // 3)
    for separator in "\n ":
        if (found := text.find(separator, index - 1, latest)) > 0:
            return found + 1
    return next((place for place in range(index, latest + 1) if _is_boundary(text, place)), index)


def _gap(cut: str) -> str:
    """Word the mark for a cut. It counts what an earlier cut took from the same stretch."""
    size = len(cut) + sum(
        int(gap[1].replace(",", "") or 0) - len(gap[0]) for gap in _COUNTED_GAP.finditer(cut)
    )
    return f"\n[… {size:,} characters cut …]\n"


def _is_boundary(text: str, index: int) -> bool:
    """Whether a cut here splits no accented letter, flag or joined emoji."""
    if not 0 < index < len(text):
        return True
    sign = text[index]
    if sign in _FLAG_LETTERS:
        return (index - len(text[:index].rstrip(_FLAG_LETTERS))) % 2 == 0
    is_modifier = "\U0001f3fb" <= sign <= "\U0001f3ff" or "\U000e0020" <= sign <= "\U000e007f"
    return not (is_modifier or _JOINER in text[index - 1 : index + 1] or unicodedata.category(sign)[0] == "M")
