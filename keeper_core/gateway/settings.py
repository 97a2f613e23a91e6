"""What a session has besides its messages: its model settings, its label and its progress card."""

from dataclasses import asdict

from keeper_core.gateway import wire
from keeper_core.gateway.client import Gateway
from keeper_core.gateway.connection import Connection
from keeper_core.gateway.handshake import WRITE_SCOPES
from keeper_core.gateway.scope import addressed
from keeper_core.gateway.sessions import CardStep, ProgressCard, Session, Settings
from keeper_core.gateway.setup import Setup

_FIELDS = {"model": "model", "thinking": "thinkingLevel", "fast": "fastMode"}


async def chosen_settings(gateway: Gateway, session: Session, setup: Setup) -> Settings:
    """What the user chose. On 2026.7 this can move the row's `updatedAt`, so previews do without it."""
    chosen = session.model_source == "user"
    if not gateway.can.names_model_source and setup.model_override(session):
        # Only the reply to a patch tells a choice from a fallback.
        entry = (await gateway.change(wire.Changed, "sessions.patch", key=session.key)).entry
        chosen = bool(entry.model_override) and entry.model_override_source != "auto"
    return Settings(session.model if chosen else None, session.thinking, session.fast)


async def patch_settings(gateway: Gateway, key: str, wanted: Settings, current: Settings) -> None:
    """Give a session these settings, and send only what differs."""
    before = asdict(current)
    changes = {_FIELDS[name]: value for name, value in asdict(wanted).items() if value != before[name]}
    if "model" in changes and gateway.can.sets_model_without_admin:
        await patch_without_admin(gateway, key, model=changes.pop("model"))
    if changes:
        await gateway.change(dict, "sessions.patch", key=key, **changes)


async def patch_without_admin(gateway: Gateway, key: str, **changes: object) -> None:
    """Patch a session over a connection that has only the write scope.

    Some releases write an admin's choice of model into the user's openclaw.json, as the default.
    """
    own = gateway.connection
    writer = Connection(own.endpoint, own.device, WRITE_SCOPES, own.timeout)
    writer.hello = own.hello  # so that it accepts no other Gateway
    try:
        await writer.request("sessions.patch", addressed({"key": key, **changes}))
    finally:
        await writer.close()


async def set_label(gateway: Gateway, key: str, label: str) -> None:
    await gateway.change(dict, "sessions.patch", key=key, label=label)


async def progress_card(gateway: Gateway, key: str) -> ProgressCard | None:
    if not gateway.can.progress_cards:
        return None
    if (card := (await gateway.read(wire.Carded, "progressCard.get", sessionKey=key)).card) is None:
        return None
    return ProgressCard(
        card.markdown or "",
        tuple(CardStep(card_step.step, card_step.status) for card_step in card.steps or ()),
    )


async def put_progress_card(gateway: Gateway, key: str, card: ProgressCard) -> None:
    content = wire.without_blanks(markdown=card.markdown, plan=[asdict(step) for step in card.steps])
    await gateway.change(dict, "progressCard.put", sessionKey=key, **content)
