"""The selected session in three lines, for a screen with no room for its details."""

from contextlib import suppress

from textual import work
from textual.content import Content

from keeper_core.base.errors import KeeperError
from keeper_core.keeper import Assessment
from keeper_tui.services import Services
from keeper_tui.widgets.header import Strapline
from keeper_tui.widgets.outlook import Outlook
from keeper_tui.widgets.session_facts import decision
from keeper_tui.widgets.spans import WARNING, content, line, safe_line


class Glance(Strapline):
    def __init__(self, services: Services) -> None:
        super().__init__(id="glance")
        self._services = services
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
            await self._services.usage(one)
            self._draw(one)

    def _draw(self, one: Assessment) -> None:
        outlook = Outlook.of(one, self._services.known_usage(one.key) or ())
        warning = line((f"! {safe_line(one.warnings[0])}", WARNING)) if one.warnings else None
        lines = [decision(one, self._services.keeper.clock()), warning or outlook.growth(), outlook.cost()]
        self.border_title = content(safe_line(one.key))
        self.show(Content("\n").join(content(*spans) for spans in lines))
