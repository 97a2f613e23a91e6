"""What a user should know although nothing failed. Every warning is worded here."""

from collections.abc import Iterable
from enum import Enum

_KEPT = "The rollover is closed, and its archive is kept."


class Caution(Enum):
    """A cause and its fix."""

    OWN_RESET = (
        "OpenClaw resets this session {when}, which drops the note.",
        "To turn off session.reset in openclaw.json, run: keeper-tui doctor --fix",
    )
    COMPACTS_FIRST = (
        "{cause} comes at about {tokens:,} tokens, before the rollover at {rollover:,}.",
        "{cure}",
    )
    STARTS_TOO_HIGH = (
        "This generation started at {tokens:,} tokens, above the rollover at {rollover:,}, so it is not rolled over.",
        "Raise rollover_tokens, or trim the agent's system prompt and tools.",
    )
    THRESHOLD_TINY = (
        "rollover_tokens is {rollover:,}, which is less than an empty conversation takes.",
        "It counts tokens, not thousands: for {meant:,}, write {rollover}k.",
    )
    OVERFLOWS_FIRST = (
        "Its model has refused a context of about {tokens:,} tokens, before the rollover at {rollover:,}.",
        "Set rollover_tokens below that.",
    )
    KEPT_CONTEXT = (
        "The rollover failed, as it did not make this session smaller: {before:,} tokens before it, and {after:,} "
        "after. Nothing is lost, and it is not rolled over automatically again.",
        "{cure} Then roll it over once by hand.",
    )
    ACP = (
        "An ACP agent holds this session's context, and no cutover is known to clear it.",
        "Start afresh in that agent itself, and leave the session unmanaged.",
    )
    HISTORY_LIMIT = (
        "The model sees only the last {turns} of this session, so the note will drop out of its context.",
        "Remove historyLimit or dmHistoryLimit for {channel} in openclaw.json, or leave the session unmanaged.",
    )
    FAILING = (
        "Its last turn failed, and OpenClaw names no overflow, so that sets off no rollover.",
        "If turns keep failing while the provider is up, roll it over: press o in the dashboard, or run: "
        "{command}",
    )
    STUCK = (
        "It has outgrown what its provider accepts, and every turn fails until it is rolled over.",
        "To do that now, press o in the dashboard, or run: {command}",
    )
    UNWATCHED = (
        "Managed sessions will not be rolled over. {who}",
        "Keep `keeper-tui --watch` running, or have `keeper-tui service install` do that.",
    )
    WEAK_HEARTBEATS = (
        "Since a change that an earlier keeper recommended, heartbeats {lacks}.",
        "To take it back: keeper-tui doctor --fix",
    )
    NO_NOTE = (
        "OpenClaw's own rule has reset this session, so the agent has no note.",
        "To hand it one, press h in the dashboard or run: {command}",
    )
    CLEARED = "The user cleared the conversation during its rollover, so no note was sent.", _KEPT
    DELETED = "The session was deleted during its rollover, so no note was sent.", _KEPT
    PUT_AWAY = "The session was archived in OpenClaw during its rollover, so no note was sent.", _KEPT
    NOT_OURS = (
        "Nothing shows that the keeper's own cutover ended the conversation, so no note was sent.",
        _KEPT,
    )
    MOVED_ON = "The conversation has moved on since its rollover broke off, so no note was sent.", _KEPT
    CALLED_OFF = "An earlier rollover broke off before its cutover, and is no longer due.", _KEPT
    TURN_ABORTED = "The refused reset may have aborted a turn.", "Check that the last message was answered."
    GOAL_CLEARED = "The reset cleared the session's goal.", "The note quotes it. Set it again with /goal."
    OLD_LEFT = "{messages} could not be removed from the context.", ""
    CAUGHT = (
        "{messages} came just before the cutover, and went into the archive and the note.",
        "Check that the last message was answered.",
    )
    CAUGHT_BY_UNDO = "{messages} went into the archive only.", ""
    ARCHIVE_DAMAGED = (
        "The archive was damaged after it was written, so what came late is in a file beside it.",
        "Restore it from a backup. `keeper-tui archive verify` names it.",
    )
    ARCHIVE_GAP = "{gap}", ""
    WITHHELD = "{withheld}", ""
    SPOKE_FIRST = "The user spoke after the cutover: {messages} reached the agent before the note.", ""
    NOTE_REPEATED = "The note is in the history {times} times.", ""
    NOTE_WORKED_ON = (
        "The agent started working on the note, although it asks for none.",
        "The keeper stops that turn unless somebody has written, and a step may have run. Look at the session.",
    )
    NOTE_UNANSWERED = "The agent has not answered the note after {seconds} s.", ""
    NOTE_CALL_FAILED = "The model call for the note failed.", "The note stays, and the next turn sees it."
    NO_CHAT = "Nothing was announced: this session delivers to no chat.", ""
    NOT_ANNOUNCED = "The announcement to {channel} failed.", "{error}"

    def about(self, **facts: object) -> "Notice":
        cause, fix = (part.format(**facts) for part in self.value)
        notice = Notice(f"{cause} {fix}".rstrip())
        notice.kind, notice.cause, notice.fix = self, cause, fix
        return notice


class Notice(str):
    """Scripts and views take it as a sentence, and the keeper's own code goes by its `kind`."""

    kind: Caution
    cause: str
    fix: str


def concerns(warnings: Iterable[str]) -> list[str]:
    """The warnings that a person should see unasked. What a Gateway hides from everyone is a mere detail."""
    return [each for each in warnings if not (isinstance(each, Notice) and each.kind is Caution.WITHHELD)]
