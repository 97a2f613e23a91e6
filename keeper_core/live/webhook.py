"""Tell a URL about rollovers, stops and emergencies. It gets fixed words and figures, never conversation."""

from contextlib import suppress
from urllib.parse import urlsplit

from keeper_core.base.errors import ConfigError
from keeper_core.config import Config
from keeper_core.gateway.discovery import Endpoint
from keeper_core.keeper import Keeper
from keeper_core.live.one_pass import Result

URL_VARIABLE = "KEEPER_TUI_WEBHOOK_URL"
_TIMEOUT_SECONDS = 10
_SENTENCES = {
    "rollover": "was rolled over",
    "stopped": "could not be rolled over, as a step failed",
    "emergency": "is past its emergency level and cannot be rolled over now",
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
        if not url or (urlsplit(url).scheme in ("http", "https") and urlsplit(url).hostname):
            return url
    raise ConfigError(
        "The webhook's URL must start with https:// or http://.", f"Check [webhook] in {config.path}."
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
    import httpx  # slow to import, and seldom needed

    try:
        async with httpx.AsyncClient(
            timeout=_TIMEOUT_SECONDS, trust_env=not Endpoint(url).is_loopback
        ) as client:
            for event in events:
                (await client.post(url, json=_payload(keeper, result, event))).raise_for_status()
    except httpx.HTTPStatusError as error:
        return f"The webhook answered {error.response.status_code}. Check its URL."
    except (httpx.HTTPError, httpx.InvalidURL, ImportError, ValueError) as error:
        return f"The webhook could not be reached ({type(error).__name__}). Check its URL."
    return None


def _events(keeper: Keeper, result: Result) -> list[str]:
    """A stop with one cause, and an emergency, are each told once per generation."""
    outcome, before = result.outcome, result.before
    if outcome.action == "rollover":
        return ["rollover"]
    generation = f"{before.session.session_id} {before.born_at}" if before else ""
    events = []
    if outcome.action == "stopped" and outcome.error:
        events.append(("stopped", f"{generation} {outcome.error.code}"))
    if before and before.rules.managed and before.decision.level == "emergency":
        events.append(("emergency", generation))
    return [
        event
        for event, occasion in events
        if keeper.journal.first_time(outcome.key, f"told-{event}", occasion)
    ]


def _payload(keeper: Keeper, result: Result, event: str) -> dict[str, object]:
    outcome = result.outcome
    return {
        "schema": 1,
        "event": event,
        "text": f"keeper-tui: {outcome.key} {_SENTENCES[event]}.",
        "key": outcome.key,
        "tokens": result.before.count.tokens if result.before else None,
        "error": outcome.error.code if outcome.error else None,
        "at": keeper.clock(),
    }
