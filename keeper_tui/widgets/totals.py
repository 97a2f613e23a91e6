"""What all sessions have cost lately, and what rolling over has saved."""

from collections.abc import Iterable, Mapping

from keeper_core.cost.pricing import moneys, summed
from keeper_core.live.spending import WEEK_DAYS, RecentSpend
from keeper_tui.widgets.header import StatusLine
from keeper_tui.widgets.spans import BOLD, GOOD, MUTED, WARNING, Span, content, safe_line


class Totals(StatusLine):
    def __init__(self, recent: Mapping[str, RecentSpend]) -> None:
        super().__init__()
        self._lately = recent
        self._counted: dict[str, RecentSpend] = {}  # only those that have spent anything, which are few

    def add_up(self, changed: Iterable[str]) -> None:
        has_news = False
        for key in changed:
            before = self._counted.pop(key, None)
            if (now := self._lately.get(key)) and (now.spent or now.has_unpriced):
                self._counted[key] = now
            has_news |= self._counted.get(key) is not before
        if has_news:
            self.show(content(*self._spans()))

    def _spans(self) -> list[Span]:
        counted = self._counted.values()
        today = summed({one.unit: one.today} for one in counted if one.unit and one.today)
        week, saved = summed(one.spent for one in counted), summed(one.saved for one in counted)
        if not week:
            return []
        spans = [("Spent ", MUTED), (safe_line(moneys(today)) or "nothing", BOLD), (" today, ", MUTED)]
        spans += [(safe_line(moneys(week)), BOLD), (f" in {WEEK_DAYS} days", MUTED)]
        if gained := {unit: amount for unit, amount in saved.items() if amount > 0}:
            spans += [(" · saved about ", MUTED), (safe_line(moneys(gained)), GOOD)]
        if lost := {unit: -amount for unit, amount in saved.items() if amount < 0}:
            spans += [(" · rollovers cost ", MUTED), (safe_line(moneys(lost)), WARNING)]
        if any(one.has_unpriced for one in counted):
            spans.append((" · some unpriced", MUTED))
        return spans
