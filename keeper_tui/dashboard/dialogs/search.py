"""Search as you type through all that was said, and the conversation around a result."""

import asyncio
import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import ClassVar, TypeVar

from textual import on, work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.screen import Screen
from textual.widgets import Footer, Input, Static

from keeper_core.base.errors import KeeperError
from keeper_core.base.text import file_size, local_time, plural, with_ellipses
from keeper_core.recall.passages import Passage
from keeper_core.recall.search import Recall
from keeper_core.recall.sources import PastReader
from keeper_core.recall.terms import pattern_for, question_terms
from keeper_tui.dashboard.dialogs.forget import FORGET, ask_to_forget
from keeper_tui.dashboard.services import Services
from keeper_tui.dashboard.widgets.banner import Banner
from keeper_tui.dashboard.widgets.message_table import ROLE_STYLES
from keeper_tui.dashboard.widgets.pager import Pager
from keeper_tui.dashboard.widgets.passage_table import PassageTable
from keeper_tui.dashboard.widgets.spans import MUTED, content, safe, safe_line
from keeper_tui.dashboard.widgets.table import Table

T = TypeVar("T")

_PAUSE_SECONDS = 0.08  # between keys, before a search is worth starting
_RESULT_CHARS, _AROUND_CHARS = 15_000, 20_000


class SearchScreen(Screen[None]):
    AUTO_FOCUS = "Input"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "dismiss", "Back"),
        Binding("enter", "around", "Conversation", priority=True),
        Binding("tab", "switch('everywhere')", "One or all"),
        Binding("ctrl+o", "switch('cleared')", "Cleared too"),
        FORGET,
        Binding("down", "move(1)", show=False),
        Binding("up", "move(-1)", show=False),
        Binding("pagedown", "move(10)", show=False),
        Binding("pageup", "move(-10)", show=False),
    ]

    def __init__(self, services: Services, key: str) -> None:
        super().__init__()
        self._services, self._key = services, key
        self._wanted = {"everywhere": False, "cleared": False}
        self._recall: asyncio.Task[Recall] | None = None
        self._thread = ThreadPoolExecutor(1)  # a cancelled search runs on, and the next must wait for it
        self._is_closed = False
        self._question = Input(placeholder="a question, a name, an error message, a date", compact=True)
        self._question.cursor_blink = False
        self.table, self._banner, self._text = PassageTable(services.title_of), Banner(), Static()
        self._pager = Pager(self._text, classes="panel", can_focus=False)

    def compose(self) -> ComposeResult:
        yield from (self._question, self._banner, self.table.add_class("panel"), self._pager)
        yield Footer(compact=True)

    def on_mount(self) -> None:
        self._start_over()

    def on_unmount(self) -> None:
        self._is_closed = True
        if self._recall:
            self._recall.cancel()
        self._thread.shutdown(wait=False, cancel_futures=True)

    def _start_over(self) -> None:
        everywhere = self.table.names_sessions = self._wanted["everywhere"]
        where = "all sessions" if everywhere else safe_line(self._services.title_of(self._key))
        if self._wanted["cleared"]:
            where += ", cleared too"
        self.table.border_title = content(f"Search {where}")
        self._say("Reading…")
        if self._recall:
            self._recall.cancel()
        self._recall = asyncio.create_task(self._gathered(**self._wanted))
        self._find()

    async def _gathered(self, *, everywhere: bool, cleared: bool) -> Recall:
        keeper = self._services.keeper
        found = PastReader(keeper.store, keeper.gateway)
        pasts = await found.everything(self._tell_reading) if everywhere else [await found.session(self._key)]
        recall = await self._off_loop(
            partial(Recall, pasts, cleared=cleared, on_indexing=self._tell_indexing)
        )
        recall.faults += found.faults
        return recall

    async def _off_loop(self, job: Callable[[], T]) -> T:
        return await asyncio.wrap_future(self._thread.submit(job))

    def _tell_reading(self, done: int, due: int) -> None:
        self._say(f"Reading live sessions: {done:,} of {due:,}")

    def _tell_indexing(self, key: str, done: int, due: int) -> None:
        """Called on the thread, which would hold up quitting if it went on."""
        if self._is_closed:
            raise KeeperError("The search was closed.")
        self.call_later(
            self._say,
            f"Indexing {safe_line(self._services.title_of(key))}: {file_size(done)} of {file_size(due)}",
        )

    def _say(self, status: str) -> None:
        self.table.when_empty, self.table.border_subtitle = status, ""
        self.table.fill((), None)

    @on(Input.Changed)
    @work(group="searching", exclusive=True)
    async def _find(self) -> None:
        await asyncio.sleep(_PAUSE_SECONDS)
        assert self._recall is not None
        question = self._question.value
        try:
            recall = await asyncio.shield(self._recall)
            passages = await self._off_loop(partial(recall.ask, question, _RESULT_CHARS, is_typing=True))
        except (KeeperError, OSError) as error:
            self._say("")
            self._banner.say("The search failed.", str(KeeperError.of(error)), "error")
            return
        self._banner.say(
            "Not all was searched." if recall.faults else "", " ".join(recall.faults[:2]), "warning"
        )
        # Behind the thread's last word on its progress.
        self.call_later(self._show, passages, question, recall.left_out)

    def _show(self, passages: Sequence[Passage], question: str, left_out: int) -> None:
        table = self.table
        table.when_empty = "Nothing was found." if question.strip() else "Type what you are looking for."
        counts = [plural(len(passages), "passage")] if passages else []
        counts += [f"{plural(left_out, 'cleared generation')} left out"] if left_out else []
        table.border_subtitle = ", ".join(counts)
        table.fill(passages, pattern_for(question_terms(question, is_typing=True)))

    @on(Table.Moved)
    def _show_passage(self) -> None:
        passage = self.table.passage
        self._pager.visible = passage is not None
        if passage:
            self._pager.border_title = _heading(passage)
            self._text.update(_highlighted(passage, self.table.pattern))

    def action_move(self, rows: int) -> None:
        self.table.action_move(rows)

    def action_forget(self) -> None:
        if found := self.table.passage:
            ask_to_forget(self, self._services, found.key, [found.id], found.text, self._start_over)

    def action_switch(self, choice: str) -> None:
        self._wanted[choice] = not self._wanted[choice]
        self._start_over()

    @on(Table.Opened)
    @work(group="opening", exclusive=True)
    async def action_around(self) -> None:
        found = self.table.passage
        if not (found and self._recall):
            return
        try:
            recall = await asyncio.shield(self._recall)
            passages = await self._off_loop(partial(recall.around, found.key, found.place, _AROUND_CHARS))
        except (KeeperError, OSError) as error:
            self._banner.say("The conversation cannot be read.", str(KeeperError.of(error)), "error")
        else:
            title = f"{safe_line(self._services.title_of(found.key))}, generation {found.generation}"
            self.app.push_screen(AroundScreen(title, passages, found, self.table.pattern))


