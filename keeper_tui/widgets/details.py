"""One session in depth: its chart, its facts and its last messages."""

import asyncio
from contextlib import suppress

from textual import work
from textual.app import ComposeResult
from textual.containers import Container

from keeper_core.base.errors import KeeperError
from keeper_core.keeper import Assessment
from keeper_core.state.archive import Archive, list_archives
from keeper_tui.services import Services
from keeper_tui.widgets.context_chart import ContextChart
from keeper_tui.widgets.facts import Facts
from keeper_tui.widgets.outlook import Outlook
from keeper_tui.widgets.session_facts import last_messages, session_facts
from keeper_tui.widgets.spans import MUTED, content, safe_line


class Details(Container):
    """Shows what is known at once, and the usage and the archives when they have been read."""

    def __init__(self, services: Services) -> None:
        super().__init__()
        self._services = services
        self._one: Assessment | None = None
        self._archives: list[Archive] = []
        self._chart, self._facts, self._messages = ContextChart(), Facts(id="facts"), Facts(id="messages")
        self._no_usage = ""

    def compose(self) -> ComposeResult:
        self._chart.border_title, self._messages.border_title = (
            "Context per turn",
            "Last messages, newest first",
        )
        for panel in (self._chart, self._facts, self._messages):
            yield panel.add_class("panel")

    def describe(self, one: Assessment | None) -> None:
        if one is self._one:
            return
        if not (one and self._one and one.key == self._one.key):
            self._archives, self._no_usage = [], "Reading its usage…"
        self._one = one
        self.visible = one is not None
        if one:
            self._draw(one)
            self._read_more(one)

    @work(exclusive=True)
    async def _read_more(self, one: Assessment) -> None:
        with suppress(OSError):
            self._archives = await asyncio.to_thread(list_archives, self._services.keeper.store, one.key)
        try:
            await self._services.usage(one)
            self._no_usage = "No usage is on record for this generation."
        except KeeperError as error:
            self._no_usage = safe_line(str(error))
        self._draw(one)

    def _draw(self, one: Assessment) -> None:
        outlook = Outlook.of(one, self._services.known_usage(one.key) or ())
        title = content(safe_line(one.title), " ", (safe_line(one.key), f"not bold {MUTED}"))
        self._facts.border_title = title
        self._facts.show(session_facts(outlook, self._archives, self._services.keeper.clock()))
        self._chart.show(outlook.prompts, one.limits, self._no_usage)
        self._messages.show(last_messages(one))
