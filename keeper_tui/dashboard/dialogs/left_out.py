"""Each message of a generation, with how much of it the note keeps, and keys that search, pin and forget."""

from collections.abc import Callable, Sequence
from typing import ClassVar

from textual import on
from textual.binding import Binding, BindingType
from textual.content import Content

from keeper_core.actions.pins import MAX_PIN
from keeper_core.base.errors import KeeperError
from keeper_core.base.text import local_time, printable
from keeper_core.note import Note
from keeper_core.note.conversation import AGENT, TOOL, Quote
from keeper_core.note.model import Shown
from keeper_core.note.quotes import bounded, shortened
from keeper_tui.dashboard.dialogs.forget import FORGET
from keeper_tui.dashboard.widgets.message_browser import MessageBrowser
from keeper_tui.dashboard.widgets.search_box import SearchBox
from keeper_tui.dashboard.widgets.spans import (
    CALM,
    GOOD,
    MUTED,
    PLAIN,
    WARNING,
    Line,
    content,
    line,
    safe,
    safe_line,
)
from keeper_tui.dashboard.widgets.table import Column, Table

_STYLES = {Shown.WHOLE: MUTED, Shown.SHORTENED: PLAIN, Shown.LEFT_OUT: WARNING}
_SHOWN_CHARS = 20_000


class _Messages(Table):
    """A table of messages. Its keys are positions in `messages`."""

    def __init__(self, messages: Sequence[tuple[Quote, Shown]]) -> None:
        super().__init__()
        self.messages = messages
        self._marks: dict[str, str] = {}

    def mark(self, key: str, word: str) -> None:
        self._marks[key] = word
        self.repaint()

    def columns_for(self, width: int) -> list[Column]:
        when = [Column("When", 17)] if width >= 100 else []
        return [
            Column("In the note", 11),
            Column("Place", 7),
            *when,
            Column("From", 16 if when else 7),
            Column("Text", 0),
        ]

    def cells(self, key: str, columns: Sequence[Column]) -> tuple[Line, ...]:
        said, shown = self.messages[int(key)]
        cells = {
            "In the note": line(
                (self._marks[key], GOOD) if key in self._marks else (shown.value, _STYLES[shown])
            ),
            "Place": line((said.place, MUTED)),
            "When": line((local_time(said.at), MUTED)),
            "From": line((_speaker(said), MUTED if said.speaker in (AGENT, TOOL) else CALM)),
            "Text": line(safe_line(said.text[:MAX_PIN])[:300]),
        }
        return tuple(cells[column.title] for column in columns)


class LeftOutScreen(MessageBrowser[_Messages]):
    """Lists what the note leaves out. `pin` takes a text, or raises KeeperError to say why not."""

    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("p", "pin", "Pin", tooltip="Quote this message in every later note"),
        Binding("f", "filter", "All / cut"),
        FORGET,
    ]

    def __init__(
        self, note: Note, pin: Callable[[str], None], forget: Callable[[Quote, Callable[[], None]], None]
    ) -> None:
        super().__init__(_Messages(note.messages), "text from a message")
        self._note, self._pin, self._forget = note, pin, forget
        self._only_cut = any(shown is not Shown.WHOLE for _, shown in note.messages)

    def on_mount(self) -> None:
        self._list()

    @on(SearchBox.Changed)
    def _list(self) -> None:
        table, wanted = self.table, self.search.value.strip().casefold()
        table.border_title = "What the note cuts or leaves out" if self._only_cut else "Every message"
        table.border_subtitle = self._note.coverage
        table.when_empty = "No message holds that." if wanted else "Nothing is cut."
        listed = (
            wanted in said.text.casefold() and not (self._only_cut and shown is Shown.WHOLE)
            for said, shown in table.messages
        )
        table.show([str(place) for place, is_listed in enumerate(listed) if is_listed])

    def action_forget(self) -> None:
        if (key := self.table.selected) is not None:
            self._forget(self.table.messages[int(key)][0], lambda: self.table.mark(key, "forgotten"))

    def action_filter(self) -> None:
        self._only_cut = not self._only_cut
        self._list()

    def message_at(self, position: int) -> tuple[Content, Content]:
        said, _ = self.table.messages[position]
        heading = f"{said.place} {_speaker(said)}, {local_time(said.at)}"
        return content(heading), content(_excerpt(said, _SHOWN_CHARS))

    def action_pin(self) -> None:
        if (key := self.table.selected) is None:
            return
        said, _ = self.table.messages[int(key)]
        # A pin counts as the user's word, so anyone else's says whose it is.
        source = "" if said.speaker == "user" else f"Said by {printable(said.speaker)}:\n"
        try:
            self._pin(source + _excerpt(said, MAX_PIN - len(source)))
        except KeeperError as error:
            self.banner.say("Not pinned.", str(error), "error")
        else:
            self.table.mark(key, "pinned")


def _speaker(said: Quote) -> str:
    return "agent" if said.speaker == AGENT else safe_line(said.speaker)


def _excerpt(said: Quote, room: int) -> str:
    return shortened(safe(bounded(said.text, room)), room)
