"""Asking before a message is forgotten, from any screen that lists messages."""

from collections.abc import Callable, Collection

from textual.binding import Binding
from textual.widget import Widget

from keeper_core.actions.forget import WHAT_STAYS, forget
from keeper_core.base.errors import KeeperError
from keeper_core.base.text import shorten
from keeper_tui.dashboard.dialogs.confirm import ConfirmScreen
from keeper_tui.dashboard.services import Services
from keeper_tui.dashboard.widgets.spans import MUTED, line, safe_line
from keeper_tui.dashboard.widgets.toasts import toast

FORGET = Binding(
    "ctrl+f", "forget", "Forget", tooltip="Keep this message out of notes and recall", priority=True
)


def ask_to_forget(
    screen: Widget, services: Services, key: str, ids: Collection[str], text: str, then: Callable[[], object]
) -> None:
    """Show the message and what stays of it. After a yes, forget it and call `then`."""

    async def answered(is_agreed: bool | None) -> None:
        if not is_agreed:
            return
        try:
            warnings = await forget(services.keeper.store, services.keeper.gateway, key, ids)
        except (KeeperError, OSError) as error:
            toast(screen.app, "Not forgotten", str(KeeperError.of(error)), "error")
        else:
            toast(screen.app, "Forgotten", " ".join(["No later note or recall holds it.", *warnings]))
            then()

    if services.keeper.read_only:
        toast(screen.app, "Not forgotten", "This dashboard is read-only.", "warning")
        return
    facts = [
        ("Message", line(shorten(safe_line(text[:4_000]), 240))),
        ("Effect", line("no later note or recall holds it")),
        ("Stays", line((WHAT_STAYS, MUTED))),
    ]
    screen.app.push_screen(ConfirmScreen("Forget a message", facts, "Forget"), answered)
