"""The routes on which OpenClaw's `cacheRetention: "long"` keeps a conversation cached for longer."""

import re
from typing import NamedTuple

from keeper_core.gateway.sessions import Session
from keeper_core.gateway.setup import Setup, dig

_CLAUDE = re.compile(
    r"anthropic(?:-vertex)?/|amazon-bedrock(?:-mantle)?/.*anthropic\.claude|openrouter/anthropic/"
)
_OPENAI_DAY = re.compile(r"openai/gpt-(?:4\.1|5|5\.[124]|5\.5)(?:-(?:pro|codex|chat|\d{4}).*)?")
_OPENAI_VERSION = re.compile(r"openai/gpt-(\d{1,3})(?:\.(\d{1,3}))?(?:-.*)?")
_USUAL_HOSTS = {"openai": "api.openai.com", "openrouter": "openrouter.ai"}


class LongCache(NamedTuple):
    seconds: int
    words: str
    write_factor: float | None = None  # of the input price, where a write costs more than before
    # Only a prefix that ends at a mark is cached. A heartbeat's is on its own prompt, which no later call has.
    needs_marks: bool = False


AN_HOUR = LongCache(3_600, "an hour", write_factor=2, needs_marks=True)
_HALF_AN_HOUR = LongCache(1_800, "half an hour")
_A_DAY = LongCache(86_400, "a day")


def long_cache_for(setup: Setup, session: Session, model: str) -> LongCache | None:
    """The longer cache that this model could have in this session. None if it has it, or there is none."""
    is_chosen = setup.params(session.agent, model).get("cacheRetention") in ("long", "none")
    return None if is_chosen or not setup.can_set_params(model) else _offered(setup, session, model)


def long_cache_seconds(setup: Setup, session: Session) -> int:
    """How long the session's cache lasts if it is set to the longer one, and else 0."""
    is_on = setup.params(session.agent, session.model).get("cacheRetention") == "long"
    cache = _offered(setup, session, session.model) if is_on else None
    return cache.seconds if cache else 0


def _offered(setup: Setup, session: Session, model: str) -> LongCache | None:
    provider = model.partition("/")[0]
    table = setup.setting("models", "providers", provider)
    if session.has_own_thread:
        return None
    host = _USUAL_HOSTS.get(provider, "")
    if host not in str(dig(table, "baseUrl") or host):  # OpenClaw does not ask a proxy for it
        return None
    if _CLAUDE.match(model) or (dig(table, "api") == "anthropic-messages" and "claude" in model):
        return AN_HOUR
    if _OPENAI_DAY.fullmatch(model):
        return _A_DAY
    version = _OPENAI_VERSION.fullmatch(model)
    return _HALF_AN_HOUR if version and (int(version[1]), int(version[2] or 0)) >= (5, 6) else None
