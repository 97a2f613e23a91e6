"""The lines about a budget that is running out, and about each plan's quota."""

from collections.abc import Iterator

from textual.widgets import Static

from keeper_core.bill.budget import level_of, standings
from keeper_tui.dashboard.fleet import Fleet
from keeper_tui.dashboard.services import Services
from keeper_tui.dashboard.widgets.gauge import bar, limit_style
from keeper_tui.dashboard.widgets.spans import FAINT, MUTED, Line, content, line, safe_line

_CELLS, _MOST_LINES = 10, 3


class LimitLines(Static):
    """The fullest few. It takes no room while there are none."""

    DEFAULT_CSS = "LimitLines { display: none; padding: 0 1; text-wrap: nowrap; text-overflow: ellipsis; }"

    def __init__(self, fleet: Fleet) -> None:
        super().__init__()
        self._fleet = fleet
        self._shown: list[Line] = []

    def add_up(self) -> None:
        found = [entry for services in self._fleet.shown for entry in _limits(services)]
        lines = [_gauged(*entry) for entry in sorted(found, reverse=True)[:_MOST_LINES]]
        if lines != self._shown:
            self._shown, self.display = lines, bool(lines)
            self.update(content("\n").join(content(*each) for each in lines))


def _limits(services: Services) -> Iterator[tuple[float, str, str]]:
    """Each with its share, its words, and who has used the most of it."""
    keeper, now, place = services.keeper, services.keeper.clock(), services.label and f"{services.label}: "
    for standing in standings(keeper.config.budget, services.spending.spenders(), now):
        if standing.level:
            yield standing.spent / standing.limit, place + standing.warning, ""
    for window in services.spending.quota:
        names = ", ".join(services.title_of(user.key) for user in window.heaviest)
        yield window.used_percent / 100, f"{place}{window.title}: {window.figures(now)}", names


def _gauged(share: float, words: str, names: str) -> Line:
    filled, rest = bar(share, _CELLS)
    style = limit_style(share)
    return line(
        (filled, style),
        (rest, FAINT),
        (f" {safe_line(words)}", style if level_of(share) else ""),
        (names and f" · most by {safe_line(names)}", MUTED),
    )
