"""The Cost tab, with the Gateway's prices and the selected session's usage."""

from textual import on, work
from textual.containers import Vertical

from keeper_core.base.errors import KeeperError
from keeper_core.keeper import Assessment
from keeper_tui.cost import CostPanel
from keeper_tui.services import Services
from keeper_tui.widgets.toasts import toast


class CostTab(Vertical):
    def __init__(self, services: Services) -> None:
        super().__init__(id="cost")
        self._services = services
        self.panel = CostPanel(services.keeper.read_only)

    async def enter(self, selected: Assessment | None) -> None:
        if not self.panel.is_attached:  # its many widgets would slow every start
            await self.mount(self.panel)
        self.panel.set_prices(self._services.keeper.prices)
        self.panel.focus()
        if selected:
            self._offer(selected)  # at once, so that no key can act on the session that was offered before
            self._read_usage(selected)

    @work(exclusive=True)
    async def _read_usage(self, one: Assessment) -> None:
        try:
            await self._services.fetch_usage(one)
        except KeeperError as error:
            toast(self.app, f"No usage: {one.title}", str(error), "warning")
        else:
            self._offer(one)

    def _offer(self, one: Assessment) -> None:
        window, reserve = one.session.window or 0, self._services.keeper.setup.compaction_reserve
        outgrown = (one.count.tokens or 0) > window
        self.panel.set_session(
            one.key,
            one.title,
            one.session.model,
            self._services.usage(one.key),
            rollover_tokens=one.limits.rollover,
            compaction_tokens=None if outgrown else max(0, window - reserve),
        )

    @on(CostPanel.ApplyThreshold)
    def _apply(self, event: CostPanel.ApplyThreshold) -> None:
        title = self._services.title_of(event.key)
        try:
            self._services.choose(event.key, rollover_tokens=event.rollover_tokens)
        except KeeperError as error:
            toast(self.app, f"Not saved: {title}", str(error), "error")
        else:
            toast(self.app, f"Threshold set: {title}", f"It is due at {event.rollover_tokens:,} tokens.")
