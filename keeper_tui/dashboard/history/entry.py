"""One entry of the history: its note and what that left out, or the step at which it stopped."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile

from textual import work
from textual.widgets import Static
from textual.worker import get_current_worker

from keeper_core.base.errors import KeeperError
from keeper_core.base.progress import Operation
from keeper_core.keeper import Keeper
from keeper_core.note.coverage import note_as_sent
from keeper_core.note.model import Note
from keeper_core.state.archive import Archive
from keeper_core.state.compaction_notes import saved_notes
from keeper_core.state.forgotten import forgotten_ids
from keeper_core.state.journal import Record
from keeper_tui.dashboard.history.table import Listed, open_archive
from keeper_tui.dashboard.widgets.facts import Fact, Facts
from keeper_tui.dashboard.widgets.note_text import as_conversation
from keeper_tui.dashboard.widgets.pager import Pager
from keeper_tui.dashboard.widgets.plan_facts import note_facts
from keeper_tui.dashboard.widgets.spans import MUTED, WARNING, content, line, safe, safe_line, short_path
from keeper_tui.dashboard.widgets.steps import step_facts

_WITH_NOTE = ("rollover", "compaction", "resume")
_OPERATIONS: dict[str, Operation] = {"undo": "undo", "resume": "resume"}


class EntryPane(Pager):
    """Describes the selected entry. `note` is its note, once the archive has been compared with that."""

    def __init__(self) -> None:
        self._facts, self._body = Facts(), Static(id="note")
        super().__init__(self._facts, self._body, id="record", classes="panel")
        self._listed: Listed | None = None
        self.text = ""  # of its note
        self.note: Note | None = None

    def describe(self, listed: Listed | None) -> None:
        if listed == self._listed:
            return
        self._listed, self.note, self.visible = listed, None, listed is not None
        self.workers.cancel_node(self)
        if listed is None:
            return
        services, record = listed
        archive, text = _archive_and_note(record, services.keeper)
        self.text = text
        self.border_title = content(safe_line(services.title_of(record.key)))
        self._facts.show(_facts(record, services.keeper, has_note=bool(text)))
        self._body.update(as_conversation(safe(text)))
        self.scroll_home(animate=False)
        if archive and text:
            self._compare(listed, archive, text)

    @work(thread=True)
    def _compare(self, listed: Listed, archive: Archive, text: str) -> None:
        worker, (services, record) = get_current_worker(), listed
        # A thread cannot be stopped, and an archive may be huge.
        rows = takewhile(lambda _: not worker.is_cancelled, archive.messages(on_damage=lambda number: None))
        try:
            forgotten = forgotten_ids(services.keeper.store, record.key)
            has_tail = record.kind == "compaction"
            note = note_as_sent(text, rows, archive.manifest.generation, forgotten, has_tail=has_tail)
        except (KeeperError, OSError):  # `v` names the damage
            return
        self.call_later(self._show_coverage, listed, note)

    def _show_coverage(self, listed: Listed, note: Note) -> None:
        if listed == self._listed:
            self.note = note
            self._facts.show(_facts(listed.record, listed.services.keeper, has_note=True, note=note))
            self.refresh_bindings()


def _archive_and_note(record: Record, keeper: Keeper) -> tuple[Archive | None, str]:
    """An entry's archive and its note. A compaction's archive is soon replaced by one with another note."""
    if record.kind not in _WITH_NOTE:
        return None, ""
    archive = None
    with suppress(KeeperError, OSError):  # the facts say why
        archive = open_archive(record, keeper)
        if archive and archive.folder.name == record.archive:
            return archive, archive.note() or ""
    saved = saved_notes(keeper.store, record.key) if record.kind == "compaction" else []
    return archive, next((note.text for note in reversed(saved) if note.is_for_time(record.at)), "")


def _facts(record: Record, keeper: Keeper, *, has_note: bool, note: Note | None = None) -> Iterator[Fact]:
    yield record.kind.capitalize(), line(safe_line(record.summary))
    for warning in record.warnings:
        yield "Warning", line((safe_line(warning), WARNING))
    if note:
        yield from note_facts(note)
    if record.kind == "compaction" and not has_note:
        yield "Note", line(("no longer kept, as later compactions have replaced it", MUTED))
    elif not has_note:
        # Records of earlier releases do not name their operation.
        operation = _OPERATIONS.get(record.kind, record.steps[0].operation if record.steps else "rollover")
        yield from step_facts(operation, {step.step: step for step in record.steps}, with_rest=False)
    try:
        archive = open_archive(record, keeper)
    except KeeperError as error:
        yield "Archive", line((safe_line(str(error)), MUTED))
        return
    if archive:
        yield "Archive", line(f"generation {archive.manifest.generation}, {archive.manifest.extent}")
    if archive and not has_note:
        yield "", line((short_path(archive.transcript, keeper.config), MUTED))
        yield "SHA-256", line((archive.sha256, MUTED))
