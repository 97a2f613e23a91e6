"""What stands between a managed session and a rollover that helps, as warnings."""

from collections.abc import Iterator

from keeper_core.advice.history import TYPICAL_START_TOKENS
from keeper_core.base.cautions import Caution, Notice
from keeper_core.base.text import pasted_command, plural
from keeper_core.gateway.sessions import Session
from keeper_core.gateway.setup import Setup
from keeper_core.policy.facts import NOTE_STALE_AFTER, Facts
from keeper_core.policy.limits import LEAST_COMPACTION, Limits
from keeper_core.policy.reasons import State
from keeper_core.state.manifest import Manifest
from keeper_core.state.presence import Presence
from keeper_core.transcript.token_estimate import CHARS_PER_TOKEN

_MUCH_SMALLER = 0.8
_LEAST_JUDGED = 32_000
_TINY_TOKENS = 2_000
_OF_STATES = {State.FAILING: Caution.FAILING, State.STUCK: Caution.STUCK}


def kept_context(ended: Manifest | None, after: int | None, limits: Limits, setup: Setup) -> Notice | None:
    """Tell of a rollover that left the context about as large as it was. `after` is the size of the next call."""
    if not (ended and ended.tokens and after):
        return None
    before, conversation = ended.tokens, ended.outline.context_chars // CHARS_PER_TOKEN
    # Where half of the context was the conversation, no note makes up for its loss.
    is_proven = before >= _LEAST_JUDGED and conversation >= before / 2 and after >= before
    # A small session is mostly system prompt, so it cannot shrink much. Nor can one that starts too high.
    is_large = before >= max(limits.checkpoint / 2, TYPICAL_START_TOKENS)
    should_shrink = is_large and (after < limits.rollover or setup.context_plugin)
    if not (is_proven or (should_shrink and after > before * _MUCH_SMALLER)):
        return None
    cure = (
        'Its runtime may keep the old context: try cutover = "reset" for this session, or /new in its chat.'
    )
    if setup.context_plugin:
        cure = f"Check whether the plugin {setup.context_plugin} brings the old context back."
    return Caution.KEPT_CONTEXT.about(before=before, after=after, cure=cure)


def unwatched(presence: Presence, managed: int, now: float) -> Notice | None:
    if not managed or presence.protects(now):
        return None
    return Caution.UNWATCHED.about(who=presence.describe(now))


def missing_note(facts: Facts, now: float) -> Notice | None:
    """Suggest `resume` for a day after OpenClaw's own reset."""
    activity = facts.activity
    if (
        facts.is_note_offered
        and activity
        and not (activity.birth and now - activity.birth.at > NOTE_STALE_AFTER)
    ):
        return Caution.NO_NOTE.about(command=pasted_command("resume", facts.name, gateway=facts.gateway))
    return None


def about_health(facts: Facts, state: State) -> Iterator[Notice]:
    if caution := _OF_STATES.get(state):
        yield caution.about(command=pasted_command("rollover", facts.name, gateway=facts.gateway))


def about_setup(session: Session, setup: Setup) -> Iterator[Notice]:
    if setup.is_acp(session):
        yield Caution.ACP.about()
    if when := setup.reset_rule(session).words:
        yield Caution.OWN_RESET.about(when=when)
    if turns := setup.history_limit(session):
        yield Caution.HISTORY_LIMIT.about(turns=plural(turns, "turn"), channel=session.channel)


def about_threshold(
    session: Session, setup: Setup, rollover: int, window: int | None, start: int | None, overflow: int | None
) -> Iterator[Notice]:
    first = setup.first_compaction(session, window)
    if first and first.tokens <= rollover:
        cure = "Set rollover_tokens below that."
        if first.tokens < LEAST_COMPACTION:
            cure = "That is less than an empty session takes, so choose a model with a larger window."
        yield Caution.COMPACTS_FIRST.about(
            cause=first.name[0].upper() + first.name[1:], tokens=first.tokens, rollover=rollover, cure=cure
        )
    if overflow and overflow <= rollover:
        yield Caution.OVERFLOWS_FIRST.about(tokens=overflow, rollover=rollover)
    if tiny := tiny_threshold(rollover):
        yield tiny
    elif start and start >= rollover:
        yield Caution.STARTS_TOO_HIGH.about(tokens=start, rollover=rollover)


def tiny_threshold(rollover: int | None) -> Notice | None:
    if rollover and rollover < _TINY_TOKENS:
        return Caution.THRESHOLD_TINY.about(rollover=rollover, meant=rollover * 1000)
    return None
