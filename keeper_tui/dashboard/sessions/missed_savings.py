"""The line that names a missed saving, and the dialog that takes it."""

from textual import work

from keeper_core.advice.savings import Saving
from keeper_core.base.errors import KeeperError
from keeper_core.bill.recent import WEEK_DAYS
from keeper_core.policy.assessment import Assessment
from keeper_core.sessions.savings import missed_in_a_week, missed_savings
from keeper_core.setup.changes import propose
from keeper_core.setup.fixes import for_saving
from keeper_tui.dashboard.dialogs.confirm import ConfirmScreen
from keeper_tui.dashboard.fleet import Fleet
from keeper_tui.dashboard.services import Services
from keeper_tui.dashboard.widgets.facts import Fact
from keeper_tui.dashboard.widgets.header import StatusLine
from keeper_tui.dashboard.widgets.spans import BOLD, GOOD, MUTED, WARNING, content, line, safe_line
from keeper_tui.dashboard.widgets.toasts import toast


class MissedSavings(StatusLine):
    """The line about missed savings. It takes no room while there are none."""

    DEFAULT_CSS = "MissedSavings { display: none; padding: 0 1; }"

    def __init__(self, fleet: Fleet) -> None:
        super().__init__()
        self._fleet = fleet
        self._savings: list[tuple[Services, Saving]] = []

    def add_up(self) -> None:
        self._savings = [
            (services, saving)
            for services in self._fleet.shown
            for saving in missed_savings(services.spending.spenders())
        ]
        self.display = bool(self._savings)
        hint = "" if self._fleet.first.keeper.read_only else " Press e to see how."
        self.show(
            content(
                (safe_line(missed_in_a_week(saving for _, saving in self._savings)), WARNING), (hint, BOLD)
            )
        )

    @work(exclusive=True)
    async def take(self, selected: Assessment | None) -> None:
        """Offer the selected session's saving if it has one, and else the largest."""
        if not self._savings:
            toast(self.app, "No saving is being missed", "The last week's model calls show none.")
            return
        place = selected and (selected.gateway, selected.key)
        services, saving = max(
            self._savings, key=lambda pair: ((pair[0].label, pair[1].key) == place, pair[1].recent)
        )
        if saving.kind == "compaction" and saving.has_economy:
            toast(self.app, saving.summary, f"To take it, run: {saving.command(services.label)}")
            return
        try:
            if await (self._economise if saving.key else self._patch)(services, saving):
                toast(self.app, "Saving taken", saving.words)
        except KeeperError as error:
            toast(self.app, "Nothing was saved", str(error), "error")

    async def _economise(self, services: Services, saving: Saving) -> bool:
        if (session := services.monitor.sessions.get(saving.key or "")) is None:
            return False
        facts: list[Fact] = [
            ("Effect", line("It is managed with economy. Past that size, it is due at once."))
        ]
        if saving.kind == "compaction":
            facts.append(
                (
                    "Needs",
                    line("the companion, which you install with: keeper-tui companion install --compaction"),
                )
            )
        if not services.is_watched:
            facts.append(
                ("Keeper", line(("none is running", WARNING), ". Start keeper-tui --watch, or its service"))
            )
        if is_agreed := await self._ask(session.title, saving, facts):
            services.choose(session.key, managed=True, economy=True)
        return is_agreed

    async def _patch(self, services: Services, saving: Saving) -> bool:
        proposal = await propose(services.keeper, for_saving(services.keeper, saving))
        facts = [("" if place else "Config", line(text)) for place, text in enumerate(proposal.lines)]
        facts.append(("Way back", line("keeper-tui doctor --take-back")))
        if is_agreed := await self._ask("OpenClaw's config", saving, facts):
            await proposal.apply(services.keeper)
            services.monitor.refresh()
        return is_agreed

    async def _ask(self, title: str, saving: Saving, more: list[Fact]) -> bool:
        amount = safe_line(saving.money(saving.recent))
        facts = [
            ("Change", line((safe_line(saving.summary), BOLD))),
            (
                "Saves",
                line(
                    (amount, GOOD), (f" of the last {WEEK_DAYS} days, by a replay of the model calls", MUTED)
                ),
            ),
            ("Gives up", line(saving.gives_up)),
        ]
        return bool(await self.app.push_screen_wait(ConfirmScreen(f"Saving: {title}", [*facts, *more])))
