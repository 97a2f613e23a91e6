"""What fills a session's prompt: a stacked bar, and a list that opens one level at a time."""

from collections.abc import Sequence
from itertools import accumulate, cycle, pairwise
from typing import ClassVar

from textual import on, work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.screen import Screen
from textual.widget import Widget
from textual.widgets import Footer, Static

from keeper_core.base.errors import KeeperError
from keeper_core.bill.recent import WEEK_DAYS
from keeper_core.sessions.context import Context, Part
from keeper_tui.dashboard.services import Services
from keeper_tui.dashboard.widgets.chart import TEXTURES
from keeper_tui.dashboard.widgets.gauge import bar
from keeper_tui.dashboard.widgets.spans import BOLD, FAINT, MUTED, Line, Span, content, line, safe_line
from keeper_tui.dashboard.widgets.table import Column, Table


class StackedBar(Widget):
    DEFAULT_CSS = "StackedBar { height: 2; margin: 1; }"
    parts: Sequence[Part] = ()

    def render(self) -> Content:
        total, width = sum(part.tokens for part in self.parts) or 1, self.size.width
        edges = (
            round(width * upto / total) for upto in accumulate((p.tokens for p in self.parts), initial=0)
        )
        spans = [
            (sign * (end - start), style)
            for (start, end), (sign, style) in zip(pairwise(edges), cycle(TEXTURES), strict=False)
        ]
        return content(*spans, "\n", *spans)


class PartTable(Table):
    """The parts of one level. A row's key is its place."""

    context: Context
    parts: Sequence[Part] = ()

    def columns_for(self, width: int) -> list[Column]:
        figures = [Column("Tokens", 9, True), Column(f"Last {WEEK_DAYS} days", 12, True)]
        return [Column("Part", 0), Column("Share of the prompt", max(20, width // 4)), *figures]

    def cells(self, key: str, columns: Sequence[Column]) -> tuple[Line, ...]:
        part, look = self.parts[int(key)], TEXTURES[int(key) % len(TEXTURES)]
        share = part.tokens / self.context.tokens
        filled, rest = bar(share, columns[1].width - 5)
        cost: Span = (safe_line(self.context.history.money(part.cost)), "") if part.cost else ("–", FAINT)
        return (
            line(look, f" {safe_line(part.name)}", (" ▸" if part.parts else "", MUTED)),
            line((filled, look[1]), (rest, FAINT), (f"{share:5.0%}", MUTED)),
            line(f"{part.tokens:,}"),
            line(cost),
        )


class ContextScreen(Screen[None]):
    DEFAULT_CSS = """
    ContextScreen {
        & > #path { padding: 0 1; background: $panel; }
        & > PartTable { height: 1fr; }
        & > #outlook { padding: 0 1 1 1; }
    }
    """
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter,right,l", "open", "Open"),
        Binding("escape,left,h", "back", "Back"),
    ]

    def __init__(self, services: Services, key: str) -> None:
        super().__init__()
        self._services, self._key = services, key
        self._path, self._bar, self.table = Static(id="path"), StackedBar(), PartTable()
        self._outlook = Static(id="outlook")
        self._opened: list[tuple[str, Part]] = []  # each with its row in the level above

    def compose(self) -> ComposeResult:
        yield from (self._path, self._bar, self.table, self._outlook, Footer(compact=True))

    @work
    async def on_mount(self) -> None:
        self._path.update(content((f"Context of {safe_line(self._services.title_of(self._key))}", BOLD)))
        self._say("Reading its transcript…")
        try:
            self.table.context = await Context.read(self._services.keeper, self._key)
        except KeeperError as error:
            self._say(safe_line(str(error)))
            return
        self._say("Its context is empty.")
        self._outlook.update(content(self.table.context.outlook))
        self._show("0")

    def _say(self, words: str) -> None:
        self.table.when_empty = words
        self.table.repaint()

    def _show(self, row: str) -> None:
        context, opened = self.table.context, [part for _, part in self._opened]
        parts, tokens = (opened[-1].parts, opened[-1].tokens) if opened else (context.parts, context.tokens)
        names = [f"Context of {self._services.title_of(self._key)}", *(part.name for part in opened)]
        self._path.update(content((safe_line(" ▸ ".join(names)), BOLD), (f"  {tokens:,} tokens", MUTED)))
        self._bar.parts = self.table.parts = parts
        self._bar.refresh()
        self.table.show([str(place) for place in range(len(parts))])
        if parts:
            self.table.select(row)

    @on(Table.Opened)
    def action_open(self) -> None:
        row = self.table.selected
        if row is not None and (part := self.table.parts[int(row)]).parts:
            self._opened.append((row, part))
            self._show("0")

    def action_back(self) -> None:
        if self._opened:
            self._show(self._opened.pop()[0])
        else:
            self.dismiss()
