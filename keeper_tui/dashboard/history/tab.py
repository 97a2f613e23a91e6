"""The History tab: all that the keeper has done, and the way to each note and archive."""

import asyncio
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from itertools import takewhile
from typing import ClassVar

from textual import on, work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical

from keeper_core.base.errors import KeeperError
from keeper_core.note.conversation import Quote
from keeper_core.state.archive import Archive
from keeper_core.state.journal import Record
from keeper_tui.dashboard.dialogs.forget import ask_to_forget
from keeper_tui.dashboard.dialogs.left_out import LeftOutScreen
from keeper_tui.dashboard.dialogs.unfinished import UnfinishedScreen
from keeper_tui.dashboard.fleet import Fleet
from keeper_tui.dashboard.history.entry import EntryPane
from keeper_tui.dashboard.history.reader import NoteScreen, TranscriptScreen
from keeper_tui.dashboard.history.table import (
    CUTS,
    HistoryTable,
    Unfinished,
    open_archive,
    read_effects,
    read_history,
)
from keeper_tui.dashboard.services import Services
from keeper_tui.dashboard.widgets.search_box import SearchBox
from keeper_tui.dashboard.widgets.table import Table
from keeper_tui.dashboard.widgets.toasts import toast

_RELOAD_SECONDS = 10  # other keepers write to the journal too


class HistoryTab(Vertical):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "transcript", "Transcript", tooltip="Read and search the archived transcript"),
        Binding("n", "note", "Note", tooltip="Read the note that was made from it"),
        Binding("l", "left_out", "Left out", tooltip="List the messages that the note left out, and pin one"),
        Binding("v", "verify", "Verify", tooltip="Check the archive's files against their SHA-256"),
        Binding("f", "finish", "Finish", tooltip="Finish or abandon the unfinished rollover"),
        Binding("slash", "filter", "Filter", tooltip="By session, event or summary"),
        Binding("escape", "clear", show=False),
    ]

    def __init__(self, fleet: Fleet) -> None:
        super().__init__(id="history")
        self._fleet = fleet
        self.table = HistoryTable()
        self._filter = SearchBox(self.table, "words from a session, an event or a summary")
        self._effects_read: dict[tuple[Services, str], object] = {}
        self._record = EntryPane()

    @property
    def selected(self) -> Record | None:
        listed = self.table.entries.get(self.table.selected or "")
        return listed.record if listed else None

    @property
    def _services(self) -> Services:
        """The Gateway of the selected entry."""
        listed = self.table.entries.get(self.table.selected or "")
        return listed.services if listed else self._fleet.first

    def compose(self) -> ComposeResult:
        yield from (self.table, self._filter, self._record)

    def on_mount(self) -> None:
        self._record.visible = False
        self.set_interval(_RELOAD_SECONDS, self.reload)

    def enter(self) -> None:
        self.screen.set_focus(self.table)
        self.table.show(())  # so that the newest entry is the one selected
        self.reload()

    def update(self, services: Services, changed: set[str]) -> None:
        entries = (listed.record for listed in self.table.entries.values())
        still_open = {entry.key for entry in takewhile(lambda entry: isinstance(entry, Unfinished), entries)}
        if changed & (services.acted_on | still_open):
            services.acted_on.clear()
            self.reload()

    def reload(self) -> None:
        if self.display:
            self._read()

    @work(exclusive=True)
    async def _read(self) -> None:
        try:
            self.table.entries = await asyncio.to_thread(read_history, self._fleet.shown)
        except OSError as error:
            toast(self.app, "The history cannot be read", str(KeeperError.from_disk(error)), "error")
        self._show_rows()
        await self._read_effects()

    async def _read_effects(self) -> None:
        """Read what each rollover and compaction has saved, for the sessions that have moved since the last time."""
        entries = self.table.entries.values()
        rollovers = Counter((services, entry.key) for services, entry in entries if entry.kind in CUTS)
        for (services, key), count in rollovers.items():
            assessment = services.monitor.sessions.get(key)
            session = assessment.session if assessment else None
            if self._effects_read.get((services, key)) != (count, session):
                with suppress(KeeperError, OSError):  # the row then has its summary alone
                    self.table.effects[services, key] = await read_effects(services.keeper, key, session)
                    self._effects_read[services, key] = count, session
                    self.table.repaint()

    @on(SearchBox.Changed)
    def _show_rows(self) -> None:
        self.table.narrow(self._filter.value.casefold().split())

    @on(Table.Moved)
    def _describe(self) -> None:
        self._record.describe(self.table.entries.get(self.table.selected or ""))
        self.refresh_bindings()

    # Actions

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        entry = self.selected
        if action == "finish":
            return (
                isinstance(entry, Unfinished)
                and entry.kind == "unfinished"
                and not self._services.keeper.read_only
            )
        if action == "left_out":
            return self._record.note is not None
        return action not in ("transcript", "note", "verify") or bool(entry and entry.archive)

    @on(Table.Opened)
    def action_transcript(self) -> None:
        if archive := self._archive():
            self.app.push_screen(TranscriptScreen(self._services, archive, self._heading(archive)))

    def action_note(self) -> None:
        if archive := self._archive():
            # A compaction's archive may be a later one, with another note.
            own = self._record.text if self.selected and self.selected.kind == "compaction" else None
            self.app.push_screen(NoteScreen(archive, self._heading(archive), own))

    def action_left_out(self) -> None:
        entry, services, note = self.selected, self._services, self._record.note
        if not (entry and note):
            return

        def forget(said: Quote, then: Callable[[], None]) -> None:
            ask_to_forget(self, services, entry.key, said.ids, said.text, then)

        def pin(text: str) -> None:
            if services.keeper.read_only:
                raise KeeperError("This dashboard is read-only.")
            services.pin(entry.key, text)

        self.app.push_screen(LeftOutScreen(note, pin, forget))

    @work(group="verifying")
    async def action_verify(self) -> None:
        if (archive := self._archive()) is None:
            return
        try:
            faults = await asyncio.to_thread(archive.verify)
        except OSError as error:
            faults = [str(KeeperError.from_disk(error))]
        if faults:
            toast(self.app, f"Damaged: {self._heading(archive)}", "\n".join(faults), "error")
        else:
            toast(self.app, f"Intact: {self._heading(archive)}", "Every file matches its SHA-256.")

    def action_finish(self) -> None:
        if entry := self.selected:
            self.app.push_screen(UnfinishedScreen(self._services, entry.key), lambda _: self.reload())

    def action_filter(self) -> None:
        self._filter.open()

    def action_clear(self) -> None:
        self._filter.action_close()

    def _archive(self) -> Archive | None:
        try:
            return open_archive(self.selected, self._services.keeper) if self.selected else None
        except KeeperError as error:
            toast(self.app, "No archive", str(error), "warning")
            return None

    def _heading(self, archive: Archive) -> str:
        return f"{self._services.title_of(archive.manifest.key)}, generation {archive.manifest.generation}"
