"""Every Gateway of the dashboard, and the sessions of those that are shown, as the rows of one table."""

from collections.abc import Iterable, Sequence

from keeper_core.bill.recent import RecentSpend
from keeper_core.keeper import Keeper
from keeper_core.policy.assessment import Assessment
from keeper_tui.dashboard.services import Services


def row_name(gateway: str, key: str) -> str:
    """Name a session's row in the table.

    Two Gateways may have the same key. A Gateway's name has no space, and is empty where there is only one.
    """
    return f"{gateway} {key}" if gateway else key


class Fleet:
    """The dashboard's Gateways. `sessions` and `recent` go by row, and hold what `take_in` was told of."""

    def __init__(self, keepers: Sequence[Keeper], *, auto: bool = False) -> None:
        self.all = self.shown = [Services(keeper, auto=auto) for keeper in keepers]
        self.first, self.is_several = self.all[0], len(self.all) > 1
        self.sessions: dict[str, Assessment] = {}
        self.recent: dict[str, RecentSpend] = {}
        self._by_label = {services.label: services for services in self.all}

    def of(self, assessment: Assessment) -> Services:
        return self._by_label[assessment.gateway]

    def place(self, row: str) -> tuple[Services, str]:
        """A row's Gateway, and its key there."""
        label, _, key = row.partition(" ") if self.first.label else ("", "", row)
        return self._by_label.get(label, self.first), key

    def now(self, row: str | None) -> Assessment | None:
        """A row's session as its monitor has it, which may be a frame ahead of the table."""
        services, key = self.place(row or "")
        return services.monitor.sessions.get(key)

    def take_in(self, services: Services, keys: Iterable[str]) -> set[str]:
        """Take in a monitor's news, and return the rows that have changed."""
        rows, is_shown = set(), services in self.shown
        for key in keys:
            row = row_name(services.label, key)
            rows.add(row)
            self.recent.pop(row, None)
            assessment = services.monitor.sessions.get(key)
            if not (is_shown and assessment):
                self.sessions.pop(row, None)
                continue
            self.sessions[row] = assessment
            if recent := services.spending.recent.get(key):
                self.recent[row] = recent
        return rows

    def show_next(self) -> set[str]:
        """All together, then each by itself. Gives the rows that have changed."""
        views = [self.all, *([services] for services in self.all)]
        self.shown = views[(views.index(self.shown) + 1) % len(views)]
        return {row for services in self.all for row in self.take_in(services, services.monitor.sessions)}

    def want(self, rows: Iterable[str]) -> None:
        places = list(map(self.place, rows))
        for services in self.all:
            services.monitor.want(key for its_services, key in places if its_services is services)
