"""The selected session: in depth, or at a glance."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from textual import work
from textual.app import ComposeResult
from textual.containers import Container
from textual.content import Content

from keeper_core.base.errors import KeeperError
from keeper_core.gateway.activity import RECENT_KEPT, last_words
from keeper_core.policy.assessment import Assessment
from keeper_core.state.archive import Archive, own_archives
from keeper_core.state.forgotten import forgotten_ids
from keeper_core.state.store import Store
from keeper_tui.dashboard.fleet import Fleet
from keeper_tui.dashboard.sessions.context_chart import ContextChart
from keeper_tui.dashboard.sessions.facts import decision, last_messages, session_facts
from keeper_tui.dashboard.widgets.facts import Facts
from keeper_tui.dashboard.widgets.header import StatusLine
from keeper_tui.dashboard.widgets.outlook import Outlook
from keeper_tui.dashboard.widgets.spans import WARNING, content, line, safe_line


class Details(Container):
    """A session's chart, facts and last messages. Usage and archives follow when they have been read."""

    def __init__(self, fleet: Fleet) -> None:
        super().__init__()
        self._fleet = fleet
        self._assessment: Assessment | None = None
        self._archives: list[Archive] = []
        self._earlier: Sequence[tuple[bool, str]] = ()
        self._chart, self._facts, self._messages = ContextChart(), Facts(id="facts"), Facts(id="messages")
        self._no_usage, self._is_watched = "", False

    def compose(self) -> ComposeResult:
        self._chart.border_title = "Context over all generations"
        self._messages.border_title = "Last messages, newest first"
        for panel in (self._chart, self._facts, self._messages):
            yield panel.add_class("panel")

    def describe(self, assessment: Assessment | None) -> None:
        if assessment is self._assessment:
            if assessment and self._is_watched != self._fleet.of(assessment).is_watched:
                self._draw(assessment)
            return
        if not (
            assessment
            and self._assessment
            and (assessment.gateway, assessment.key) == (self._assessment.gateway, self._assessment.key)
        ):
            self._archives, self._earlier, self._no_usage = [], (), "Reading its usage…"
        self._assessment = assessment
        self.visible = assessment is not None
        if assessment:
            self._draw(assessment)
            self._read_more(assessment)

    @work(exclusive=True)
    async def _read_more(self, assessment: Assessment) -> None:
        store = self._fleet.of(assessment).keeper.store
        with suppress(OSError, KeeperError):
            self._archives = await asyncio.to_thread(own_archives, store, assessment.key)
            self._earlier = await asyncio.to_thread(_before_rollover, assessment, self._archives, store)
        try:
            await self._fleet.of(assessment).fetch_history(assessment)
            self._no_usage = "No usage is on record."
        except KeeperError as error:
            self._no_usage = safe_line(str(error))
        self._draw(assessment)

    def _draw(self, assessment: Assessment) -> None:
        if assessment is not self._assessment:  # a reading can end in the instant in which it is cancelled
            return
        services = self._fleet.of(assessment)
        outlook = Outlook(assessment, services.history(assessment.key))
        self._is_watched = services.is_watched
        self._facts.border_title = content(safe_line(services.placed(assessment.title)))
        self._facts.show(session_facts(outlook, self._archives, services))
        self._chart.show(services.sizes(assessment.key), assessment.limits, self._no_usage)
        self._messages.show(last_messages(assessment, self._earlier))


def _before_rollover(
    assessment: Assessment, archives: Sequence[Archive], store: Store
) -> Sequence[tuple[bool, str]]:
    """The last words of the generation before, while this one has too few to fill the pane."""
    reading = assessment.facts.reading
    if not (reading and reading.ended) or len(reading.activity.recent) >= RECENT_KEPT:
        return ()
    forgotten = forgotten_ids(store, assessment.key)
    ended = (archive for archive in archives if archive.manifest.marker == reading.ended.marker)
    return last_words(row for archive in ended for row in archive.last_messages() if row.id not in forgotten)


class Glance(StatusLine):
    """Three lines, for a screen with no room for the details."""

    def __init__(self, fleet: Fleet) -> None:
        super().__init__(id="glance")
        self._fleet = fleet
        self._assessment: Assessment | None = None

    def describe(self, assessment: Assessment | None) -> None:
        if assessment is not self._assessment:
            self._assessment = assessment
            self.visible = assessment is not None
            if assessment:
                self._draw(assessment)
                self._read_usage(assessment)

    @work(exclusive=True)
    async def _read_usage(self, assessment: Assessment) -> None:
        with suppress(KeeperError):  # typical figures stand in
            await self._fleet.of(assessment).fetch_history(assessment)
            self._draw(assessment)

    def _draw(self, assessment: Assessment) -> None:
        if assessment is not self._assessment:  # a reading can end in the instant in which it is cancelled
            return
        outlook = Outlook(assessment, self._fleet.of(assessment).history(assessment.key))
        warning = line((f"! {safe_line(assessment.warnings[0])}", WARNING)) if assessment.warnings else None
        lines = [
            decision(assessment, self._fleet.of(assessment)),
            warning or outlook.growth(),
            outlook.cost(),
        ]
        self.border_title = content(safe_line(self._fleet.of(assessment).placed(assessment.title)))
        self.show(Content("\n").join(content(*spans) for spans in lines))
