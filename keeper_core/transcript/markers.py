"""How the keeper recognises its own messages in a transcript."""

import re
import secrets

from keeper_core.transcript.messages import Message

# Fixed openings also keep OpenClaw from reading the text as a command, as it would a leading /new.
NOTE_OPENING = "[keeper-tui handover note]"
COMPACTION_OPENING = "[keeper-tui compaction note]"
FLUSH_OPENING = "[keeper-tui memory flush]"
BRIEF_REQUEST = (
    "Your context is about to be cleared. Answer with a brief for yourself, in at most 400 words: the goal, what was "
    "decided and why, what is still open, and the user's standing instructions. Nobody else gets this answer."
)
# Of its lines in a chat. The last three began the answers to /keeper in archives of 0.3.0.
NOTICE_OPENINGS = (
    "keeper-tui: ",
    "keeper-tui archived ",
    "Rolled over from ",
    "Undone. The conv",
    "The rollover was ",
)
RECALL_OPENING = "[keeper-tui recall]"
RECALL_SERVER, RECALL_TOOL = "keeper", "keeper__recall"  # OpenClaw names a tool after its server
COMPANION_TOOL = "keeper_recall"
_MARKER = re.compile(r"keeper-handover-[0-9a-f]{16}")


def new_marker() -> str:
    return f"keeper-handover-{secrets.token_hex(8)}"


def handle_of(marker: str) -> str:
    """What opens a session's archives to its agent: the random part, which only that session has been told."""
    return marker.strip().lower().removeprefix("keeper-handover-")


def marker_of(message: Message) -> str | None:
    """The marker of a handover note, which is the first one in it; None for any other message."""
    if not (message.is_user and message.text.startswith(NOTE_OPENING)):
        return None
    found = _MARKER.search(message.text)
    return found[0] if found else None
