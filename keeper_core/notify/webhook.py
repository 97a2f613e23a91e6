"""Tell a URL about rollovers, stops, trouble and budgets. It gets fixed words and figures, never conversation."""

import asyncio
import html
import re
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from pathlib import Path
from urllib.parse import urlsplit

import msgspec

from keeper_core.base.errors import BusyError, ConfigError, KeeperError
from keeper_core.base.files import write_file
from keeper_core.base.tasks import timeout
from keeper_core.base.text import chat_name, for_phone, one_line
from keeper_core.bill.budget import Alert
from keeper_core.config import Config
from keeper_core.gateway.discovery import Endpoint
from keeper_core.keeper import Keeper
from keeper_core.rollover.outcome import Result

URL_VARIABLE = "KEEPER_TUI_WEBHOOK_URL"
_TIMEOUT_SECONDS, _PATIENCE_SECONDS, _STALE_SECONDS = 10, 60, 86_400
_OUTBOX = "outbox"
_KEPT = "The alert is kept, and will be sent again."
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


def is_wanted(config: Config) -> bool:
    """Whether a webhook is set. Posts for one that is set wrongly wait, and `deliver` names the fault."""
    try:
        return bool(webhook_url(config))
    except ConfigError:
        return True


def queue(keeper: Keeper, payload: dict[str, object]) -> None:
    write_file(keeper.store.root / _OUTBOX / f"{time.time_ns()}.json", msgspec.json.encode(payload))


async def deliver(keeper: Keeper) -> str | None:
    """Post all that waits. Never raises: it returns what went wrong, if anything did."""
    try:
        url = webhook_url(keeper.config)
        if url and is_waiting(keeper):
            with suppress(BusyError), keeper.store.lock(_OUTBOX):  # then whoever holds it posts these too
                await _post_all(url, keeper.store.root / _OUTBOX)
    except asyncio.TimeoutError:  # first, as it is an OSError from Python 3.11
        return f"The webhook gave no answer within {_TIMEOUT_SECONDS:g} s. {_KEPT}"
    except (ConfigError, OSError) as error:
        return f"The webhook was not called. {error}"
    except KeeperError as error:
        return str(error)
    except Exception as error:  # a bad proxy variable gets past httpx's own errors
        return f"The webhook could not be reached ({type(error).__name__}). Check its URL. {_KEPT}"
    return None


def is_waiting(keeper: Keeper) -> bool:
    """Whether any alert has not been posted yet."""
    return any((keeper.store.root / _OUTBOX).glob("*.json"))


async def _post_all(url: str, outbox: Path) -> None:
    """Post the oldest first, and delete each once it is taken, refused for good, or stale."""
    import httpx  # slow to import, and seldom needed

    patience = float(_PATIENCE_SECONDS)
    async with httpx.AsyncClient(timeout=None, trust_env=not Endpoint(url).is_loopback) as client:
        while path := min(outbox.glob("*.json"), default=None):
            if time.time() - path.stat().st_mtime > _STALE_SECONDS:
                path.unlink()
                continue
            request = client.stream(
                "POST", url, content=path.read_bytes(), headers={"Content-Type": "application/json"}
            )
            async with timeout(_TIMEOUT_SECONDS), request as answer:  # its body is never read
                status, pause = answer.status_code, _retry_after(answer.headers.get("Retry-After", ""))
            if status == HTTPStatus.TOO_MANY_REQUESTS and pause <= patience:
                patience -= pause
                await asyncio.sleep(pause)
            elif status == HTTPStatus.TOO_MANY_REQUESTS or answer.is_server_error:
                raise KeeperError(f"The webhook answered {status}.", _KEPT)
            else:
                path.unlink()
                if not answer.is_success:
                    raise KeeperError(f"The webhook answered {status}.", "Check its URL.")


def _retry_after(header: str) -> float:
    """The seconds to wait, which the header gives as a number or as a date."""
    with suppress(ValueError):
        return max(0.1, float(header))
    with suppress(ValueError):
        return max(0.1, parsedate_to_datetime(header).timestamp() - time.time())
    return 2


def about_session(keeper: Keeper, result: Result, event: str) -> dict[str, object]:
    outcome, label = result.outcome, keeper.config.label
    name = chat_name(keeper.names.without_quote(outcome.key)) + (f" on {label}" if label else "")
    lacks_quota = event == "failing" and result.before and result.before.session.is_out_of_quota
    cause = ", for lack of quota" if lacks_quota else ""
    return payload_for(keeper, event, f"{name} {_SENTENCES[event]}{cause}.") | {
        "key": outcome.key,
        "tokens": result.before.count.tokens if result.before else None,
        "error": outcome.error.code if outcome.error else None,
    }


def about_alert(keeper: Keeper, alert: Alert) -> dict[str, object]:
    name, stand_in = keeper.names.of(alert.key), keeper.names.without_quote(alert.key)
    return payload_for(keeper, alert.event, alert.text.replace(chat_name(name), chat_name(stand_in)))


def payload_for(keeper: Keeper, event: str, text: str) -> dict[str, object]:
    """Slack reads `text`, Discord reads `content`, and both ignore the other keys."""
    sentence = "keeper-tui: " + _MENTION.sub("@\N{ZERO WIDTH SPACE}", for_phone(one_line(text)))
    return {
        "schema": 1,
        "event": event,
        "text": html.escape(sentence, quote=False),
        "content": sentence,
        "allowed_mentions": {"parse": []},
        "key": None,
        "gateway": keeper.config.label or None,
        "tokens": None,
        "error": None,
        "at": keeper.clock(),
    }
