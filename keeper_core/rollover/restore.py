"""Putting back what a cutover may have dropped."""

from contextlib import suppress
from dataclasses import asdict, replace

from keeper_core.base.errors import KeeperError, RefusedError
from keeper_core.gateway.labels import made_unique
from keeper_core.gateway.sessions import Session, Settings
from keeper_core.gateway.settings import (
    chosen_settings,
    patch_settings,
    progress_card,
    put_progress_card,
    set_label,
)
from keeper_core.keeper import Keeper
from keeper_core.state.journal import Intent


async def restore_settings(keeper: Keeper, session: Session, intent: Intent, *, resumed: bool) -> Settings:
    """Patch what differs from the user's choices, and read it back."""
    gateway = keeper.gateway
    wanted = replace(intent.settings, model=None) if intent.drop_model else intent.settings
    current = await chosen_settings(gateway, session, keeper.setup)
    if resumed:  # a value that is neither unset nor the old one was chosen in the meantime
        before = asdict(intent.settings)
        wanted = replace(
            wanted, **{name: v for name, v in asdict(current).items() if v not in (None, before[name])}
        )
    if current != wanted:
        await patch_settings(gateway, session.key, wanted, current)
        current = await chosen_settings(gateway, await gateway.session(session.key), keeper.setup)
    if current != wanted:
        raise KeeperError(
            f"The settings read back as {current}, not {wanted}.", "Set them in OpenClaw.", code="settings"
        )
    return current


async def restore_card(keeper: Keeper, intent: Intent) -> None:
    gateway = keeper.gateway
    if intent.card and await progress_card(gateway, intent.key) is None:
        await put_progress_card(gateway, intent.key, intent.card)
        if await progress_card(gateway, intent.key) is None:
            raise KeeperError(
                "The progress card did not come back.", "It is quoted in the note.", code="card"
            )


async def keep_a_name(keeper: Keeper, session: Session, intent: Intent) -> None:
    """Label a nameless session, as OpenClaw titles one after its first message, which will be the note."""
    if intent.name and not (session.label or session.display_name):
        for label in (intent.name, made_unique(intent.name, intent.marker)):
            with suppress(RefusedError):  # another session has that label
                await set_label(keeper.gateway, session.key, label)
                break
