"""Who speaks in a message, what a chat would show of it, and how it leaves the turn."""

import re
from enum import Enum, auto

from keeper_core.transcript.envelopes import as_typed, media_paths, unwrapped, without_reply_tags
from keeper_core.transcript.markers import FLUSH_OPENING, NOTE_OPENING, NOTICE_OPENINGS
from keeper_core.transcript.messages import Message
from keeper_core.transcript.usage import table

GUEST = "participant, not the owner"
TASK_OPENING = "[Subagent Context]"
_RESTART_PROMPT = "[System] Your previous turn was interrupted by a gateway restart"
JOB_PROMPTS = (
    "[cron:",
    "[OpenClaw cron wake]",
    "A scheduled reminder has been triggered",
    "A scheduled cron event was triggered",
)
_WAKE_PROMPTS = (
    "The conversation history before this point was compacted",
    "Pre-compaction memory flush",
    *(f"[OpenClaw {event}]" for event in ("exec completion", "session event", "runtime event")),
    *JOB_PROMPTS,
    "An async command you ran earlier has completed",
    "A new session was started via /new",
    _RESTART_PROMPT,
)
_HEARTBEAT_PROMPT = re.compile(
    r"\[OpenClaw heartbeat poll\]$|Follow the heartbeat monitor scratch"
    r"|Read HEARTBEAT\.md(?: if it exists|.*HEARTBEAT_OK)",
    re.S,
)
# OpenClaw ends a heartbeat's prompt with this, also one that the user has worded.
_HEARTBEAT_CLOCK = re.compile(r"\nCurrent time: \w+day, [^\n]+(?:\nReference UTC: [^\n]+)?$")
_RECORDINGS = (".ogg", ".oga", ".opus", ".mp3", ".m4a", ".wav", ".aac", ".amr", ".caf", ".webm")
_ALL_IS_WELL = re.compile(r"\W*HEARTBEAT_OK.{0,300}|.{0,300}HEARTBEAT_OK\W*", re.S)  # as OpenClaw tells it
_FAILURE_PLACEHOLDER = "[assistant turn failed before producing content]"
_SILENCE = ("NO_REPLY", "HEARTBEAT_OK", "ANNOUNCE_SKIP", "REPLY_SKIP")
_OWN_CLIENTS = ("cli", "webchat", "webchat-ui", "openclaw-control-ui", "openclaw-tui", "gateway-client")
_CLEARING = re.compile(r"(?:@\S+\s+)?/(?:new|reset)\b|A new session was started via /new", re.I)
_STORED_AS = re.compile(r"---[0-9a-f-]{36}")  # what OpenClaw adds to an upload's name
_COMMAND = re.compile(r"/([a-z][\w-]{0,30})(?:@\w+)?:?(?: [^\n]{0,200})?", re.I)
_SENDER_IN_TEXT = re.compile(
    r'^Sender[^\n]{1,40}\n```json\n\{[^`]{0,500}?"(?:label|name)": ?"([^"\n]+)"', re.M
)


class Cause(Enum):
    """Who or what began a turn."""

    PERSON = auto()
    OTHER_SESSION = auto()
    GATEWAY = auto()  # a scheduled job, a finished command, a restart
    HEARTBEAT = auto()
    KEEPER = auto()
    UNKNOWN = auto()  # no prompt is stored, as for the report on a subagent


class Ending(Enum):
    """How one of the agent's messages leaves its turn."""

    NO_REPLY_YET = auto()
    CONTINUES = auto()
    FINISHED = auto()
    BROKEN_OFF = auto()  # at the limit of the model's output
    FAILED = auto()
    ABORTED = auto()


def is_prompt(message: Message) -> bool:
    """Whether it was said to the agent. Older pages of history show a forwarded prompt in the agent's role."""
    return message.is_user or (
        message.is_assistant and bool(table(message.raw.get("provenance")).get("kind"))
    )


def cause_of(message: Message) -> Cause | None:
    """Who or what sent a prompt. None for any other row."""
    if not is_prompt(message):
        return None
    text, provenance = message.text, table(message.raw.get("provenance"))
    if message.is_user and text.startswith((NOTE_OPENING, FLUSH_OPENING)):
        return Cause.KEEPER
    words = words_of(message)
    if provenance.get("sourceTool") == "heartbeat" or _HEARTBEAT_PROMPT.match(words.lstrip()):
        return Cause.HEARTBEAT
    if not words:
        return Cause.GATEWAY
    is_forwarded = provenance.get("kind") == "inter_session" or text.startswith("[Inter-session message]")
    if is_forwarded or words.startswith(TASK_OPENING):
        return Cause.OTHER_SESSION
    is_hidden = message.raw.get("display") is False or provenance.get("kind") == "internal_system"
    if is_hidden or words.startswith(_WAKE_PROMPTS):
        return Cause.GATEWAY
    has_sender = "senderId" in message.raw or "senderId" in message.meta
    return Cause.HEARTBEAT if _HEARTBEAT_CLOCK.search(words[-300:]) and not has_sender else Cause.PERSON


