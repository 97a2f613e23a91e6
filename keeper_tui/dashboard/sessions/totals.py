"""What all sessions have cost lately, and what rolling over has saved."""

from keeper_core.bill.recent import WEEK_DAYS, list_priced
from keeper_core.prices.rates import gains_and_losses, moneys, summed
from keeper_tui.dashboard.fleet import Fleet
from keeper_tui.dashboard.widgets.header import StatusLine
from keeper_tui.dashboard.widgets.spans import BOLD, GOOD, MUTED, WARNING, Span, content, safe_line


class SpendLine(StatusLine):
    def __init__(self, fleet: Fleet) -> None:
        super().__init__()
        self._fleet = fleet

    def add_up(self) -> None:
        self.show(content(*self._spans()))

    def _spans(self) -> list[Span]:
        counted = [spend for services in self._fleet.shown for spend in services.spending.spenders()]
        today = summed({spend.unit: spend.today} for spend in counted if spend.unit and spend.today)
        week, saved = summed(spend.spent for spend in counted), summed(spend.saved for spend in counted)
        if not week:
            return []

        def shown(by_unit: dict[str, float]) -> str:
            return safe_line(moneys(by_unit, list_priced(counted)))

        spans = [("Spent ", MUTED), (shown(today) or "nothing", BOLD), (" today, ", MUTED)]
        spans += [(shown(week), BOLD), (f" in {WEEK_DAYS} days", MUTED)]
        gained, lost = gains_and_losses(saved)
        if gained:
            spans += [(" · saved about ", MUTED), (shown(gained), GOOD)]
        if lost:
            spans += [(" · rollovers cost ", MUTED), (shown(lost), WARNING)]
        if any(spend.has_unknown for spend in counted):
            spans.append((" · some unknown", MUTED))
        return spans
