"""Reading an archive: its note, and its transcript with a search."""

import asyncio
import re
from typing import ClassVar

from textual import on, work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.screen import Screen
from textual.widgets import Footer, Static

from keeper_core.base.errors import KeeperError
from keeper_core.base.text import local_time, plural
from keeper_core.state.archive import Archive
from keeper_tui.dashboard.dialogs.forget import FORGET, ask_to_forget
from keeper_tui.dashboard.services import Services
from keeper_tui.dashboard.widgets.message_browser import MessageBrowser
from keeper_tui.dashboard.widgets.message_table import MessageTable, MessageText
from keeper_tui.dashboard.widgets.note_text import note_text
from keeper_tui.dashboard.widgets.pager import Pager
from keeper_tui.dashboard.widgets.search_box import SearchBox
from keeper_tui.dashboard.widgets.spans import content, safe, safe_line

_SHOWN_CHARS = 20_000


class NoteScreen(Screen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss", "Back")]

    def __init__(self, archive: Archive, heading: str, note: str | None = None) -> None:
        super().__init__()
        self._archive, self._heading, self._note = archive, heading, note

    def compose(self) -> ComposeResult:
        try:
            note = self._archive.note() if self._note is None else self._note
        except OSError as error:
            note = str(KeeperError.from_disk(error))
        pager = Pager(Static(note_text(safe(note or "No note is kept for this entry."))), classes="panel")
        pager.border_title = content(f"Note from {safe_line(self._heading)}")
        yield from (pager, Footer(compact=True))


class TranscriptScreen(MessageBrowser[MessageTable]):
    BINDINGS: ClassVar[list[BindingType]] = [FORGET]

    def __init__(self, services: Services, archive: Archive, heading: str) -> None:
        super().__init__(MessageTable(), "text from a message, its thinking or its tool calls")
        self._services, self._archive = services, archive
        self.table.border_title = content(safe_line(heading))

    @work
    async def on_mount(self) -> None:
        self.table.when_empty = "Reading…"
        messages: list[MessageText] = []
        try:
            await asyncio.to_thread(messages.extend, map(MessageText.of, self._archive.messages()))
        except (KeeperError, OSError) as error:
            self.banner.say("This transcript cannot be read to its end.", str(error), "error")
        self.table.messages, self.table.when_empty = messages, "No message holds that text."
        self._find()

    @on(SearchBox.Changed)
    @work(group="searching", exclusive=True)
    async def _find(self) -> None:
        table, wanted = self.table, self.search.value.strip()
        pattern = re.compile(re.escape(wanted), re.IGNORECASE) if wanted else None
        keys = await asyncio.to_thread(table.matching, pattern)
        table.pattern = pattern
        total = plural(len(table.messages), "message")
        table.border_subtitle = f"{len(keys):,} of {total}" if pattern else total
        table.show(keys)

    def message_at(self, position: int) -> tuple[Content, Content]:
        said = self.table.messages[position]
        heading = (
            f"{self._archive.manifest.generation}:{said.seq} {safe_line(said.role)}, {local_time(said.at)}"
        )
        return content(heading), _highlighted(safe(said.text), self.table.pattern)

    def action_forget(self) -> None:
        if self.table.selected is not None:
            said = self.table.messages[int(self.table.selected)]
            ask_to_forget(
                self, self._services, self._archive.manifest.key, [said.id], said.text, lambda: None
            )


def _highlighted(text: str, pattern: re.Pattern[str] | None) -> Content:
    """Mark the matches in a message. Of a huge one, show the part around the first."""
    found = pattern and pattern.search(text)
    start = max(0, found.start() - 200) if found and len(text) > _SHOWN_CHARS else 0
    before, after = start, len(text) - start - _SHOWN_CHARS
    shown = Content(text[start : start + _SHOWN_CHARS])
    return Content.assemble(
        (f"[{before:,} characters before this are in the file]\n" if before else "", "italic"),
        shown.highlight_regex(pattern, style="bold reverse") if pattern else shown,
        (f"\n[{after:,} more characters are in the file]" if after > 0 else "", "italic"),
    )
