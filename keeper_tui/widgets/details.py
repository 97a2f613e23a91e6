"""The selected session: in depth, or at a glance."""

import asyncio
from contextlib import suppress

from textual import work
from textual.app import ComposeResult
from textual.containers import Container
from textual.content import Content

from keeper_core.base.errors import KeeperError
from keeper_core.policy.assessment import Assessment
from keeper_core.state.archive import Archive, own_archives
from keeper_tui.fleet import Fleet
from keeper_tui.widgets.context_chart import ContextChart
from keeper_tui.widgets.facts import Facts
from keeper_tui.widgets.header import StatusLine
from keeper_tui.widgets.outlook import Outlook
from keeper_tui.widgets.session_facts import decision, last_messages, session_facts
from keeper_tui.widgets.spans import MUTED, WARNING, content, line, safe_line


class Details(Container):
    """Its chart, facts and last messages. The usage and the archives follow when they have been read."""

    def __init__(self, fleet: Fleet) -> None:
        super().__init__()
        self._fleet = fleet
        self._one: Assessment | None = None
        self._archives: list[Archive] = []
        self._chart, self._facts, self._messages = ContextChart(), Facts(id="facts"), Facts(id="messages")
        self._no_usage, self._is_watched = "", False

    def compose(self) -> ComposeResult:
        self._chart.border_title = "Context over all generations"
        self._messages.border_title = "Last messages, newest first"
        for panel in (self._chart, self._facts, self._messages):
            yield panel.add_class("panel")

    def describe(self, one: Assessment | None) -> None:
        if one is self._one:
            if one and self._is_watched != self._fleet.of(one).is_watched:
                self._draw(one)
            return
        if not (one and self._one and (one.gateway, one.key) == (self._one.gateway, self._one.key)):
            self._archives, self._no_usage = [], "Reading its usage…"
        self._one = one
        self.visible = one is not None
        if one:
            self._draw(one)
            self._read_more(one)

    @work(exclusive=True)
    async def _read_more(self, one: Assessment) -> None:
        with suppress(OSError):
            self._archives = await asyncio.to_thread(own_archives, self._fleet.of(one).keeper.store, one.key)
        try:
            await self._fleet.of(one).fetch_history(one)
            self._no_usage = "No usage is on record."
        except KeeperError as error:
            self._no_usage = safe_line(str(error))
        self._draw(one)

    def _draw(self, one: Assessment) -> None:
        if one is not self._one:  # a reading can end in the instant in which it is cancelled
            return
        services = self._fleet.of(one)
        outlook = Outlook(one, services.history(one.key))
        self._is_watched = services.is_watched
        title = content(safe_line(services.title_of(one.key)), " ", (safe_line(one.key), f"not bold {MUTED}"))
        self._facts.border_title = title
        self._facts.show(session_facts(outlook, self._archives, services))
        self._chart.show(services.sizes(one.key), one.limits, self._no_usage)
        self._messages.show(last_messages(one))


class Glance(StatusLine):
    """Three lines, for a screen with no room for the details."""

    def __init__(self, fleet: Fleet) -> None:
        super().__init__(id="glance")
        self._fleet = fleet
        self._one: Assessment | None = None

    def describe(self, one: Assessment | None) -> None:
        if one is not self._one:
            self._one = one
            self.visible = one is not None
            if one:
                self._draw(one)
                self._read_usage(one)

    @work(exclusive=True)
    async def _read_usage(self, one: Assessment) -> None:
        with suppress(KeeperError):  # typical figures stand in
            await self._fleet.of(one).fetch_history(one)
            self._draw(one)

    def _draw(self, one: Assessment) -> None:
        if one is not self._one:  # a reading can end in the instant in which it is cancelled
            return
        outlook = Outlook(one, self._fleet.of(one).history(one.key))
        warning = line((f"! {safe_line(one.warnings[0])}", WARNING)) if one.warnings else None
        lines = [decision(one, self._fleet.of(one)), warning or outlook.growth(), outlook.cost()]
        self.border_title = content(
            safe_line(one.key), (one.gateway and f" on {one.gateway}", f"not bold {MUTED}")
        )
        self.show(Content("\n").join(content(*spans) for spans in lines))
