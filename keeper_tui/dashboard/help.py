"""The keys, and what the table's signs and states mean."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import ModalScreen
from textual.widgets import Static

from keeper_tui.dashboard.sessions.table import MANAGED, OVERRIDE, UNMANAGED
from keeper_tui.dashboard.widgets.facts import Facts
from keeper_tui.dashboard.widgets.gauge import CHECKPOINT
from keeper_tui.dashboard.widgets.pager import Pager
from keeper_tui.dashboard.widgets.spans import line

_ACTING = "Acting on a session"
_SECTIONS = {
    _ACTING: {
        "o": "preview a rollover (y confirms), or finish an unfinished one",
        "x": "preview a compaction, which keeps the newest turns",
        "u": "undo: bring the previous generation back",
        "h": "resume: hand over a note after a reset by OpenClaw",
        "c": "checkpoint: archive it, and change nothing",
        "a": "let the keeper roll it over by itself, or stop that",
        "e": "take a saving that is being missed, after showing it",
        "z": "snooze: keep the keeper off it for a while",
    },
    "Getting around": {
        "1 2 3 4": "Sessions, History, Cost, Spend",
        "j k g G": "down, up, first, last; the arrows and the mouse work too",
        "Enter Esc": "open, and go back",
        "/ s b": "filter, sort, fold background sessions away",
        "f": "search all that was said, in this session or in every one",
        "p": "what fills the session's prompt",
        "r w": "refresh or reconnect; with several Gateways, show the next",
        "Ctrl+P q": "commands and themes; quit",
    },
    "Signs": {
        f"{MANAGED} {UNMANAGED}": "managed, so a running keeper rolls it over; or not",
        CHECKPOINT: "in a gauge, which is full at the threshold: archiving begins",
        "~ ≈ ?": "before a count: stale, estimated, suspect; ? alone: unknown",
        OVERRIDE: "before a model: not the agent's default",
        "+": "after a spend: some model calls have no price, or another unit",
        "~$": "a list price, which a subscription does not charge",
        "!": "before what comes next: a warning, which Enter explains",
    },
    "Words": {
        "watching": "a keeper runs: keeper-tui --watch, its service, or --auto",
        "due": "past its threshold, or older than the config allows",
        "Trend": "its size over its latest model calls; a drop is a rollover",
        "failing": "its last turn ended in an error",
        "stuck": "too large for its provider, so every turn fails",
        "unfinished": "a rollover stopped midway; o finishes it",
    },
    "History": {
        "Enter n l": "read and search the transcript; read the note; list what it left out",
        "v f": "verify the archive; finish or abandon an unfinished rollover",
    },
    "Cost": {
        "← → Enter": "move a slider (by ten steps with Shift); type a value",
        "p s": "pick a preset or a model; the session or the reference",
        "b t u": "take the advised threshold; apply it to the session; take it back",
        "v": "chart the cost in place of the prompt",
    },
    "Spend": {
        "← → Enter": "pick a day; go on to its sessions, and to their dearest turns",
        "s": "select the session on the Sessions tab",
    },
}
_KEYS_WIDTH = 10


class HelpScreen(ModalScreen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape,question_mark,q", "dismiss", show=False)]

    def __init__(self, *, read_only: bool) -> None:
        super().__init__()
        self._sections = {name: rows for name, rows in _SECTIONS.items() if name != _ACTING or not read_only}

    def compose(self) -> ComposeResult:
        with Pager(classes="dialog") as dialog:
            dialog.border_title, dialog.border_subtitle = "Help", "↑↓ scroll · Esc closes"
            for name, rows in self._sections.items():
                yield Static(name)
                yield Facts((keys.ljust(_KEYS_WIDTH), line(meaning)) for keys, meaning in rows.items())