def is_restart_prompt(message: Message) -> bool:
    """Whether it is OpenClaw telling the agent to go on with a turn that a restart cut off."""
    return is_prompt(message) and unwrapped(message.text).startswith(_RESTART_PROMPT)


def is_all_is_well(words: str) -> bool:
    """Whether a heartbeat's reply is one that OpenClaw delivers to nobody."""
    return "HEARTBEAT_OK" in words and bool(_ALL_IS_WELL.fullmatch(words))


def is_request(message: Message) -> bool:
    """Whether a person said it."""
    return cause_of(message) is Cause.PERSON


def is_clearing(message: Message) -> bool:
    """Whether it is a person's /new or /reset, which is stored in the generation that it begins."""
    return message.is_user and bool(_CLEARING.match(unwrapped(message.text)))


def command_in(message: Message) -> str:
    """The name of the slash command that the message is, if it is one."""
    found = _COMMAND.fullmatch(unwrapped(message.text))
    return found[1].lower() if found else ""


def speaker_of(message: Message) -> str:
    """Who sent a prompt: first the role that the Gateway vouches for, then the name that the sender chose."""
    if cause_of(message) is Cause.OTHER_SESSION:
        source = table(message.raw.get("provenance")).get("sourceSessionKey")
        return f"another session ({source})" if source else "another session"
    sender = {**message.raw, **message.meta}
    known_as = (sender.get(field) for field in ("senderName", "senderUsername", "senderLabel", "senderId"))
    name = next(filter(None, known_as), None)
    if name is None:
        found = _SENDER_IN_TEXT.search(message.text, 0, 4000)
        name = found[1] if found else None
    owner = sender.get("senderIsOwner")
    if owner is not False and (name is None or sender.get("senderId") in _OWN_CLIENTS):
        return "user"
    role = "participant"
    if owner is not None:
        role = "owner" if owner else GUEST
    return f"{role}, named {str(name)[:60]}" if name else role


def ending_of(message: Message) -> Ending:
    """How a reply leaves its turn. Codex stores commentary and reasoning as if each ended it."""
    raw, reason = message.raw, message.raw.get("stopReason")
    if reason == "aborted" or table(raw.get("openclawAbort")).get("aborted"):
        return Ending.ABORTED
    if reason == "error":
        return Ending.FAILED
    is_commentary = raw.get("openclawStreamFallback") or raw.get("phase") == "commentary"
    if (
        message.uses_tools
        or is_commentary
        or (message.thinking and not (message.text or message.usage.prompt))
    ):
        return Ending.CONTINUES
    return Ending.BROKEN_OFF if reason == "length" else Ending.FINISHED


def is_injected(message: Message) -> bool:
    """Whether the Gateway put it in the agent's name, with no model call."""
    return message.raw.get("model") == "gateway-injected" or is_mirror(message)


def is_mirror(message: Message) -> bool:
    """Whether it is the Gateway's copy of what it delivered to a chat."""
    return message.raw.get("model") == "delivery-mirror"


def is_keepers_notice(message: Message) -> bool:
    """Whether it is a line that the keeper has posted to the chat."""
    return is_injected(message) and message.text.startswith(NOTICE_OPENINGS)


def is_from_codex(message: Message) -> bool:
    key = message.raw.get("idempotencyKey") or message.meta.get("idempotencyKey")
    return "mirrorIdentity" in message.meta or str(key).startswith("codex-app-server:")


def words_of(message: Message) -> str:
    """What a chat shows of it. Empty for a silent reply, and for a prompt that is all context."""
    words = unwrapped(message.text)
    if is_prompt(message):
        typed, uploads = as_typed(words), _uploads(message)
        if typed != words:  # the recording adds nothing to its words
            uploads = [upload for upload in uploads if not upload.lower().endswith(_RECORDINGS)]
        words = "\n".join(filter(None, [typed, *(f"(attached: {upload})" for upload in uploads)]))
        return words or ("(an attachment, without text)" if _has_attachment(message) else "")
    words = without_reply_tags(words).strip("\n")
    is_silent = len(words) < 30 and words.strip("*`. ").upper() in _SILENCE
    return "" if is_silent or words == _FAILURE_PLACEHOLDER else words


def _uploads(message: Message) -> list[str]:
    """The name of each file that came with it, and where OpenClaw keeps it."""
    raw = message.raw
    match message.meta.get("media") or raw.get("MediaPaths") or raw.get("MediaPath"):
        case list(files):
            pass
        case path:
            files = [path] if path else media_paths(message.text)
    uploads = []
    for file in files:
        place = file if isinstance(file, str) else table(file).get("url") or table(file).get("path")
        if place:
            name = table(file).get("fileName") or _STORED_AS.sub("", str(place).rpartition("/")[2])
            uploads.append(f"{name}, kept at {place}")
    return uploads


def _has_attachment(message: Message) -> bool:
    return message.lacks_media or any(block.get("type") != "text" for block in message.blocks)
