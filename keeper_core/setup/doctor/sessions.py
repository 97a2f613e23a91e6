"""The checks of the managed sessions, and of the memory that their notes draw on."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator

from keeper_core.base.cautions import Caution
from keeper_core.base.errors import KeeperError, UnreachableError
from keeper_core.base.text import pasted_command
from keeper_core.config.keys import is_glob
from keeper_core.gateway.history import read_tail
from keeper_core.gateway.sessions import Session
from keeper_core.keeper import Keeper
from keeper_core.note.memory import nmem_program, provider_for
from keeper_core.notify.chat import owners_chat
from keeper_core.policy.assessment import Assessment
from keeper_core.policy.warnings import unwatched
from keeper_core.sessions.names import likely_key
from keeper_core.setup import companion, fixes
from keeper_core.setup.changes import TakingBack
from keeper_core.setup.doctor.finding import Finding, Status
from keeper_core.setup.doctor.recall import check_recall
from keeper_core.setup.doctor.setups import check_setups
from keeper_core.setup.heartbeats import weakened_heartbeats
from keeper_core.setup.survey import Survey, try_memory
from keeper_core.transcript.turns import turns

_LIST_KEYS = "List the sessions with: keeper-tui status"

_WITHOUT_SERVICE = "No service manager runs here, so keep this running: keeper-tui --watch"
_LONG_WAIT_SECONDS = 3_600
_SHARED = (
    "Somebody else has written in this direct chat. They share its context, so its notes quote no memory."
)
_UNSHARE = (
    'To give each person a session of their own, set session.dmScope to "per-channel-peer" in openclaw.json.'
)
_NO_OWNER = (
    "Nothing says who the owner of the chats is. So notes take nobody's words there for rules, /keeper and recall "
    "answer nobody, and a chat that people share gets no alerts."
)
_NAME_THE_OWNER = 'Set commands.ownerAllowFrom in openclaw.json, such as ["telegram:12345"].'
_CHECKS = {
    Caution.OWN_RESET: "resets",
    Caution.NO_NOTE: "resets",
    Caution.ACP: "runtime",
    Caution.KEPT_CONTEXT: "context",
    Caution.HISTORY_LIMIT: "context",
    Caution.FAILING: "health",
    Caution.STUCK: "health",
}


async def check_sessions(keeper: Keeper) -> AsyncIterator[Finding]:
    found = await Survey.read(keeper)
    sessions = [row.session for row in found.sessions]
    managed = [row.session for row in found.managed]
    yield await _memory(keeper, sorted({session.agent for session in managed or sessions[:1]}))
    async for finding in check_recall(keeper, managed or sessions[:1]):
        yield finding
    for finding in (*_owner(keeper, sessions), *_absent(found)):
        yield finding
    if keeper.config.budget.chat:
        try:
            await owners_chat(keeper)
        except KeeperError as error:
            fix = error.fix or "Correct chat under [budget] in the config."
            yield Finding(
                "budget", "warning", f"Alerts cannot reach the chat under [budget]. {error.cause}", fix
            )
    for name, lack in weakened_heartbeats(keeper):
        yield Finding("heartbeats", "warning", lack.cause, lack.fix, mend=TakingBack(name))
    if not managed:
        fix = "Choose some: keeper-tui init"
        yield Finding("sessions", "warning", "No session is managed, so none is rolled over by itself.", fix)
        return
    if notice := unwatched(keeper.presence, len(managed), keeper.clock()):
        if await asyncio.to_thread(fixes.has_service_manager, keeper.config):
            yield Finding("watching", "warning", notice.cause, notice.fix, mend=fixes.service(keeper.config))
        else:
            yield Finding("watching", "warning", notice.cause, _WITHOUT_SERVICE)
    else:
        yield Finding("watching", "ok", keeper.presence.describe(keeper.clock()))
    assessments = []
    for key in sorted(session.key for session in managed):
        try:
            assessments.append(await keeper.examine(key))
        except UnreachableError:
            raise
        except KeeperError as error:
            yield Finding.from_error("sessions", error, "Look for the cause in the Gateway's log.", (key,))
        else:
            yield _session(keeper, assessments[-1])
            if await _is_shared(keeper, assessments[-1].session):
                yield Finding("shared", "warning", _SHARED, _UNSHARE, (key,))
    for finding in (*_warnings(keeper, assessments), *check_setups(keeper, assessments)):
        yield finding


async def _memory(keeper: Keeper, agents: list[str]) -> Finding:
    config, hint = keeper.config, ""
    provider = provider_for(config, keeper.setup)
    if config.file.memory.provider == "auto" and nmem_program(config):
        choice = (
            f'memory = "nmem" under [{config.table}]'
            if config.table != "gateway"
            else 'provider = "nmem" under [memory]'
        )
        hint = (
            f"Nowledge Mem is installed, and is not asked. To let this Gateway's models see it, set {choice}."
        )
    if provider == "none":
        return Finding("memory", "ok", "No provider, so notes quote no long-term memory.", hint)
    try:
        for agent in agents or ["main"]:
            await try_memory(keeper, agent)
    except KeeperError as error:
        return Finding.from_error("memory", error, "Check [memory] in the config.")
    spared = [agent for agent in agents if provider_for(keeper.config, keeper.setup, agent) == "none"]
    details = []
    if not spared or spared != agents:
        details.append(f"The provider {provider} answers a search.")
    if spared:
        details.append(
            f"Memory search is off for the agent {', '.join(spared)}, whose notes quote no memory."
        )
    return Finding("memory", "ok", " ".join(details), hint)


async def _is_shared(keeper: Keeper, session: Session) -> bool:
    if session.is_group or not session.route:
        return False
    rows, owner_id = await read_tail(keeper.gateway, session.key), keeper.setup.owners.id_in(session)
    return any(turn.is_guests for turn in turns(row.vouched_for(owner_id) for row in rows))


def _owner(keeper: Keeper, sessions: list[Session]) -> Iterator[Finding]:
    if not keeper.setup.owners.people and any(
        session.route and session.channel != "webchat" for session in sessions
    ):
        yield Finding("owner", "warning", _NO_OWNER, _NAME_THE_OWNER)
    if keeper.setup.has_companion and (change := companion.naming_the_owner(keeper)):
        yield Finding(
            "owner", "warning", companion.OWNER_REFUSED, "Run: keeper-tui doctor --fix", mend=change
        )


def _absent(found: Survey) -> Iterator[Finding]:
    """A mistyped key protects nothing, and nothing else would fail because of it."""
    keys = [row.key for row in found.sessions]
    for key in sorted(found.config.listed_keys.difference(keys)):
        meant = likely_key(key, map(Session, keys))
        fix = f"Did you mean {meant}?" if meant else f"Correct or remove it. {_LIST_KEYS}"
        yield Finding(
            "sessions", "failed", "It is managed, but the Gateway has no such session.", fix, (key,)
        )
    for glob in filter(is_glob, found.config.file.sessions):
        if not found.has_match(glob):
            yield Finding("sessions", "warning", f"{glob} matches no session yet.", _LIST_KEYS)


def _session(keeper: Keeper, assessment: Assessment) -> Finding:
    rules, keys = assessment.rules, (assessment.key,)
    if rules.cutover == "rewind" and not keeper.gateway.can.rewind:
        detail = 'It has cutover = "rewind", which this Gateway does not offer.'
        return Finding("sessions", "failed", detail, 'Set cutover = "auto", or upgrade OpenClaw.', keys)
    if rules.held:
        release = pasted_command("undo", "--release", assessment.title, gateway=assessment.gateway)
        fix = f"To let the keeper roll it over again: {release}"
        return Finding("sessions", "warning", "It has been left alone since an undo.", fix, keys)
    history = keeper.journal.history(assessment.key)
    if history and history[0].kind == "stop" and not assessment.unfinished:
        fix = history[0].fix or "Try again: " + pasted_command(
            "rollover", assessment.title, gateway=assessment.gateway
        )
        detail = f"Its last attempt stopped: {history[0].cause or history[0].summary}"
        return Finding("sessions", "warning", detail, fix, keys)
    limits, decision = assessment.limits, assessment.decision
    if decision.blocked_since and keeper.clock() - decision.blocked_since > _LONG_WAIT_SECONDS:
        fix = "If that work will never end, stop it: `openclaw tasks list` shows it, and /stop ends a turn."
        return Finding("sessions", "warning", f"Its rollover is held up: {decision.reason}.", fix, keys)
    detail = f"{assessment.count} tokens; rolls over at {limits.rollover:,} ({limits.why}); {decision.state}."
    return Finding("sessions", "ok", detail, keys=keys)


def _warnings(keeper: Keeper, assessments: list[Assessment]) -> Iterator[Finding]:
    """One finding for all the sessions that share a warning."""
    keys_by_warning = defaultdict(list)
    for assessment in assessments:
        for warning in assessment.warnings:
            keys_by_warning[warning].append(assessment.key)
    for warning, keys in keys_by_warning.items():
        status: Status = "failed" if warning.kind is Caution.ACP else "warning"
        yield Finding(
            _CHECKS.get(warning.kind, "thresholds"),
            status,
            warning.cause,
            warning.fix,
            tuple(keys),
            mend=fixes.no_own_reset(keeper) if warning.kind is Caution.OWN_RESET else None,
        )
    if not any(warning.kind is Caution.OWN_RESET for warning in keys_by_warning):
        yield Finding("resets", "ok", "OpenClaw resets no managed session by itself.")