class AroundScreen(Screen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss", "Back")]

    def __init__(
        self, title: str, passages: Sequence[Passage], found: Passage, pattern: re.Pattern[str] | None
    ) -> None:
        super().__init__()
        self._title, self._passages, self._found, self._pattern = title, passages, found, pattern

    def compose(self) -> ComposeResult:
        with Pager(classes="panel") as pager:
            pager.border_title = content(self._title)
            for passage in self._passages:
                heading = _heading(passage).stylize(ROLE_STYLES.get(passage.role, MUTED))
                text = Content("\n").join([heading, _highlighted(passage, self._pattern)])
                yield Static(text, classes="-found" if passage.place == self._found.place else "")
        yield Footer(compact=True)

    def on_mount(self) -> None:
        self.call_after_refresh(
            self.query_one(Pager).scroll_to_center, self.query_one(".-found"), animate=False
        )


def _heading(passage: Passage) -> Content:
    when = local_time(passage.at.timestamp()) if passage.at else ""
    return content(
        ", ".join(filter(None, (f"{passage.place} {safe_line(passage.speaker)}", when, passage.mark.upper())))
    )


def _highlighted(passage: Passage, pattern: re.Pattern[str] | None) -> Content:
    text = Content(with_ellipses(safe(passage.text), before=passage.start > 0, after=bool(passage.rest)))
    return text.highlight_regex(pattern, style="bold reverse") if pattern else text
