"""Tell a URL about rollovers, stops and sessions in trouble. It gets fixed words and figures, never conversation."""

import html
import re
from contextlib import suppress
from urllib.parse import urlsplit

from keeper_core.base.errors import ConfigError, KeeperError
from keeper_core.base.tasks import timeout
from keeper_core.base.text import one_line
from keeper_core.config import Config
from keeper_core.gateway.discovery import Endpoint
from keeper_core.keeper import Keeper
from keeper_core.live.one_pass import Result
from keeper_core.policy.wording import State

URL_VARIABLE = "KEEPER_TUI_WEBHOOK_URL"
_TIMEOUT_SECONDS = 10
_KEY_CHARS = 300
_MENTION = re.compile(r"@(?=everyone|here|channel|all|[!&]?\d+>)", re.I)
_SENTENCES = {
    "rollover": "was rolled over",
    "stopped": "could not be rolled over, as a step failed",
    "emergency": "is far past its threshold and cannot be rolled over now",
    "failing": "is failing: its last turn ended in an error",
}


def webhook_url(config: Config) -> str | None:
    """The URL is a secret, so no message repeats it."""
    table = config.file.webhook
    url = config.env.get(table.url_env or URL_VARIABLE, "").strip() or table.url
    if table.url_env and not url:
        raise ConfigError(
            f"{config.path}: webhook.url_env names an empty variable.", "Set it for the keeper."
        )
    with suppress(ValueError):
        parts = urlsplit(url or "")
        if not url or (parts.scheme in ("http", "https") and parts.hostname and parts.port != 0):
            return url
    raise ConfigError(
        "The webhook's URL must start with https:// or http://, and any port must be from 1 to 65535.",
        f"Check [webhook] in {config.path}.",
    )


async def notify(keeper: Keeper, result: Result) -> str | None:
    """Post the result if it is news. Never raises: it returns what went wrong, if anything did."""
    try:
        url = webhook_url(keeper.config)
        events = _events(keeper, result) if url else []
    except (ConfigError, OSError) as error:
        return f"The webhook was not called. {error}"
    if not url or not events:
        return None
    try:
        async with timeout(_TIMEOUT_SECONDS):
            await _post(url, [_payload(keeper, result, event) for event in events])
    except KeeperError as error:
        return str(error)
    except Exception as error:  # a bad proxy variable gets past httpx's own errors
        return f"The webhook could not be reached ({type(error).__name__}). Check its URL."
    return None


async def _post(url: str, payloads: list[dict[str, object]]) -> None:
    import httpx  # slow to import, and seldom needed

    async with httpx.AsyncClient(timeout=None, trust_env=not Endpoint(url).is_loopback) as client:
        for payload in payloads:
            async with client.stream("POST", url, json=payload) as answer:  # its body is never read
                if not answer.is_success:
                    raise KeeperError(f"The webhook answered {answer.status_code}.", "Check its URL.")


def _events(keeper: Keeper, result: Result) -> list[str]:
    """A stop with one cause, and an emergency, are each told once per generation; a run of failures once."""
    outcome, before = result.outcome, result.before
    if outcome.action == "rollover":
        return ["rollover"]
    generation = f"{before.session.session_id} {before.born_at}" if before else ""
    events = []
    if outcome.action == "stopped" and outcome.error:
        events.append(("stopped", f"{generation} {outcome.error.code}"))
    if before and before.rules.managed and before.decision.level == "emergency":
        events.append(("emergency", generation))
    if before and before.rules.managed and before.decision.state in (State.FAILING, State.STUCK):
        events.append(("failing", f"{generation} {before.activity and before.activity.reply_seq}"))
    return [
        event
        for event, occasion in events
        if keeper.journal.first_time(outcome.key, f"told-{event}", occasion)
    ]


def _payload(keeper: Keeper, result: Result, event: str) -> dict[str, object]:
    """Slack reads `text`, Discord reads `content`, and both ignore the other keys."""
    outcome = result.outcome
    label = keeper.config.label
    name = one_line(outcome.key)[:_KEY_CHARS] + (f" on {label}" if label else "")
    name = _MENTION.sub("@\N{ZERO WIDTH SPACE}", name)
    sentence = f"keeper-tui: {name} {_SENTENCES[event]}."
    return {
        "schema": 1,
        "event": event,
        "text": html.escape(sentence, quote=False),
        "content": sentence,
        "allowed_mentions": {"parse": []},
        "key": outcome.key,
        "gateway": label or None,
        "tokens": result.before.count.tokens if result.before else None,
        "error": outcome.error.code if outcome.error else None,
        "at": keeper.clock(),
    }
