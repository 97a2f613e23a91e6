"""Who speaks in a message, what a chat would show of it, and how it leaves the turn."""

import re
from enum import Enum, auto
from typing import Any

from keeper_core.gateway.envelopes import unwrapped, without_reply_tags
from keeper_core.gateway.markers import FLUSH_OPENING, NOTE_OPENING
from keeper_core.gateway.messages import Message

GUEST = "participant, not the owner"
_WAKE_PROMPTS = (
    "The conversation history before this point was compacted",
    "Pre-compaction memory flush",
    "[OpenClaw exec completion]",
    "[OpenClaw cron wake]",
    "[OpenClaw session event]",
)
_FAILURE_PLACEHOLDER = "[assistant turn failed before producing content]"
_SILENCE = ("NO_REPLY", "HEARTBEAT_OK", "ANNOUNCE_SKIP", "REPLY_SKIP")
_OWN_CLIENTS = ("cli", "webchat", "webchat-ui", "openclaw-control-ui", "openclaw-tui", "gateway-client")
_CLEARING = re.compile(r"(?:@\S+\s+)?/(?:new|reset)\b|A new session was started via /new", re.I)
_STORED_AS = re.compile(r"---[0-9a-f-]{36}")  # what OpenClaw adds to an upload's name
_COMMAND = re.compile(r"/([a-z][\w-]{0,30})(?:@\w+)?:?(?: [^\n]{0,200})?", re.I)
_BUILT_IN = re.compile(
    r"status|help|commands|whoami|context|usage|models?|think(?:ing)?|fast|verbose|reasoning|elevated|queue"
    r"|compact|stop|new|reset",
    re.I,
)
_SENDER_IN_TEXT = re.compile(
    r'^Sender[^\n]{1,40}\n```json\n\{[^`]{0,500}?"(?:label|name)": ?"([^"\n]+)"', re.M
)


class Origin(Enum):
    """What started a turn."""

    PERSON = auto()
    OTHER_SESSION = auto()
    GATEWAY = auto()  # a scheduled job, a finished command, a restart
    HEARTBEAT = auto()
    KEEPER = auto()

    @property
    def is_aside(self) -> bool:
        """Such a turn is no part of the conversation."""
        return self in (Origin.HEARTBEAT, Origin.KEEPER)


class Ending(Enum):
    """How one of the agent's messages leaves its turn."""

    CONTINUES = auto()
    FINISHED = auto()
    FAILED = auto()
    ABORTED = auto()


def is_prompt(message: Message) -> bool:
    """It starts a turn. Older pages of history show a forwarded prompt in the agent's role."""
    return message.is_user or (
        message.is_assistant and bool(_table(message.raw.get("provenance")).get("kind"))
    )


def origin_of(message: Message) -> Origin | None:
    """The one place that decides who started a turn. None for a message that starts none."""
    if not is_prompt(message):
        return None
    text, provenance = message.text, _table(message.raw.get("provenance"))
    if message.is_user and text.startswith((NOTE_OPENING, FLUSH_OPENING)):
        return Origin.KEEPER
    if message.is_heartbeat or provenance.get("sourceTool") == "heartbeat":
        return Origin.HEARTBEAT
    if not words_of(message):
        return Origin.GATEWAY
    if provenance.get("kind") == "inter_session" or text.startswith("[Inter-session message]"):
        return Origin.OTHER_SESSION
    hidden = message.raw.get("display") is False or provenance.get("kind") == "internal_system"
    return Origin.GATEWAY if hidden or text.startswith(_WAKE_PROMPTS) else Origin.PERSON


def is_request(message: Message) -> bool:
    """A person said it."""
    return origin_of(message) is Origin.PERSON


def is_clearing(message: Message) -> bool:
    """The command by which a person ended the generation before. It is stored in the one that it begins."""
    return message.is_user and bool(_CLEARING.match(unwrapped(message.text)))


def is_slash_command(message: Message) -> bool:
    return message.is_user and bool(_COMMAND.fullmatch(unwrapped(message.text)))


def is_built_in_command(message: Message) -> bool:
    """One that the Gateway answers itself, such as /status."""
    found = _COMMAND.fullmatch(unwrapped(message.text))
    return bool(found and _BUILT_IN.fullmatch(found[1]))


def speaker_of(message: Message) -> str:
    """A role that the Gateway vouches for comes first, and the name that the sender chose after it."""
    if origin_of(message) is Origin.OTHER_SESSION:
        source = _table(message.raw.get("provenance")).get("sourceSessionKey")
        return f"another session ({source})" if source else "another session"
    sender = {**message.raw, **_table(message.raw.get("__openclaw"))}
    known_as = (sender.get(field) for field in ("senderName", "senderUsername", "senderLabel", "senderId"))
    name = next(filter(None, known_as), None)
    if name is None and (found := _SENDER_IN_TEXT.search(message.text, 0, 4000)):
        name = found[1]
    owner = sender.get("senderIsOwner")
    if owner is not False and (name is None or sender.get("senderId") in _OWN_CLIENTS):
        return "user"
    role = "owner" if owner else "participant" if owner is None else GUEST
    return f"{role}, named {str(name)[:60]}" if name else role


def ending_of(message: Message) -> Ending:
    reason = message.raw.get("stopReason")
    if reason == "aborted" or _table(message.raw.get("openclawAbort")).get("aborted"):
        return Ending.ABORTED
    if reason == "error":
        return Ending.FAILED
    return Ending.CONTINUES if message.uses_tools else Ending.FINISHED


def is_injected(message: Message) -> bool:
    """Put in the agent's name by the Gateway, outside any turn."""
    return message.raw.get("model") in ("gateway-injected", "delivery-mirror")


def words_of(message: Message) -> str:
    """Empty for a silent reply, and for a message that is all context for the model."""
    words = unwrapped(message.text)
    if is_prompt(message):
        words = "\n".join(filter(None, [words, *(f"(attached: {upload})" for upload in _uploads(message))]))
        return words or ("(an attachment, without text)" if _has_attachment(message) else "")
    words = without_reply_tags(words).strip("\n")
    is_silent = len(words) < 30 and words.strip("*`. ").upper() in _SILENCE
    return "" if is_silent or words == _FAILURE_PLACEHOLDER else words


def _uploads(message: Message) -> list[str]:
    """The name of each file that came with it, and where OpenClaw keeps it."""
    raw = message.raw
    match _table(raw.get("__openclaw")).get("media") or raw.get("MediaPaths") or raw.get("MediaPath"):
        case list(files):
            pass
        case path:
            files = [path]
    uploads = []
    for file in files:
        place = file if isinstance(file, str) else _table(file).get("url") or _table(file).get("path")
        if place:
            name = _table(file).get("fileName") or _STORED_AS.sub("", str(place).rpartition("/")[2])
            uploads.append(f"{name}, kept at {place}")
    return uploads


def _has_attachment(message: Message) -> bool:
    return message.lacks_media or any(block.get("type") != "text" for block in message.blocks)


def _table(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
